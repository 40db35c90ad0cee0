"""A float32 model rewritten to round as a GPU does, so that the CPU provider can stand in for one.

Both formats keep 11 significant bits. `tf32` rounds the operands of each matrix product and
convolution. `float16` rounds those of every operator, with none fused. Its narrow range is not
simulated: a model that overflows it does give wrong answers.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

PRODUCTS = {"Conv", "ConvTranspose", "Einsum", "Gemm", "GRU", "LSTM", "MatMul"}
CONSTANTS = {"splitter": 2.0**13 + 1, "lowest": -1e30, "highest": 1e30}


def rounded(model: onnx.ModelProto, precision: str) -> bytes:
    """The rewritten model. Run it with graph optimisation off."""
    model = onnx.shape_inference.infer_shapes(model)
    _rewrite(model.graph, precision, set())
    for name, value in CONSTANTS.items():
        model.graph.initializer.append(numpy_helper.from_array(np.float32(value), f"uort.{name}"))
    return model.SerializeToString()


def _rewrite(graph: onnx.GraphProto, precision: str, floats: set[str]) -> None:
    values = (*graph.input, *graph.value_info, *graph.output)
    floats = floats | {v.name for v in values if v.type.tensor_type.elem_type == TensorProto.FLOAT}
    floats |= {each.name for each in graph.initializer if each.data_type == TensorProto.FLOAT}
    nodes = []
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _rewrite(attribute.g, precision, floats)
        for at, name in enumerate(node.input):
            # A resize's scales and a quantiser's stay in float32, as converters leave them.
            is_setting = (node.op_type == "Resize" or "uantize" in node.op_type) and at > 0
            is_operand = node.op_type in PRODUCTS and at < 2
            if name in floats and (is_operand if precision == "tf32" else not is_setting):
                node.input[at] = result = f"{node.output[0]}.rounded{at}"
                nodes += _to_11_bits(name, result)
        nodes.append(node)
    graph.CopyFrom(
        helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer)
    )


def _to_11_bits(name: str, result: str) -> list[onnx.NodeProto]:
    """Veltkamp's splitting. Masks of the largest float are clipped, so that it cannot overflow."""
    clipped, wide, rest = (f"{result}.{part}" for part in ("clipped", "wide", "rest"))
    return [
        helper.make_node("Clip", [name, "uort.lowest", "uort.highest"], [clipped]),
        helper.make_node("Mul", [clipped, "uort.splitter"], [wide]),
        helper.make_node("Sub", [wide, clipped], [rest]),
        helper.make_node("Sub", [wide, rest], [result]),
    ]
