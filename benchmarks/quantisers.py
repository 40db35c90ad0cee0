"""The makers' quantisation tools, called as a user would call them. Served by a worker."""

from typing import Any

import nncf
import onnx
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.quantization.matmul_nbits_quantizer import (
    DefaultWeightOnlyQuantConfig,
    MatMulNBitsQuantizer,
)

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
                quantize_dynamic(
                    source, target, ["MatMul"], per_channel=True, weight_type=QuantType.QInt8
                )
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
    return sum(node.op_type in QUANTISED for node in model.graph.node)
