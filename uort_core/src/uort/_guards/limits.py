"""The limits on a model's inputs, and holding each call against them."""

import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from uort._guards import extents
from uort._guards.extents import Array, Extent
from uort._model import terms

_MOST_SHAPES = 1024

Box = tuple[Extent, ...]
"""An extent for each input, such that every feed within them is safe."""


class Limits(NamedTuple):
    """What the analysis found, as plain data."""

    refusal: str | None = None
    program: Sequence[Sequence[Any]] = ()
    checks: Sequence[tuple[int, list[str], str]] = ()
    """The step that must give 1, the inputs that it measures, and what to say if it does not."""
    types: Mapping[str, str] = {}
    """Each input's element type."""
    defaults: Sequence[str] = ()
    """The initializers that a call may replace. The analysis took them as they are."""


class InputGuard:
    """Evaluating the checks takes tens of microseconds, so it remembers a box of safe feeds.

    The checks are interval arithmetic: what they say of a box holds for each feed inside it.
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
        """Why the call must go to the CPU provider, or None."""
        try:
            if self._defaults and (replaced := self._defaults.intersection(feed)):
                return f"the call replaces the initializer {min(replaced)!r}"
            if self._recent is not None and extents.within(feed, self._recent):
                return None
        except Exception:  # Something other than arrays.
            pass
        try:
            return self._judge(feed)
        except Exception:  # Such as a wrong rank, which the runtime will name.
            return None

    def _judge(self, feed: Mapping[str, Any]) -> str | None:
        read = (
            (name, extents.array(feed.get(name), self._limits.types[name])) for name in self._names
        )
        arrays = {name: array for name, array in read if array is not None}
        shapes = {name: arrays[name].shape for name in self._shaped if name in arrays}

        def shaped(box: Iterable[Extent]) -> Box:
            return tuple(extent._replace(shape=shapes.get(extent.name)) for extent in box)

        # A box that was proved without some input must serve only calls that lack it too.
        key, complete = (*arrays, *shapes.values()), len(arrays) == len(self._names)
        box = self._boxes.get(key)
        if box is None and complete and self._recent and not self._failure(self._recent, arrays):
            box = shaped(self._recent)
        if box is None or not extents.within(arrays, box):
            actual = shaped(extents.of(*pair) for pair in arrays.items())
            if reason := self._failure(actual, arrays):
                return reason
            box = self._widened(actual, box or actual, arrays)
        if len(self._boxes) >= _MOST_SHAPES:
            self._boxes.clear()
        self._boxes[key] = box
        if complete:
            self._recent = box
        return None

    def _widened(self, actual: Box, before: Box, arrays: Mapping[str, Array]) -> Box:
        """A safe box round a safe feed, as wide as a few tries can make it."""
        box = tuple(map(Extent.hull, actual, before))
        box = actual if box != actual and self._failure(box, arrays) else box
        for place, extent in enumerate(box):
            if before is actual or extent != before[place]:
                tries = ((*box[:place], wider, *box[place + 1 :]) for wider in _wider(extent))
                box = next((each for each in tries if not self._failure(each, arrays)), box)
        return box

    def _failure(self, box: Box, arrays: Mapping[str, Array]) -> str | None:
        by_name = {extent.name: extent for extent in box}

        def measure(what: str | int, name: str) -> float:
            if what == "longest":
                return float(max([4096, *(array.size for array in arrays.values())]))
            if name not in arrays:
                return 1.0
            return float(
                arrays[name].shape[what] if isinstance(what, int) else getattr(by_name[name], what)
            )

        results = terms.evaluate(self._limits.program, measure)
        for place, names, reason in self._limits.checks:
            if not results[place] and all(name in arrays for name in names):
                return reason
        return None


def _wider(extent: Extent) -> Iterator[Extent]:
    low, high, most = extent.low, extent.high, sys.float_info.max
    yield extent._replace(low=-math.inf, high=math.inf, nan=True, masked_row=True)
    yield extent._replace(low=min(low, -most), high=max(high, most))
    yield extent._replace(low=min(low * 2, low / 2), high=max(high * 2, high / 2))
