"""Works out the range of the result of an operator that treats each element by itself."""

import functools
import math
from collections.abc import Callable

from uort._model.analysis import operators, spans
from uort._model.analysis.spans import ONE, ZERO, Basis, Span
from uort._model.analysis.values import INTEGERS, Step
from uort._model.terms import apply

_ROUNDING = {"float16": 2.0**-9, "bfloat16": 2.0**-6}
"""How far rounding may carry a float from where exact arithmetic puts it."""
_FOLDED: dict[str, Callable[[Span, Span], Span]] = {
    **dict.fromkeys(("Add", "Sum"), spans.add),
    **dict.fromkeys(("Concat", "Mean", "SequenceConstruct"), spans.hull),
    "Sub": spans.subtract,
    "Min": spans.least,
    "Max": spans.greatest,
}


def arithmetic(step: Step, kind: str) -> Span | None:
    """Return the span of an arithmetic node's result, or None for another kind of operator."""
    op, a, b = step.node.op, step(0).span, step(1).span
    if op in _FOLDED:
        return functools.reduce(_FOLDED[op], (operand.span for operand in step.given))
    match op:
        case "Cast" | "CastLike" if kind in INTEGERS and step(0).type not in INTEGERS:
            if a.basis < Basis.DATA:
                return spans.truncated(a).at_least(Basis.LOOSE)
            slack = _ROUNDING.get(step(0).type, 2.0**-21)
            return spans.truncated(spans.multiply(a, Span(1 - slack, 1 + slack)))
        case "Cast" | "CastLike":
            return a
        case "Mul":
            return power(a, 2) if len(set(step.node.inputs)) == 1 else spans.multiply(a, b)
        case "Div":
            return spans.truncated(spans.divide(a, b)) if kind in INTEGERS else spans.divide(a, b)
        case "Mod":
            return _remainder(a, b, kind in INTEGERS, bool(step.get("fmod")))
        case "Pow" if b.number is not None and b.number >= 0:
            return power(a, b.number)
        case "Pow":
            most = apply("power", apply("max", abs(a).high, 1.0), b.high)
            rising = apply("at most", 0.0, b.low)
            most = apply("if", apply("max", rising, apply("at most", 1.0, a.low)), most, math.inf)
            most = apply("max", most, 1.0)
            return spans.hull(-Span.of(most), Span.of(most, max(a.basis, b.basis, Basis.LOOSE)))
        case "Neg":
            return -a
        case "Abs":
            return abs(a)
        case "Relu":
            return spans.greatest(a, ZERO)
        case "Clip":
            low = b if step.operand(1) else Span.of(step.get("min", -math.inf))
            high = step(2).span if step.operand(2) else Span.of(step.get("max", math.inf))
            return spans.least(spans.greatest(a, low), high)
        case "Floor":
            return spans.floor(a)
        case "Ceil":
            return spans.ceiling(a)
        case "Round":
            half = Span.of(0.5)
            return spans.hull(
                spans.ceiling(spans.subtract(a, half)), spans.floor(spans.add(a, half))
            )
        case "Sqrt":
            return spans.greatest(a, ZERO).rising("power", 0.5)
        case "Log":
            return a.rising("log")
        case "Exp":
            return Span(0.0, apply("power", math.e, a.high), a.basis)
        case "Reciprocal":
            return spans.divide(ONE, a)
        case "DequantizeLinear":
            return spans.multiply(spans.subtract(a, step(2).span) if step.operand(2) else a, b)
        case "BitShift" if step.get("direction") == "LEFT":
            factor = Span(1.0, apply("power", 2.0, b.high), b.basis)
            return spans.multiply(a, factor)
        case "BitShift":
            return spans.hull(a, ZERO).at_least(Basis.LOOSE)
        case "BitwiseNot":
            return spans.subtract(Span.of(-1 if INTEGERS[kind][0] else INTEGERS[kind][1]), a)
        case _ if op in operators.BITWISE:
            return _bitwise(op, a, b)
    return None


def comparison(step: Step, basis: Basis) -> Span:
    """Return the span of a comparison's result, within 0 to 1."""
    op, a, b = step.node.op, step(0).span, step(1).span
    # Exporters write `Where(Equal(shape, -1), 1, shape)` for every Expand.
    if op == "Equal" and b.number == -1 and a.single and basis < Basis.DATA and a.number is None:
        return ZERO
    if not (a.bounded and b.bounded) or Basis.ASSUMED in (a.basis, b.basis):
        return Span(0.0, 1.0, Basis.LOOSE)
    if not all(each.shape == () and each.type in INTEGERS for each in step.given):
        return Span(0.0, 1.0)
    # Single integers choose the branch of an If, so tell when it must hold and when it may.
    if op == "Equal":
        may = apply("min", apply("at most", a.low, b.high), apply("at most", b.low, a.high))
        return Span(a.within(b.high, b.low), may)
    a, b = (b, a) if op.startswith("Greater") else (a, b)
    a = a if op.endswith("OrEqual") else spans.add(a, ONE)
    return Span(apply("at most", a.high, b.low), apply("at most", a.low, b.high))


def power(a: Span, exponent: int) -> Span:
    """Return the span of a value raised to a whole exponent that is not negative."""
    if exponent % 2 == 0:
        return abs(a).rising("power", float(exponent))
    above, below = (spans.greatest(side, ZERO).rising("power", float(exponent)) for side in (a, -a))
    return spans.add(above, -below)


def _remainder(a: Span, b: Span, whole: bool, fmod: bool) -> Span:
    """Return a remainder's span. It has the dividend's sign for `fmod`, else the divisor's."""
    most = apply("add", abs(b).high, -float(whole))
    sign = a if fmod else b
    low = apply("if", apply("at most", 0.0, sign.low), 0.0, apply("multiply", most, -1.0))
    unsigned = apply("min", apply("at most", 0.0, a.low), apply("at most", 0.0, b.low))
    high = apply("if", unsigned, apply("min", most, a.high), most) if a.bounded else most
    return Span(low, high, max(a.basis, b.basis))


def _bitwise(op: str, a: Span, b: Span) -> Span:
    both = spans.hull(a, b).at_least(Basis.LOOSE)
    most = apply("add", apply("multiply", abs(both).high, 2.0), 1.0)
    low, high = (
        apply("if", apply("at most", 0.0, both.low), 0.0, apply("multiply", most, -1.0)),
        most,
    )
    for mask in (a, b) if op == "BitwiseAnd" else ():
        clears_sign = apply("at most", 0.0, mask.low)
        low = apply("if", clears_sign, 0.0, low)
        high = apply("if", clears_sign, apply("min", mask.high, high), high)
    return Span(low, high, both.basis)
