"""The makers' quantisation tools, served by a worker. They need the extra `quantize`."""

import copy
import os
import sys
from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import parser, version_converter

from uort._backends.backend import Feed
from uort._backends.spec import Accuracy
from uort._packs.contract import CPU
from uort._tuning import sensitivity

_PRODUCTS = ["MatMul", "Gemm"]
_LAYERS = [*_PRODUCTS, "Conv", "ConvTranspose"]
_PER_CHANNEL_OPSET = 13
_PREPARED = "prepared.onnx"


class Quantizer:
    """Works in a folder of its own, since the tools write beside their input and where they are."""

    def load(self, source: str | bytes, data_folder: str, scratch: str) -> list[str]:
        """Fold constants and name the nodes. Returns the operator of each layer with weights."""
        os.chdir(scratch)
        if isinstance(source, str):
            model = onnx.load(source, format="protobuf", load_external_data=False)
        else:
            model = onnx.load_from_string(source)
        onnx.load_external_data_for_model(model, data_folder)
        opset = max(one.version for one in model.opset_import if one.domain in ("", "ai.onnx"))
        if opset < _PER_CHANNEL_OPSET:
            model = version_converter.convert_version(model, _PER_CHANNEL_OPSET)
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = _PREPARED
        # That fusion makes a Gemm, which the tool for 8-bit weights does not know.
        unfused = {"disabled_optimizers": ["MatMulAddFusion"]}
        onnxruntime.InferenceSession(model.SerializeToString(), options, [CPU], **unfused)
        model = onnx.load(_PREPARED)
        graphs = list(_with_subgraphs(model.graph))
        nodes = [node for graph in graphs for node in graph.node]
        for number, node in enumerate(nodes):
            node.name = f"{node.op_type}_{number}"
        onnx.save(model, _PREPARED)
        tensors = (tensor for graph in graphs for tensor in graph.initializer)
        weights = {tensor.name for tensor in tensors if tensor.data_type == tensor.FLOAT}
        layers = (node for node in nodes if node.op_type in _LAYERS)
        self._layers = [copy.deepcopy(node) for node in layers if weights & set(node.input[:2])]
        return [layer.op_type for layer in self._layers]

    def make(self, form: str, in_float: list[str], samples: list[Feed], path: str) -> None:
        """Write one form, with the named nodes left as they are."""
        maker = {
            "dynamic int8": _dynamic,
            "8-bit weights": _weights,
            "static int8": _static,
            "NNCF int8": _nncf,
            "float16 model": _float16,
        }[form]
        maker(onnx.load(_PREPARED), in_float, samples, path)

    def sensitivity(
        self, path: str, feed: Feed, accuracy: Accuracy, outputs: list[str] | None
    ) -> dict[str, list[float]]:
        """Return, for each layer of a form, the harm that it does and the work that it is."""
        original, form = onnx.load(_PREPARED), onnx.load(path)
        outputs = outputs or [output.name for output in original.graph.output]
        return sensitivity.measure(original, form, self._layers, feed, accuracy, outputs)


def _with_subgraphs(graph: Any) -> Iterator[Any]:
    """Yield a graph and all within it. A merged decoder has its layers in an If's branches."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.type == attribute.GRAPH:
                yield from _with_subgraphs(attribute.g)


def _saturates() -> bool:
    """Whether sums of int8 products overflow here, as on x86 without VNNI. 7-bit weights fit."""
    model = parser.parse_model(
        '<ir_version: 8, opset_import: ["": 13]> g (uint8[1, 2] x) => (int32[1, 1] y)'
        "<int8[2, 1] w = {127, 127}> { y = MatMulInteger(x, w) }"
    )
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=[CPU])
    return bool(session.run(None, {"x": np.full((1, 2), 255, np.uint8)})[0] != 2 * 255 * 127)


def _dynamic(model: Any, in_float: list[str], _: Sequence[Feed], path: str) -> None:
    from onnxruntime import quantization

    # The tool turns each Gemm into a MatMul, under a longer name.
    excluded = [name + suffix for name in in_float for suffix in ("", "_MatMul")]
    quantization.quantize_dynamic(
        model,
        path,
        op_types_to_quantize=["MatMul"],
        per_channel=True,
        reduce_range=_saturates(),
        nodes_to_exclude=excluded,
        extra_options={"EnableSubgraph": True},
    )


def _weights(model: Any, in_float: list[str], _: Sequence[Feed], path: str) -> None:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    compute_in_int8 = 4
    tool = MatMulNBitsQuantizer(
        model,
        bits=8,
        block_size=32,
        is_symmetric=True,
        accuracy_level=compute_in_int8,
        nodes_to_exclude=in_float,
    )
    tool.process()
    onnx.save(tool.model.model, path)


def _static(model: Any, in_float: list[str], samples: Sequence[Feed], path: str) -> None:
    from onnxruntime import quantization

    remaining = iter(samples)
    quantization.quantize_static(
        model,
        path,
        SimpleNamespace(get_next=lambda: next(remaining, None)),
        op_types_to_quantize=[*_PRODUCTS, "Conv"],
        per_channel=True,
        reduce_range=_saturates(),
        activation_type=quantization.QuantType.QUInt8,
        nodes_to_exclude=in_float,
        extra_options={"QDQKeepRemovableActivations": True},  # The runtime fuses them itself.
    )


def _nncf(model: Any, in_float: list[str], samples: Sequence[Feed], path: str) -> None:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # It would go online.
    import nncf
    from nncf.quantization import advanced_parameters as advanced
    from nncf.quantization.range_estimator import RangeEstimatorParametersSet

    # With a few samples, NNCF's defaults give MiniLM seven times the error of these.
    settings = advanced.AdvancedQuantizationParameters(
        disable_bias_correction=True,
        overflow_fix=advanced.OverflowFix.ENABLE if _saturates() else None,
        activations_range_estimator_params=RangeEstimatorParametersSet.MINMAX,
        smooth_quant_alphas=advanced.AdvancedSmoothQuantParameters(matmul=0.6),
    )
    attends = sum(node.op_type == "Softmax" for node in model.graph.node) > 1
    made = nncf.quantize(
        model,
        nncf.Dataset(samples),
        subset_size=len(samples),
        preset=nncf.QuantizationPreset.MIXED,
        model_type=nncf.ModelType.TRANSFORMER if attends else None,
        ignored_scope=nncf.IgnoredScope(names=in_float, validate=False),
        advanced_parameters=settings,
    )
    onnx.save(made, path)


def _float16(model: Any, in_float: list[str], _: Sequence[Feed], path: str) -> None:
    from onnxruntime.transformers import float16

    made = float16.convert_float_to_float16(model, keep_io_types=True, node_block_list=in_float)
    onnx.save(made, path)
