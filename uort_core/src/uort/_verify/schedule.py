"""When a provider that has passed its first check is checked again."""

import math
from collections.abc import Sequence

from uort._backends import tensors
from uort._backends.backend import Feed
from uort._backends.description import Signature
from uort._cache.verdicts import MOST_KINDS, Evidence

Kind = tuple[tuple[int, ...], ...]
"""The shapes of the inputs that can vary."""

_WARM_AFTER = 3.0
"""Every new shape is checked until no more can be stored, or their checks have taken this long."""
_SHARE = 0.02
_GRACE = 0.02
"""After that, checks may take this share of the session's running time, plus these seconds."""
_MOST_SEEN = 4096


class Schedule:
    """`due` runs on every call, so it does little. The caller adds each call's time to `busy`."""

    def __init__(self, signature: Signature, known: Evidence, *, warm: bool) -> None:
        self._names = [
            argument.name
            for argument in signature.inputs
            if not (argument.shape and all(isinstance(n, int) and n >= 0 for n in argument.shape))
        ]
        self._seen: set[Kind] = set()
        self._recent: tuple[tuple[str, object], ...] = tuple((name, None) for name in self._names)
        self._scales: set[int] = set()
        self._warm, self._spent, self._cost = warm, 0.0, 0.0
        self._next_call = 2
        self.calls, self.busy = 0, 0.0
        self.learn(known)

    @property
    def warming_up(self) -> bool:
        """Whether the next new shape would be checked whatever that costs."""
        return bool(self._names) and not self._warm

    def kind(self, feed: Feed) -> Kind:
        """What tells this input from others."""
        return tensors.shapes(feed, self._names)

    def due(self, feed: Feed) -> bool:
        """Count a call, and say whether to check it."""
        self.calls += 1
        if self.calls >= self._next_call and self.busy >= self._affordable_at:
            return True
        try:  # The usual case, of arrays in the shapes of the call before.
            for name, shape in self._recent:
                if name not in feed or feed[name].shape != shape:
                    break
            else:
                return False
        except (AttributeError, TypeError):
            pass
        if (kind := self.kind(feed)) in self._seen:
            self._recent = tuple(zip(self._names, kind, strict=True))
            return False
        far = self._scales.isdisjoint(range(_scale(kind) - 1, _scale(kind) + 2))
        return far or not self._warm or self.busy >= self._affordable_at

    def is_routine(self, kind: Kind) -> bool:
        """Whether a check of this kind of input is only due because some calls have passed."""
        return kind in self._seen or self._warm

    def charge(self, seconds: float, *, routine: bool) -> None:
        """A check has been made. Those of the warm-up do not count against the budget."""
        self._spent += seconds if routine else 0
        self._cost = max(self._cost, seconds)
        self._next_call = max(self._next_call, 2 * self.calls)
        self._affordable_at = (self._spent + self._cost - _GRACE) / _SHARE

    def hasten(self) -> None:
        """Make the next call due, whatever the budget."""
        self._next_call, self._affordable_at = 0, 0.0

    def add(self, shapes: Sequence[Sequence[int]]) -> None:
        """This kind of input needs no check of its own any more."""
        kind = tuple(map(tuple, shapes))
        self._scales.add(_scale(kind))
        if len(self._seen) < _MOST_SEEN:
            self._seen.add(kind)
        self._warm |= len(self._seen) >= MOST_KINDS

    def learn(self, known: Evidence) -> None:
        """Take in what is on record."""
        for shapes in known.shapes:
            self.add(shapes)
        self._warm |= known.check_seconds > _WARM_AFTER
        self._cost = max(self._cost, known.longest_check)
        self._affordable_at = (self._spent + self._cost - _GRACE) / _SHARE


def _scale(kind: Kind) -> int:
    """Sizes within a factor of two to four have neighbouring scales. Empty is far from all."""
    sizes = [math.prod(shape) for shape in kind]
    return sum(sizes).bit_length() if all(sizes) else -10
