"""Decides when a provider that has passed its first check is checked again.

A call is checked if it has one of the model's first few shapes, is far larger or smaller than any
before, or asks for an output that was never compared. Other new shapes are checked as far as a
budget allows, and so is a call each time that the number of calls has doubled.

Every calling thread asks `due`, without a lock. Only the thread that has claimed a check
calls the rest.
"""

import math
from collections.abc import Collection, Sequence

from uort._backends import tensors
from uort._backends.backend import Feed
from uort._backends.description import Signature
from uort._cache.verdicts import Evidence

Kind = tuple[tuple[int, ...], ...]
"""The shapes of the inputs that can vary."""

_FIRST_SHAPES, _FIRST_SECONDS = 4, 1.0
"""A model's first shapes are checked whatever it costs, until their checks have taken this long."""
_SHARE = 0.02
_GRACE = 0.02
"""After that, checks may take this share of the session's running time, plus these seconds."""
_MOST_SEEN = 4096


class Tally:
    """A session's calls and the time that they have taken. Its calling threads add to both."""

    calls = 0
    seconds = 0.0


class Schedule:
    """Decides which of one provider's calls are checked."""

    def __init__(self, signature: Signature, known: Evidence, tally: Tally, *, warm: bool) -> None:
        self._tally = tally
        self._names = [
            argument.name
            for argument in signature.inputs
            if not (argument.shape and all(isinstance(n, int) and n >= 0 for n in argument.shape))
        ]
        self._seen: set[Kind] = set()
        self._seen_shapes: set[tuple[str, tuple[int, ...]]] = set()
        self._recent: tuple[tuple[str, object], ...] = tuple((name, None) for name in self._names)
        self._scales: set[int] = set()
        self._warm, self._spent, self._cost = warm, 0.0, 0.0
        self._next_call = 2
        every_output = [output.name for output in signature.outputs]
        self.uncompared = frozenset(known.uncompared if known.check else every_output)
        """The outputs that no checked call has asked for."""
        self.learn(known)

    @property
    def warming_up(self) -> bool:
        """Whether the next new shape would be checked whatever that costs."""
        return bool(self._names) and not self._warm

    def kind(self, feed: Feed) -> Kind:
        """Return what tells this input from others."""
        return tensors.shapes(feed, self._names)

    def due(self, feed: Feed, output_names: Collection[str] | None) -> bool:
        """Say whether to check the call that was counted last. This runs on every call."""
        tally = self._tally
        if tally.seconds >= self._affordable_at and tally.calls >= self._next_call:
            return True
        if self.uncompared and not (output_names and self.uncompared.isdisjoint(output_names)):
            return True
        try:  # The usual case, of arrays in the shapes of the call before.
            for name, shape in self._recent:
                if name not in feed or feed[name].shape != shape:
                    break
            else:
                return False
        except AttributeError:
            pass
        if (kind := self.kind(feed)) in self._seen:
            self._recent = tuple(zip(self._names, kind, strict=True))
            return False
        far = self._scales.isdisjoint(range(_scale(kind) - 1, _scale(kind) + 2))
        return far or not self._warm or tally.seconds >= self._affordable_at

    def may_be_due(self, name: str, shape: tuple[int, ...]) -> bool:
        """Say whether the next call could be checked, knowing only the shape of one input."""
        tally = self._tally
        counted = tally.calls + 1 >= self._next_call and tally.seconds >= self._affordable_at
        return counted or (name in self._names and (name, shape) not in self._seen_shapes)

    def is_routine(self, kind: Kind) -> bool:
        """Say whether a check of this kind of input counts against the budget."""
        return kind in self._seen or self._warm

    def charge(self, seconds: float, *, routine: bool) -> None:
        """Record what a check cost, and put off the next routine one."""
        if routine:
            self._spent += seconds
        self._cost = max(self._cost, seconds)
        self._next_call = max(self._next_call, 2 * self._tally.calls)
        self._affordable_at = (self._spent + self._cost - _GRACE) / _SHARE

    def add(self, shapes: Sequence[Sequence[int]], outputs: Collection[str] = ()) -> None:
        """Record that this kind of input, and these outputs, need no more checks of their own."""
        kind = tuple(map(tuple, shapes))
        self._scales.add(_scale(kind))
        if len(self._seen) < _MOST_SEEN:
            self._seen.add(kind)
            self._seen_shapes.update(zip(self._names, kind, strict=False))
        self._warm |= len(self._seen) >= _FIRST_SHAPES
        self.uncompared = self.uncompared.difference(outputs)

    def learn(self, known: Evidence) -> None:
        """Take in what this and other processes have put on record."""
        for shapes in known.shapes:
            self.add(shapes)
        self._warm |= known.check_seconds > _FIRST_SECONDS
        self._cost = max(self._cost, known.longest_check)
        self._affordable_at = (self._spent + self._cost - _GRACE) / _SHARE


def _scale(kind: Kind) -> int:
    """Return a size class. Sizes within a factor of two to four are neighbours; empty is far."""
    sizes = [math.prod(shape) for shape in kind]
    return sum(sizes).bit_length() if all(sizes) else -10
