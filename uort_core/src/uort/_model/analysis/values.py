"""Describes what is known of one value in a graph, and of a graph's inputs and constants."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from uort._model.analysis import spans
from uort._model.analysis.spans import Basis, Span
from uort._model.graph import Constant, Declared, External, Node
from uort._model.terms import Bound, term

Shape = tuple[Span, ...]

UNTRACED = Span(0.0, term("longest", ""), Basis.ASSUMED)
"""A size that the analysis lost track of. It is taken to be no more than the largest input's."""

INTEGERS = {
    name: (float(-(2 ** (bits - 1)) * signed), float(2 ** (bits - signed) - 1))
    for bits in (2, 4, 8, 16, 32, 64)
    for name, signed in ((f"int{bits}", 1), (f"uint{bits}", 0))
} | {"bool": (0.0, 1.0)}
"""The least and the greatest value of each integer type."""

MOST_ITEMS = 16


class Specials(NamedTuple):
    """For each special case, the condition on a call under which a value can be that case."""

    nan: Bound = 0.0
    inf: Bound = 0.0
    minus_inf: Bound = 0.0
    masked_row: Bound = 0.0
    """A whole row is minus infinity."""
    empty: Bound = 0.0
    hidden_row: Bound = 0.0
    """A mask that a call gives may hide a whole row. Among floats, that row is minus infinity.

    No guard can see this, so it is kept apart: as a `masked_row` it would make a NaN of each
    transformer's first Softmax, and so keep all the layers after that from the provider.
    """


class Value(NamedTuple):
    """What is known of a tensor, or of each tensor in a sequence."""

    type: str
    span: Span
    shape: Shape | None = None
    items: tuple[Span, ...] | None = None
    """Each element, for a few integers such as a shape, or a few constants."""
    specials: Specials = Specials()
    constant: bool = False
    direct: bool = False
    """Whether it is one input's elements, scaled or shifted, so that it does reach its span."""

    def dim(self, axis: int) -> Span:
        """Return the size along an axis, or UNTRACED if it is not known."""
        inside = self.shape is not None and -len(self.shape) <= axis < len(self.shape)
        return self.shape[axis] if self.shape and inside else UNTRACED

    @property
    def size(self) -> Span:
        """The number of elements, or UNTRACED."""
        return UNTRACED if self.shape is None else product(self.shape)


class Step(NamedTuple):
    """A node, with what is known of its operands. One that is left out is None."""

    node: Node
    operands: list[Value | None]

    def operand(self, place: int) -> Value | None:
        """Return the operand at that position, or None if it is left out."""
        return self.operands[place] if place < len(self.operands) else None

    def __call__(self, place: int) -> Value:
        """Return an operand that the operator requires."""
        return (self.operands[place] if place < len(self.operands) else None) or _MISSING

    @property
    def given(self) -> list[Value]:
        """The operands that are not left out."""
        return [operand for operand in self.operands if operand]

    def get(self, attribute: str, default: Any = None) -> Any:
        """Return one of the node's attributes."""
        return self.node.attributes.get(attribute, default)

    def items(self, place: int, attribute: str) -> Sequence[Span] | None:
        """Return the elements of an operand that older opsets have as an attribute.

        They are empty if it is left out, and None if they are not known.
        """
        if operand := self.operand(place):
            return operand.items
        return [Span.of(number) for number in self.get(attribute, ())]

    def numbers(self, place: int, attribute: str) -> list[int] | None:
        """Return `items` as integers if they are the same on every call, and otherwise None."""
        items = self.items(place, attribute)
        numbers = [item.number for item in items or () if item.number is not None]
        return numbers if items is not None and len(numbers) == len(items) else None


def product(dims: Sequence[Span]) -> Span:
    """Multiply dimensions. The result is UNTRACED if any of them is only assumed."""
    total = spans.ONE
    for dim in dims:
        if dim.basis == Basis.ASSUMED:
            return UNTRACED
        total = spans.multiply(total, dim)
    return total


def unknown(kind: str, basis: Basis) -> Value:
    """Describe a value of which only the type is known."""
    span = spans.anything(basis)
    return Value(kind, Span(*INTEGERS[kind], span.basis) if kind in INTEGERS else span)


_MISSING = unknown("", Basis.ASSUMED)


def of_input(name: str, declared: Declared) -> Value:
    """Describe a model's input, in terms of what a guard will measure of it."""
    shape = None
    if declared.dims is not None:
        shape = tuple(
            Span.of(dim if isinstance(dim, int) else term(axis, name))
            for axis, dim in enumerate(declared.dims)
        )
    cases = ("nan", "inf", "minus_inf", "masked_row") if "float" in declared.type else ()
    specials = Specials(
        **{case: term(case, name) for case in (*cases, "empty")},
        hidden_row=float(declared.type == "bool"),
    )
    if shape is not None and product(shape).number is not None:
        specials = specials._replace(empty=float(product(shape).number == 0))
    span = Span(term("low", name), term("high", name), Basis.DATA)
    count = product(shape).number if shape is not None and len(shape) < 2 else None
    # A mask needs no measuring, but a single flag chooses a branch.
    if not ("int" in declared.type or "float" in declared.type or count == 1):
        span = unknown(declared.type, Basis.DATA).span
    listed = count and count <= MOST_ITEMS and declared.type in INTEGERS
    items = (span,) * (count or 0) if listed else None
    return Value(declared.type, span, shape, items, specials, direct=True)


def of_constant(constant: Constant, folder: str) -> Value:
    """Describe an initializer. `folder` holds the model's external data."""
    shape = tuple(map(Span.of, constant.dims))
    array = _array(constant, folder)
    if array is None:
        return unknown(constant.type, Basis.DATA)._replace(shape=shape, constant=True)
    few = array.tolist() if array.size <= MOST_ITEMS else [array.min(), array.max()]
    span = Span(float(min(few, default=0)), float(max(few, default=0)))
    listed = len(shape) < 2 and array.size <= MOST_ITEMS and not any(map(math.isnan, few))
    return Value(
        constant.type,
        spans.anything(Basis.DATA) if any(map(math.isnan, few)) else span,
        shape,
        tuple(map(Span.of, few)) if listed else None,
        constant=True,
    )


def _array(constant: Constant, folder: str) -> NDArray[Any] | None:
    if constant.content is None or constant.type not in np.sctypeDict:
        return None
    kind = np.dtype(constant.type)
    if kind.kind not in "biuf" or "8e" in constant.type:
        return None
    if isinstance(constant.content, External):
        file, offset = constant.content
        return np.fromfile(Path(folder, file), kind, math.prod(constant.dims), offset=offset)
    if isinstance(constant.content, bytes):
        return np.frombuffer(constant.content, kind)
    return np.array(constant.content, np.int64).astype(f"u{kind.itemsize}").view(kind)
