"""How NaNs, infinities and empty axes pass from a node's operands to its results."""

import math

from uort._model.analysis import operators, spans
from uort._model.analysis.spans import Basis, Span
from uort._model.analysis.values import Specials, Step, Value
from uort._model.terms import Bound, apply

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
_SCALING = {"Add", "Sub", "Mul", "Div", "Neg", "Abs", "Relu", "Clip", *operators.UNCHANGED}


def of_result(step: Step, kind: str, span: Span) -> Specials:
    """The special cases of a result of that type and span."""
    op = step.node.op
    found = merged([operand.specials for operand in step.given])
    if op in operators.MEASURING:
        return _NONE
    if op == "Concat":  # It is empty only if all are, and a decoder's first cache comes first.
        found = found._replace(empty=step(len(step.operands) - 1).specials.empty)
    if "float" not in kind or op.startswith("Random"):
        return Specials(empty=found.empty)
    nan, inf, minus_inf, masked_row, empty = found
    if op in _ROW_MAXIMA:
        nan, minus_inf = nan | inf | masked_row, masked_row
    elif op in ("Add", "Sum", "LogSoftmax"):
        nan |= inf | (masked_row if op == "LogSoftmax" else _NONE.nan)
    elif op == "Sub":
        taken = step(1).specials.inf | step(1).specials.minus_inf
        nan, inf, minus_inf = nan | inf | taken, inf | taken, minus_inf | taken
    elif op not in _PASSING and not _scales(step):
        nan = inf = minus_inf = masked_row = nan | inf | minus_inf
    if made := _outside_domain(step):
        nan, inf, minus_inf, masked_row = (s | made for s in (nan, inf, minus_inf, masked_row))
    if isinstance(span.low, float) and span.low > -math.inf:
        minus_inf = masked_row = _NONE.nan
    if isinstance(span.high, float) and span.high < math.inf:
        inf = _NONE.nan
    return Specials(nan, inf, minus_inf, masked_row, empty)


def merged(cases: list[Specials]) -> Specials:
    """Each case that any of these has."""
    distinct = set(cases) - {_NONE}
    if len(distinct) < 2:
        return next(iter(distinct), _NONE)
    return Specials(*(_NONE.nan.union(*each) for each in zip(*distinct, strict=True)))


def is_direct(step: Step) -> bool:
    """Whether the result is still one input's elements, scaled or shifted."""
    if step.node.op in operators.REARRANGING:
        return step(0).direct
    variable = [operand for operand in step.given if not (operand.constant and operand.span.single)]
    return step.node.op in _SCALING and len(variable) == 1 and variable[0].direct


def _scales(step: Step) -> bool:
    """Whether it multiplies or divides by a positive constant or by a size."""

    def is_factor(value: Value) -> bool:
        low = value.span.low
        return value.span.basis < Basis.DATA and not (isinstance(low, float) and low <= 0)

    op = step.node.op
    return (op in ("Mul", "Div") and is_factor(step(1))) or (op == "Mul" and is_factor(step(0)))


def _outside_domain(step: Step) -> frozenset[Bound]:
    """When an input's finite values give a result that is not finite."""
    op = step.node.op
    operand = step(1 if op == "Div" else 0)
    if not operand.direct:
        return _NONE.nan
    if op in ("Div", "Reciprocal"):
        inside = spans.nonzero(operand.span)
    elif op in ("Log", "Sqrt") or (op == "Pow" and step(1).span.number is None):
        inside = apply("at most", math.ulp(0) if op == "Log" else 0.0, operand.span.low)
    elif op in ("Asin", "Acos", "Atanh"):
        inside = operand.span.within(-1.0, 1.0)
    else:
        return _NONE.nan
    return frozenset([apply("at most", inside, 0.0)]) - {0.0}
