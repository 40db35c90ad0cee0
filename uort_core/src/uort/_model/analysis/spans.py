"""Interval arithmetic, on bounds that may depend on a call's inputs."""

import enum
import functools
import math
from collections.abc import Iterable
from typing import NamedTuple

from uort._model.terms import Bound, Term, apply


class Basis(enum.IntEnum):
    """What a span rests on. A result has the greatest basis among its operands."""

    EXACT = 0
    """Constants and sizes. The values can reach its ends."""
    LOOSE = 1
    """The same, after a choice that may leave its ends out of reach."""
    ASSUMED = 2
    """A size that could not be traced, or the result of an operator that UORT does not know."""
    DATA = 3
    """The values of an input, or weights. Nothing is assumed of those."""


class Span(NamedTuple):
    """The least and the greatest that a tensor's elements, or one of its dimensions, can be."""

    low: Bound
    high: Bound
    basis: Basis = Basis.EXACT

    @classmethod
    def of(cls, number: Bound, basis: Basis = Basis.EXACT) -> "Span":
        """Return the span that holds just one number."""
        number = number if isinstance(number, Term) else float(number)
        return cls(number, number, basis)

    @property
    def single(self) -> bool:
        """Whether it is one number on any one call."""
        return self.low == self.high

    @property
    def number(self) -> int | None:
        """The integer that it is on every call, if it is one."""
        known = isinstance(self.low, float) and self.single and self.low.is_integer()
        return int(self.low) if known else None  # type: ignore[arg-type]

    @property
    def bounded(self) -> bool:
        """Whether both its ends are finite."""
        return self.low != -math.inf and self.high != math.inf

    def at_least(self, basis: Basis) -> "Span":
        """Return it with its basis raised to `basis`, if it was lower."""
        return self if self.basis >= basis else self._replace(basis=basis)

    def within(self, low: Bound, high: Bound) -> Bound:
        """Return the condition that it lies between these bounds."""
        return apply("and", apply("at most", low, self.low), apply("at most", self.high, high))

    def rising(self, operation: str, *others: Bound) -> "Span":
        """Return the span of a function of it, for a function that never falls."""
        ends = (apply(operation, end, *others) for end in (self.low, self.high))
        return Span(next(ends), next(ends), self.basis)

    def __neg__(self) -> "Span":
        return Span(_negated(self.high), _negated(self.low), self.basis)

    def __abs__(self) -> "Span":
        low = apply("max", apply("max", self.low, _negated(self.high)), 0.0)
        return Span(low, apply("max", self.high, _negated(self.low)), self.basis)


ZERO, ONE = Span.of(0), Span.of(1)


def anything(basis: Basis) -> Span:
    """Return the span of a value about which nothing is known."""
    return Span(-math.inf, math.inf, max(basis, Basis.ASSUMED))


def hull(*spans: Span) -> Span:
    """Return the smallest span that holds them all."""
    return functools.reduce(lambda a, b: _ends("min", "max", a, b), spans)


def least(a: Span, b: Span) -> Span:
    """Return the span of the smaller of two values."""
    return _ends("min", "min", a, b)


def greatest(a: Span, b: Span) -> Span:
    """Return the span of the larger of two values."""
    return _ends("max", "max", a, b)


def add(a: Span, b: Span) -> Span:
    """Return the span of a sum of two values."""
    return _ends("add", "add", a, b)


def total(parts: Iterable[Span]) -> Span:
    """Return the span of a sum of any number of values."""
    return functools.reduce(add, parts)


def subtract(a: Span, b: Span) -> Span:
    """Return the span of a difference."""
    # The two may rise together, as in `i - i // 8 * 8`.
    return add(a, -b).at_least(Basis.EXACT if a.single or b.single else Basis.LOOSE)


def multiply(a: Span, b: Span) -> Span:
    """Return the span of a product."""
    return _corners("multiply", a, b)


def divide(a: Span, b: Span) -> Span:
    """Return the span of a quotient, which is unbounded where the divisor may be zero."""
    quotient = _corners("divide", a, b)
    if b.single:
        return quotient
    apart = nonzero(b)
    low, high = (
        apply("if", apart, quotient.low, -math.inf),
        apply("if", apart, quotient.high, math.inf),
    )
    return Span(low, high, quotient.basis)


def nonzero(a: Span) -> Bound:
    """Return the condition that zero lies outside a span."""
    return apply("or", *(apply("at most", math.ulp(0), end) for end in (a.low, _negated(a.high))))


def floor(a: Span) -> Span:
    """Return the span once values are rounded down."""
    return a.rising("floor")


def ceiling(a: Span) -> Span:
    """Return the span once values are rounded up."""
    return -floor(-a)


def truncated(a: Span) -> Span:
    """Return the span once values are rounded towards zero."""
    return add(floor(greatest(a, ZERO)), ceiling(least(a, ZERO)))


def _ends(for_low: str, for_high: str, a: Span, b: Span) -> Span:
    low, high = apply(for_low, a.low, b.low), apply(for_high, a.high, b.high)
    return Span(low, high, max(a.basis, b.basis))


def _corners(operation: str, a: Span, b: Span) -> Span:
    basis = max(a.basis, b.basis)
    symbolic = Term in map(type, (a.low, a.high, b.low, b.high))
    if symbolic and not (a.bounded and b.bounded):
        return anything(basis)
    corners = [
        Span.of(apply(operation, one, other), basis)
        for one in dict.fromkeys(a[:2])
        for other in dict.fromkeys(b[:2])
    ]
    return hull(*corners)


def _negated(bound: Bound) -> Bound:
    return apply("multiply", bound, -1.0)
