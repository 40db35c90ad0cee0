"""Arithmetic on numbers that are known only when a call comes, such as an input's greatest value.

A term is built once for a model, stored as a list of steps, and evaluated for a call.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

_MOST_LISTED = 12
_ages = itertools.count()


def _multiply(a: float, b: float) -> float:
    return a * b if a and b else 0.0


def _divide(a: float, b: float) -> float:
    return a / b if b and (a == 0 or math.isfinite(b)) else _multiply(a, math.inf * (not b))


def _power(a: float, b: float) -> float:
    try:
        return math.pow(max(a, 0), b)
    except (OverflowError, ValueError):
        return math.inf


OPERATIONS: dict[str, Callable[..., float]] = {
    "add": operator.add,
    "multiply": _multiply,
    "divide": _divide,
    "power": _power,
    "min": min,
    "max": max,
    "floor": lambda a: float(math.floor(a)) if math.isfinite(a) else a,
    "log": lambda a: math.log(a) if a > 0 else -math.inf,
    "at most": operator.le,
    "and": min,
    "or": max,
    "not": operator.not_,
    "if": lambda condition, a, b: a if condition else b,
}


class Term:
    """An operation on bounds, or a measure of an input: `Term("low", name)`, `Term(axis, name)`."""

    __slots__ = ("age", "operands", "operation")

    def __init__(self, operation: str | int, *operands: Any) -> None:
        self.operation, self.operands = operation, operands
        self.age = next(_ages)


Bound = float | Term
Program = list[list[Any]]
"""Steps: `[number]`, `[measure, input]`, or `[operation, earlier steps' places...]`."""

term = functools.lru_cache(1 << 14)(Term)
"""Equal terms are one object, so that the same arithmetic in each of a model's layers is shared."""


def apply(operation: str, *operands: Bound) -> Bound:
    """Apply an operation to bounds. The result is a number wherever that can be told now."""
    if Term not in map(type, operands):
        return float(OPERATIONS[operation](*operands))
    first, last = operands[0], operands[-1]
    if operation == "if":
        if not isinstance(first, Term) or operands[1] == last:
            return operands[1] if first else last
    elif operation in _ABSORBING:
        if first in _ABSORBING[operation] or last == _NEUTRAL[operation]:
            return first
        if last in _ABSORBING[operation] or first == _NEUTRAL[operation]:
            return last
        if first is last and operation in ("min", "max", "and", "or"):
            return first
    elif operation == "at most":
        if first is last or first == -math.inf or last == math.inf:
            return 1.0
        least, most = _number(first, "max", -math.inf), _number(last, "min", math.inf)
        if least > most or least == math.inf or most == -math.inf:
            return 0.0
    return term(operation, *operands)


def _number(bound: Bound, operation: str, otherwise: float) -> float:
    """Return the bound if it is a number, or the number of which it is the "min" or the "max"."""
    if not isinstance(bound, Term):
        return bound
    operands = bound.operands if bound.operation == operation else ()
    return next((each for each in operands if isinstance(each, float)), otherwise)


_NEUTRAL = {"add": 0, "multiply": 1, "min": math.inf, "max": -math.inf, "and": 1, "or": 0}
_ABSORBING = {
    "add": (math.inf, -math.inf),
    "multiply": (0,),
    "min": (-math.inf,),
    "max": (math.inf,),
    "and": (0,),
    "or": (1,),
}


def any_of(*conditions: Bound) -> Bound:
    """Return the condition that one of these holds.

    A few alternatives make the same term in whatever order they came together, so that a model's
    layers share it. Many are left nested, since listing them all at each node would be quadratic.
    """
    distinct = set(conditions) - {0.0}
    if len(distinct) < 2 or 1.0 in distinct:
        return 1.0 if 1.0 in distinct else next(iter(distinct), 0.0)
    given = [each for each in distinct if isinstance(each, Term)]
    flat = {
        part for each in given for part in (each.operands if each.operation == "or" else [each])
    }
    parts = flat if len(flat) <= _MOST_LISTED else given
    return term("or", *sorted(parts, key=operator.attrgetter("age")))


def flatten(bounds: Iterable[Bound]) -> tuple[Program, dict[Bound, int]]:
    """Turn bounds into a program of steps. Also return each bound's position in it."""
    program: Program = []
    places: dict[Bound, int] = {}
    pending = list(bounds)
    while pending:  # No recursion, as a deep model makes a deep term.
        bound = pending.pop()
        if bound in places:
            continue
        if not isinstance(bound, Term):
            step: list[Any] = [bound]
        elif bound.operation not in OPERATIONS:
            step = [bound.operation, *bound.operands]
        elif missing := [operand for operand in bound.operands if operand not in places]:
            pending += [bound, *missing]
            continue
        else:
            step = [bound.operation, *(places[operand] for operand in bound.operands)]
        places[bound] = len(program)
        program.append(step)
    return program, places


def evaluate(program: Sequence[Sequence[Any]], measure: Callable[[Any, str], float]) -> list[float]:
    """Run a program, and return each step's result. `measure` reads the call's inputs."""
    results: list[float] = []
    for step in program:
        operation = OPERATIONS.get(step[0])
        if operation is None:
            results.append(step[0] if len(step) == 1 else measure(*step))
        elif len(step) == 3:  # Most are, and this takes half the time.
            results.append(operation(results[step[1]], results[step[2]]))
        else:
            results.append(operation(*[results[place] for place in step[1:]]))
    return results


def measures(program: Sequence[Sequence[Any]]) -> list[tuple[str | int, str]]:
    """Return what a program measures, and of which input."""
    return [(step[0], step[1]) for step in program if isinstance(step[-1], str)]


def sources(program: Sequence[Sequence[Any]], results: Sequence[float], place: int) -> list[str]:
    """Return the inputs that decided the result of the step in that place."""
    pending, seen, names = [place], {place}, set()
    while pending:
        operation, *parts = program[place := pending.pop()]
        if operation in ("and", "or"):
            parts = [part for part in parts if results[part] == results[place]]
        for part in parts:
            if isinstance(part, str):
                names.add(part)
            elif part not in seen:
                seen.add(part)
                pending.append(part)
    return sorted(names - {""})
