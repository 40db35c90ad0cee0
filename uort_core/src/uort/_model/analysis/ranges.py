"""Works out the type of a node's results, and the range of their elements before any overflow."""

import functools

from uort._model.analysis import elementwise, operators, shapes, spans
from uort._model.analysis.spans import ONE, ZERO, Basis, Span
from uort._model.analysis.values import INTEGERS, MOST_ITEMS, UNTRACED, Step, Value, product
from uort._model.graph import type_name
from uort._model.terms import apply

_POSITIONS = {"ArgMax", "ArgMin", "NonZero", "NonMaxSuppression", *operators.MEASURING}
_WITH_POSITIONS = {"TopK", "MaxPool", "Unique"}
_KEEPING_TYPE = {
    *(
        "Pow",
        "Pad",
        "Resize",
        "Upsample",
        *operators.REARRANGING,
        *operators.CHOOSING,
        *operators.KEEPING_SHAPE,
    ),
}
_TYPE_OF_OPERAND = {"Where": 1, "CastLike": 1, "DequantizeLinear": 1, "OneHot": 2}


def type_of(step: Step, place: int) -> str:
    """Return the element type of the result in that place."""
    op = step.node.op
    if named := step.get("to") or step.get("dtype") or step.get("output_dtype"):
        return type_name(named)
    if op in operators.COMPARING or (op == "Dropout" and place):
        return "bool"
    if op in _POSITIONS or (op in _WITH_POSITIONS and place):
        return "int64"
    match op:
        case "QuantizeLinear":
            return step(2).type or "uint8"
        case "DynamicQuantizeLinear":
            return "float32" if place == 1 else "uint8"
        case "EmbedLayerNormalization" if place == 1:
            return "int32"
        case "MatMulInteger" | "ConvInteger" | "Multinomial":
            return "int32"
    if op.endswith("Window"):
        return type_name(step.get("output_datatype", 1))
    if op in _TYPE_OF_OPERAND:
        return step(_TYPE_OF_OPERAND[op]).type
    if op in _KEEPING_TYPE or op.startswith("QLinear"):
        return step(0).type
    floats = (operand.type for operand in step.given if "float" in operand.type)
    return next(floats, step(0).type or "float32")


def items_of(step: Step, kind: str) -> tuple[Span, ...] | None:
    """Return each element of the result, where a node works on a few integers such as a shape."""
    op, first = step.node.op, step(0).items
    if op == "Shape":
        return None if step(0).shape is None else shapes.measured(step)
    if kind not in INTEGERS or any(operand.type not in INTEGERS for operand in step.given):
        return None
    lists = [operand.items for operand in step.given if operand.items is not None]
    if first is None or (len(lists) < len(step.given) and op != "Reshape"):
        return None
    match op:
        case "Cast" if kind == "bool" and step(0).type != "bool":
            return None
        case "Reshape" | "Squeeze" | "Unsqueeze" | "Identity" | "Cast":
            return first
        case "Concat" if sum(map(len, lists)) <= MOST_ITEMS:
            return sum(lists, ())
        case "Gather" if (indices := step.numbers(1, "")) is not None:
            return tuple(first[at] for at in indices if -len(first) <= at < len(first))
        case "Slice":
            cuts = [step.numbers(*each) for each in ((1, "starts"), (2, "ends"), (4, "steps"))]
            if None not in cuts:
                return first[slice(*(cut[0] if cut else None for cut in cuts))]
        case _ if op in operators.BROADCASTING and all(lists):
            columns = (
                [each[at % len(each)] for each in lists] for at in range(max(map(len, lists)))
            )
            return tuple(
                span_of(Step(step.node, [Value(kind, item, ()) for item in column]), 0, kind)
                for column in columns
            )
    return None


def span_of(step: Step, place: int, kind: str) -> Span:
    """Return the span of the result in that place, which is of that type."""
    op, first = step.node.op, step(0).span
    basis = max((operand.span.basis for operand in step.given), default=Basis.ASSUMED)
    if op in _POSITIONS or (op in _WITH_POSITIONS and place):
        return _position(step)
    if op in operators.REARRANGING and not place:
        return first
    if op in operators.CHOOSING:
        by_data = op in operators.GATHERING and step(1).span.basis == Basis.DATA
        return first if first.single else first.at_least(Basis.DATA if by_data else Basis.LOOSE)
    if op in operators.COMPARING:
        return elementwise.comparison(step, basis)
    if op in operators.FROM_0_TO_1 or op in operators.WITHIN_1:
        return Span(0.0 if op in operators.FROM_0_TO_1 else -1.0, 1.0, max(basis, Basis.LOOSE))
    if op == "Not":
        return spans.subtract(ONE, first)
    if kind == "bool":
        return first if op == "Cast" and step(0).type == "bool" else Span(0.0, 1.0, basis)
    found = elementwise.arithmetic(step, kind) or _accumulated(step) or _placed(step)
    if found:
        return found
    if "Quantize" in op and kind in INTEGERS:
        return Span(*INTEGERS[kind], basis)
    return spans.anything(Basis.DATA if kind in INTEGERS else basis)


def _accumulated(step: Step) -> Span | None:
    op, a = step.node.op, step(0).span
    match op:
        case "ReduceMean" | "AveragePool" | "GlobalAveragePool":
            return spans.hull(a, ZERO).at_least(Basis.LOOSE)
        case "ReduceSum" | "CumSum":
            return sums(step)
        case "ReduceL1" | "ReduceSumSquare" | "ReduceL2":
            return spans.hull(sums(step), ZERO, ONE)
        case "ReduceProd":
            if (items := step(0).items) is not None:
                return functools.reduce(spans.multiply, items, ONE)
            most = apply("power", apply("max", abs(a).high, 1.0), _count(step).high)
            return spans.hull(-Span.of(most), Span.of(most, max(a.basis, Basis.ASSUMED)))
        case "MatMul" | "MatMulInteger" | "Gemm":
            total = sums(step)
            if op != "Gemm":
                return total
            total = spans.multiply(total, Span.of(step.get("alpha", 1)))
            bias = step(2).span if step.operand(2) else ZERO
            return spans.add(total, spans.multiply(bias, Span.of(step.get("beta", 1))))
    return None


def sums(step: Step) -> Span:
    """Return the span of the sums that a reduction or a matrix product adds up."""
    op, each = step.node.op, step(0).span
    if op == "MatMulInteger":
        a, b = (
            spans.subtract(step(at).span, step(at + 2).span if step.operand(at + 2) else ZERO)
            for at in (0, 1)
        )
        each = spans.multiply(a, b)
    elif op in ("MatMul", "Gemm"):
        each = spans.multiply(each, step(1).span)
    elif op in ("ReduceL1", "ReduceSumSquare", "ReduceL2"):
        each = abs(each) if op == "ReduceL1" else elementwise.power(each, 2)
    total = spans.multiply(each, _count(step))
    if op == "CumSum":
        return spans.hull(total, ZERO if step.get("exclusive") else each)
    return total


def _count(step: Step) -> Span:
    """Return how many elements go into each of the result's."""
    op, first = step.node.op, step(0)
    if op == "CumSum":
        axis = step(1).span.number
        return first.size if axis is None else first.dim(axis)
    if op.startswith("Global"):
        return first.size if first.shape is None else product(first.shape[2:])
    if op.startswith("Reduce"):
        axes = shapes.reduced_axes(step)
        return spans.hull(first.size, ONE) if axes is None else product([*map(first.dim, axes)])
    inner = step(1).dim(-1 if step.get("transB") else -min(2, len(step(1).shape or "..")))
    return first.dim(0 if step.get("transA") else -1) if inner == UNTRACED else inner


def _placed(step: Step) -> Span | None:
    """Return the span for an operator that puts given values side by side, or else None."""
    op, a, b = step.node.op, step(0).span, step(1).span
    match op:
        case "Where" if a.number is not None:
            return b if a.number else step(2).span
        case "Where":
            return spans.hull(b, step(2).span).at_least(Basis.LOOSE)
        case "Pad":
            return spans.hull(a, step(2).span if step.operand(2) else Span.of(step.get("value", 0)))
        case "Trilu":
            return spans.hull(a, ZERO)
        case "OneHot":
            return step(2).span
        case "SequenceInsert":
            return spans.hull(a, b)
        case "Resize" | "Upsample" if step.get("mode") != "cubic":
            return a.at_least(Basis.LOOSE)
        case "Range":
            direction = (step(2).span.number or 0) if step(0).type in INTEGERS else 0
            last = spans.subtract(b, Span.of((direction > 0) - (direction < 0)))
            return spans.hull(a, last).at_least(Basis.EXACT if abs(direction) == 1 else Basis.LOOSE)
        case "RandomUniform" | "RandomUniformLike":
            return Span(float(step.get("low", 0)), float(step.get("high", 1)), Basis.LOOSE)
        case _ if op in operators.SCATTERING and step.get("reduction") == "add":
            return spans.add(a, spans.hull(spans.multiply(step(2).span, step(1).size), ZERO))
        case _ if op in operators.SCATTERING and step.get("reduction") != "mul":
            return spans.hull(a, step(2).span).at_least(Basis.LOOSE)
    return None


def _position(step: Step) -> Span:
    op, first = step.node.op, step(0)
    if op == "Size":
        return first.size
    if op.startswith("Arg") or op == "TopK":
        size = first.dim(step.get("axis", -1 if op == "TopK" else 0))
        return spans.hull(ZERO, spans.subtract(size, ONE))
    loose = op in _WITH_POSITIONS or op == "NonZero"
    return spans.hull(ZERO, first.size).at_least(Basis.LOOSE) if loose else UNTRACED
