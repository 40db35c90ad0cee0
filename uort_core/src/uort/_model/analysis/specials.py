"""Works out how NaNs, infinities and empty axes pass from a node's operands to its results."""

import math

from uort._model.analysis import operators, spans
from uort._model.analysis.spans import Basis, Span
from uort._model.analysis.values import Shape, Specials, Step, Value
from uort._model.terms import Bound, any_of, apply

_NONE = Specials()
_PASSING = {
    *("Concat", "Where", "Pad", "Trilu", "Min", "Max", "Clip", "Relu", "Exp", "Sigmoid", "Tanh"),
    *("SequenceConstruct", "SequenceInsert", "Floor", "Ceil", "Round", *operators.SCATTERING),
    *(*operators.REARRANGING, *operators.CHOOSING, *operators.UNCHANGED),
}
"""These make no NaN of an infinity."""
_ROW_MAXIMA = {
    *("Softmax", "ReduceMax", "ReduceLogSumExp", "MaxPool", "GlobalMaxPool"),
    *("Attention", "MultiHeadAttention", "GroupQueryAttention"),
}
"""These absorb a mask's minus infinities, unless a row has nothing else."""
_SHRINKING = {
    *("Slice", "Range", "Split", "ConstantOfShape", "Expand", "Tile", "Pad", "TopK", "Resize"),
    "ConvTranspose",
}
"""These can leave no element, when their operands ask for that."""
_SCALING = {"Add", "Sub", "Mul", "Div", "Neg", "Abs", "Relu", "Clip", *operators.UNCHANGED}


def of_result(step: Step, kind: str, span: Span, shape: Shape | None) -> Specials:
    """Return the special cases of a result of that type, span and shape."""
    op = step.node.op
    if op in operators.MEASURING:
        return _NONE
    nan, inf, minus_inf, masked_row, empty, _ = merged([each.specials for each in step.given])
    empty = _empty(step, shape, empty)
    hidden_row = _hidden_row(step, kind)
    if "float" not in kind or op.startswith("Random"):
        return Specials(empty=empty, hidden_row=hidden_row)
    if op in _ROW_MAXIMA:
        nan, minus_inf = any_of(nan, inf, masked_row), masked_row
    elif op in ("Add", "Sum"):
        nan = any_of(nan, inf)
    elif op == "LogSoftmax":
        nan = any_of(nan, inf, masked_row)
    elif op == "Sub":
        taken = any_of(step(1).specials.inf, step(1).specials.minus_inf)
        nan, inf, minus_inf = any_of(nan, inf, taken), any_of(inf, taken), any_of(minus_inf, taken)
    elif op not in _PASSING and not _scales(step):
        nan = inf = minus_inf = masked_row = any_of(nan, inf, minus_inf)
    if made := _outside_domain(step):
        cases = nan, inf, minus_inf, masked_row
        nan, inf, minus_inf, masked_row = (any_of(case, made) for case in cases)
    if isinstance(span.low, float) and span.low > -math.inf:
        minus_inf = masked_row = 0.0
    if isinstance(span.high, float) and span.high < math.inf:
        inf = 0.0
    return Specials(nan, inf, minus_inf, masked_row, empty, hidden_row)


def merged(cases: list[Specials]) -> Specials:
    """Combine special cases: the result has each case that any of these has."""
    distinct = [case for case in dict.fromkeys(cases) if case != _NONE]
    if len(distinct) < 2:
        return distinct[0] if distinct else _NONE
    return Specials(*(any_of(*each) for each in zip(*distinct, strict=True)))


def _hidden_row(step: Step, kind: str) -> Bound:
    op = step.node.op
    if kind == "bool":
        is_from_call = (
            each.span.basis == Basis.DATA or each.specials.hidden_row for each in step.given
        )
        return float(any(is_from_call))
    if "float" not in kind or op in _ROW_MAXIMA or not (op in _PASSING or op in _SCALING):
        return 0.0
    fills = op == "Where" and any(each.span[:2] == (-math.inf, -math.inf) for each in step.given)
    return any_of(
        *(each.specials.hidden_row for each in step.given if fills or each.type != "bool")
    )


def _empty(step: Step, shape: Shape | None, inherited: Bound) -> Bound:
    """Return the condition that the result is empty, given that for an operand."""
    op = step.node.op
    if shape is not None and all(isinstance(dim.low, float) and dim.low > 0 for dim in shape):
        return 0.0
    if op == "Concat":  # It is empty only if all are, and a decoder's first cache comes first.
        return step(len(step.operands) - 1).specials.empty
    if op in operators.KEEPING_SHAPE:
        return step(0).specials.empty
    if op in operators.FILTERING:
        return 1.0
    if op not in _SHRINKING:
        return inherited
    traced = [dim for dim in shape or () if dim.basis < Basis.ASSUMED]
    by_data = any(step(place).span.basis == Basis.DATA for place in operators.steering(op))
    if by_data and (shape is None or len(traced) < len(shape)):
        return 1.0
    made = (dim for dim in traced if dim not in (step(0).shape or ()))
    return any_of(inherited, *(apply("at most", dim.low, 0.0) for dim in made))


def is_direct(step: Step) -> bool:
    """Say whether the result is still one input's elements: picked, summed, scaled or shifted."""
    if step.node.op in operators.REARRANGING or step.node.op in ("Gather", "ReduceSum"):
        return step(0).direct
    variable = [operand for operand in step.given if not (operand.constant and operand.span.single)]
    return step.node.op in _SCALING and len(variable) == 1 and variable[0].direct


def _scales(step: Step) -> bool:
    """Say whether it multiplies or divides by a positive constant or by a size."""

    def is_factor(value: Value) -> bool:
        low = value.span.low
        return value.span.basis < Basis.DATA and not (isinstance(low, float) and low <= 0)

    op = step.node.op
    return (op in ("Mul", "Div") and is_factor(step(1))) or (op == "Mul" and is_factor(step(0)))


def _outside_domain(step: Step) -> Bound:
    """Return the condition that an input's finite values give a result that is not finite."""
    op = step.node.op
    operand = step(1 if op == "Div" else 0)
    if not operand.direct:
        return 0.0
    if op in ("Div", "Reciprocal"):
        inside = spans.nonzero(operand.span)
    elif op in ("Log", "Sqrt") or (op == "Pow" and step(1).span.number is None):
        inside = apply("at most", math.ulp(0) if op == "Log" else 0.0, operand.span.low)
    elif op in ("Asin", "Acos", "Atanh"):
        inside = operand.span.within(-1.0, 1.0)
    else:
        return 0.0
    return apply("not", inside)
