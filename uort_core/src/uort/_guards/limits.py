"""The limits on a model's inputs, and the guard that tests each call against them."""

import collections
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from uort._guards import extents
from uort._guards.extents import Array, Extent
from uort._model import terms
from uort._model.cutting import Piece

_MOST_SHAPES = 1024
_MOST_WIDENED_APART = 8
_MOST_NAMED = 4

Box = tuple[Extent, ...]
"""An extent for each input, such that every feed within them is safe."""


class Cut(NamedTuple):
    """Describes how a model is split between a provider and the CPU provider, as plain data."""

    pieces: Sequence[Piece]
    crossing: Mapping[str, tuple[str, int | None]]
    """The element type and the rank that the analysis took each value between pieces to have."""
    notes: Sequence[str]
    """Which nodes stay on the CPU provider, and why."""

    @classmethod
    def from_list(cls, stored: Sequence[Any]) -> "Cut":
        """Rebuild one that has been through JSON, or the channel to a worker."""
        pieces, crossing, notes = stored
        return cls([Piece(*piece) for piece in pieces], crossing, notes)


class Limits(NamedTuple):
    """What the analysis of one model found for one provider, as plain data that can be stored."""

    refusal: str | None = None
    cut: Cut | None = None
    program: Sequence[Sequence[Any]] = ()
    checks: Sequence[tuple[int, str, str]] = ()
    """The step that must give 1; and if it does not, the weakness and what the inputs do to it."""
    types: Mapping[str, str] = {}
    """Each input's element type."""
    defaults: Sequence[str] = ()
    """The initializers that a call may replace. The analysis took them as they are."""

    @classmethod
    def from_list(cls, stored: Sequence[Any]) -> "Limits":
        """Rebuild one that has been through JSON."""
        refusal, cut, *rest = stored
        return cls(refusal, cut and Cut.from_list(cut), *rest)


class InputGuard:
    """Tests each call's inputs against a model's limits.

    Evaluating the checks takes tens of microseconds, so it remembers a box of safe feeds. The
    checks are interval arithmetic: what they say of a box holds for each feed inside it.

    Any thread may call `check`, with no lock: a box is never changed, only replaced by a safe one.
    """

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        measured = terms.measures(limits.program)
        shaped = {name for what, name in measured if isinstance(what, int)}
        self._shaped = sorted(limits.types if ("longest", "") in measured else shaped)
        self._names = sorted({name for _, name in measured if name}.union(self._shaped))
        self._defaults = frozenset(limits.defaults)
        self._boxes: dict[tuple[Any, ...], Box] = {}
        self._recent: Box | None = None

    def check(self, feed: Mapping[str, Any]) -> str | None:
        """Say why the call must go to the CPU provider, or return None if it is safe."""
        try:
            if self._defaults and (replaced := self._defaults.intersection(feed)):
                return f"the call replaces the initializer {min(replaced)!r}"
            if self._recent is not None and extents.within(feed, self._recent):
                return None
            return self._judge(feed)
        except Exception as error:  # Such as for a wrong rank, which the CPU provider will name.
            return unmeasurable(error)

    def _judge(self, feed: Mapping[str, Any]) -> str | None:
        arrays = {name: extents.array(feed[name], self._limits.types[name]) for name in self._names}
        shapes = {name: arrays[name].shape for name in self._shaped}

        def shaped(box: Iterable[Extent]) -> Box:
            return tuple(extent._replace(shape=shapes.get(extent.name)) for extent in box)

        key = tuple(shapes.values())
        box = self._boxes.get(key)
        if box is None and self._recent and not self._failure(self._recent, arrays):
            box = shaped(self._recent)
        if box is None or not extents.within(arrays, box):
            actual = shaped(extents.of(*pair) for pair in arrays.items())
            if reason := self._failure(actual, arrays):
                return reason
            box = self._widened(actual, box or actual, arrays)
        if len(self._boxes) >= _MOST_SHAPES:
            self._boxes.clear()
        self._boxes[key] = self._recent = box
        return None

    def _widened(self, actual: Box, before: Box, arrays: Mapping[str, Array]) -> Box:
        """Return a safe box round a safe feed, as wide as a few tries can make it."""
        box = tuple(map(Extent.hull, actual, before))
        box = actual if box != actual and self._failure(box, arrays) else box
        grown = [at for at, extent in enumerate(box) if before is actual or extent != before[at]]
        # Each try evaluates every check, so the inputs of a model with many are widened by type.
        groups = collections.defaultdict(set)
        for place in grown:
            name = box[place].name
            groups[self._limits.types[name] if len(grown) > _MOST_WIDENED_APART else name].add(
                place
            )
        for group in groups.values():
            for widen in (_to_anything, _to_any_finite, _to_double):
                wider = tuple(widen(each) if at in group else each for at, each in enumerate(box))
                if not self._failure(wider, arrays):
                    box = wider
                    break
        return box

    def _failure(self, box: Box, arrays: Mapping[str, Array]) -> str | None:
        by_name = {extent.name: extent for extent in box}

        def measure(what: str | int, name: str) -> float:
            if what == "longest":
                return float(max([4096, *(array.size for array in arrays.values())]))
            return float(
                arrays[name].shape[what] if isinstance(what, int) else getattr(by_name[name], what)
            )

        results = terms.evaluate(self._limits.program, measure)
        for place, weakness, effect in self._limits.checks:
            if not results[place]:
                names = terms.sources(self._limits.program, results, place)
                listed = " or ".join(map(repr, names[:_MOST_NAMED]))
                return f"{weakness}, and {f'the input {listed}' if listed else 'an input'} {effect}"
        return None


def unmeasurable(error: Exception) -> str:
    """Return the reason for diverting a call whose inputs a guard failed to measure."""
    return f"the inputs could not be tested for its known faults ({type(error).__name__}: {error})"


def _to_anything(extent: Extent) -> Extent:
    return extent._replace(low=-math.inf, high=math.inf, nan=True, masked_row=True)


def _to_any_finite(extent: Extent) -> Extent:
    most = sys.float_info.max
    return extent._replace(low=min(extent.low, -most), high=max(extent.high, most))


def _to_double(extent: Extent) -> Extent:
    low, high = extent.low, extent.high
    return extent._replace(low=min(low * 2, low / 2), high=max(high * 2, high / 2))
