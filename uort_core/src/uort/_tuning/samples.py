"""The user's inputs, and the part that each plays in tuning."""

import collections
import copy
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from uort._backends import tensors
from uort._backends.backend import Feed
from uort._cache import digests
from uort._packs.contract import Shapes
from uort._verify import evidence

MOST_SAMPLES = 1024

_FEW = 2
_MOST_SHAPES = 4
_MOST_KINDS = 3
_MOST_TO_CALIBRATE = 32


class _Weighted(NamedTuple):
    feed: Feed
    calls: float


class Samples:
    """Holds each distinct feed once, since a copy of a calibration sample would be no unseen input.

    Args:
        calls: For feeds that were recorded from a program, how many of its calls each stands for.
    """

    def __init__(self, feeds: Sequence[Feed], calls: Sequence[float] = ()) -> None:
        names = [identity(feed) for feed in feeds]
        distinct = dict(zip(names, feeds, strict=True))
        self.feeds = list(distinct.values())
        weighted = [_Weighted(feed, 1) for feed in self.feeds]
        if calls:
            weighted = [_Weighted(distinct[name], n) for name, n in zip(names, calls, strict=True)]
        alike = _grouped(weighted, repr)
        common = alike[:_MOST_SHAPES]
        if calls and len(alike) > 1:  # A shape that a program used just once will not come again.
            common = [group for group in common if len(group) > 1]
        others = [one for group in alike if not any(group is it for it in common) for one in group]
        kinds = _grouped(others, lambda shapes: kind_of(shapes.values()))
        while len(kinds) > _MOST_KINDS:
            rarest = kinds.pop()
            kinds[-1] += rarest
        self.timed = [(_median(g), _calls(g) / _calls(weighted)) for g in (*common, *kinds)]
        """A feed for each common shape and for each kind of the rest, with its share of calls."""
        self.recur = 2 * _calls(others) <= _calls(weighted)
        """Whether most calls have one of the common shapes, so that fixing those can pay."""
        shapes = [_shapes(g[0].feed) for g in (common if self.recur else alike[:_MOST_SHAPES])]
        usable = all(map(_shapes, self.feeds))
        self.shapes = tuple(one for one in shapes if usable and one.keys() == shapes[0].keys())
        """The commonest shapes; none if some input is no tensor."""
        self.real = [feed for feed in self.feeds if not evidence.why_uninformative(feed)]

    @property
    def calibration(self) -> list[Feed]:
        """The feeds to calibrate on: half of the real ones at most, so that others judge too."""
        return self.real[1::2][:_MOST_TO_CALIBRATE]

    @property
    def few(self) -> list[Feed]:
        """Enough feeds for a first check of a set-up that should be exact."""
        chosen = [*self.feeds[:_FEW], *(feed for feed, _ in self.timed)]
        return list({id(feed): feed for feed in chosen}.values())

    def thinned(self, count: int) -> "Samples":
        """Return that many of them, evenly spread. Those that are timed take the first places."""
        spread = (self.feeds[at * len(self.feeds) // count] for at in range(count))
        wanted = dict.fromkeys(map(id, (*(feed for feed, _ in self.timed), *spread)))
        kept, fewer = list(wanted)[:count], copy.copy(self)
        fewer.feeds = [feed for feed in self.feeds if id(feed) in kept]
        fewer.real = [feed for feed in self.real if id(feed) in kept]
        return fewer


def kind_of(shapes: Iterable[Sequence[int]]) -> Hashable:
    """Return which axes are empty and which have length one.

    That tells a decoder's first step, with many tokens and an empty cache, from its later ones.
    """
    return tuple(tuple(min(length, 2) for length in shape) for shape in shapes)


def _grouped(
    samples: Iterable[_Weighted], key: Callable[[Shapes], Hashable]
) -> list[list[_Weighted]]:
    """Group samples by something about their shapes. The group with the most calls is first."""
    groups: dict[Hashable, list[_Weighted]] = collections.defaultdict(list)
    for sample in samples:
        groups[key(_shapes(sample.feed))].append(sample)
    return sorted(groups.values(), key=_calls, reverse=True)


def _calls(group: Iterable[_Weighted]) -> float:
    return sum(sample.calls for sample in group)


def _median(group: list[_Weighted]) -> Feed:
    feeds = sorted((sample.feed for sample in group), key=tensors.elements)
    return feeds[len(feeds) // 2]


def _shapes(feed: Feed) -> Shapes:
    tensors = all(isinstance(value, np.ndarray) for value in feed.values())
    return {name: feed[name].shape for name in sorted(feed)} if tensors else {}


def identity(feed: Feed) -> str:
    """Return a digest that is equal for feeds with the same content."""
    return digests.of_value(type(feed), {name: _content(value) for name, value in feed.items()})


def _content(value: Any) -> object:
    if not isinstance(value, np.ndarray):
        return id(value)
    if value.dtype.hasobject:
        return value.shape, value.tolist()
    return value.shape, digests.of_bytes(value.tobytes())
