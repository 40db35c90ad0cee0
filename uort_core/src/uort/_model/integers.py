"""How large a model's 64-bit integer inputs may be before 32-bit arithmetic would overflow.

Each value computed from those inputs is bounded by `degree * bits + extra` bits, where `bits` is
the size of the inputs. An input's limit is the largest size that keeps every such value in 31 bits.
Token ids are only looked up and compared, so they keep the whole range.
"""

from array import array
from typing import NamedTuple

from uort._model.graph import Graph, Node

_BITS = 31
_LENGTH_BITS = 12
"""Assumed for values of unknown size, which are mostly lengths, and for how many are summed."""

_ADD = {"Add", "Sub", "Sum", "Range"}
_MULTIPLY = {"Mul", "ReduceSumSquare", "ReduceL2"}
_ACCUMULATE = {"CumSum", "ReduceSum", "ReduceL1", "ReduceMean", "ScatterND", "ScatterElements"}
_MULTIPLY_AND_ACCUMULATE = {"MatMul", "Gemm", "Einsum"}
_UNBOUNDED = {"Pow", "ReduceProd", "CumProd", "BitShift"}
_NO_VALUE_PASSES = {
    *("Shape", "Size", "ArgMax", "ArgMin", "NonZero", "OneHot", "Sign", "ConstantOfShape"),
    *("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"),
}
_ONLY_FIRST_PASSES = {
    *("Gather", "GatherElements", "GatherND", "Slice", "Reshape", "Expand", "Tile", "Split"),
    *("Squeeze", "Unsqueeze", "TopK", "Trilu", "Div", "CumSum", "ReduceSum", "ReduceProd"),
}


class _Bound(NamedTuple):
    degree: int
    extra: int
    sources: frozenset[str] = frozenset()


def limits(graph: Graph) -> dict[str, int]:
    """For each 64-bit integer input, the largest absolute value that is safe; -1 if none is."""
    wide = [
        n for n in graph.inputs if "int64" in graph.declared[n].type and n not in graph.constants
    ]
    bits = dict.fromkeys(wide, _BITS)
    bounds = {
        name: _Bound(0, max(map(abs, array("q", content)), default=0).bit_length())
        for name, (kind, _, content) in graph.constants.items()
        if kind == "int64" and isinstance(content, bytes)
    }
    bounds |= {name: _Bound(1, 0, frozenset([name])) for name in wide}
    for node in graph.walk():
        if bound := _result(node, bounds):
            bounds |= dict.fromkeys(node.outputs, bound)
            for source in bound.sources:
                bits[source] = min(bits[source], (_BITS - bound.extra) // bound.degree)
    return {name: 2**size - 1 if size >= 0 else -1 for name, size in bits.items()}


def _result(node: Node, bounds: dict[str, _Bound]) -> _Bound | None:
    if node.op in _NO_VALUE_PASSES or node.attributes.get("to", 7) not in (7, 13):
        return None
    names = node.inputs[:1] if node.op in _ONLY_FIRST_PASSES else node.inputs
    if not any(name in bounds for name in names):
        return None
    operands = [bounds.get(name, _Bound(0, _LENGTH_BITS)) for name in names]
    if node.op in ("ReduceSumSquare", "ReduceL2"):
        operands = [operands[0], operands[0], _Bound(0, _LENGTH_BITS)]
    degrees, extras, sources = zip(*operands, strict=True)
    if node.op in _UNBOUNDED:
        degree, extra = _BITS * max(degrees), 0
    elif node.op in _MULTIPLY | _MULTIPLY_AND_ACCUMULATE:
        degree, extra = sum(degrees), sum(extras)
    else:
        # Operands that are only placed side by side need no more room than the largest does.
        degree = max(degrees)
        extra = max(bound.extra for bound in operands if bound.degree or not degree)
        if max(extras) >= _BITS and node.op in _ADD:
            extra = max(extras)
    if node.op in _ADD:
        extra += 1
    elif node.op in _ACCUMULATE | _MULTIPLY_AND_ACCUMULATE:
        extra += _LENGTH_BITS
    return _Bound(degree, extra, frozenset().union(*sources) if degree else frozenset())
