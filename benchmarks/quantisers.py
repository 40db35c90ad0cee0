"""The makers' quantisation tools, called as a user would call them. Served by a worker."""

from typing import Any

import nncf
import onnx
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.quantization.matmul_nbits_quantizer import (
    DefaultWeightOnlyQuantConfig,
    MatMulNBitsQuantizer,
)

from uort._host import resources

PER_CHANNEL_OPSET = 13
QUANTISED = ("MatMulInteger", "MatMulNBits", "DequantizeLinear")


class Quantiser:
    def make(
        self, form: str, source: str, target: str, samples: list[Any], transformer: bool
    ) -> str:
        """Write that form of the model, or return why there is none."""
        model = onnx.load(source)
        before = _quantised_nodes(model)
        try:
            if form == "dynamic":
                settings = {"per_channel": True, "extra_options": {"EnableSubgraph": True}}
                overflows = "vnni" not in resources.instruction_sets()  # Then 7 bits are advised.
                quantize_dynamic(source, target, ["MatMul"], reduce_range=overflows, **settings)
            elif form == "weights":
                onnx.save(_weights(model), target)
            else:
                onnx.save(_static(model, samples, transformer), target)
        except Exception as error:
            return f"{type(error).__name__}: {error}"
        return "" if _quantised_nodes(onnx.load(target)) > before else "nothing to quantise"


def _weights(model: Any) -> Any:
    # Accuracy level 4 computes in int8.
    config = DefaultWeightOnlyQuantConfig(bits=8, is_symmetric=True, accuracy_level=4)
    quantiser = MatMulNBitsQuantizer(model, bits=8, algo_config=config)
    quantiser.process()
    return quantiser.model.model


def _static(model: Any, samples: list[Any], transformer: bool) -> Any:
    if any(not used.domain and used.version < PER_CHANNEL_OPSET for used in model.opset_import):
        model = onnx.version_converter.convert_version(model, PER_CHANNEL_OPSET)
    kind = nncf.ModelType.TRANSFORMER if transformer else None
    return nncf.quantize(model, nncf.Dataset(samples), subset_size=len(samples), model_type=kind)


def _quantised_nodes(model: Any) -> int:
    branches = (one.g for node in model.graph.node for one in node.attribute)
    return sum(node.op_type in QUANTISED for it in (model.graph, *branches) for node in it.node)
