"""The user's inputs, and the part that each plays in tuning."""

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np

from uort._backends.backend import Feed
from uort._cache import digests
from uort._packs.contract import Shapes
from uort._verify import evidence

MOST_SAMPLES = 1024

_FEW = 2
_MOST_SHAPES = 4
_MOST_TO_CALIBRATE = 32


class Samples:
    """Each distinct feed once, since a copy of a calibration sample would be no unseen input."""

    def __init__(self, feeds: Sequence[Feed]) -> None:
        self.feeds = list({identity(feed): feed for feed in feeds}.values())
        self.real = [feed for feed in self.feeds if not evidence.why_uninformative(feed)]
        groups: dict[str, list[Feed]] = collections.defaultdict(list)
        for feed in self.feeds:
            groups[repr(_shapes(feed))].append(feed)
        alike = sorted(groups.values(), key=len, reverse=True)
        common = alike[:_MOST_SHAPES]
        others = [feed for group in alike[_MOST_SHAPES:] for feed in group]
        timed = [*common, *[others] * bool(others)]
        self.timed = [(group[len(group) // 2], len(group) / len(self.feeds)) for group in timed]
        """A feed for each common shape and one for the rest, with the share that it stands for."""
        shapes = [_shapes(group[0]) for group in common]
        usable = all(map(_shapes, self.feeds))
        self.shapes = tuple(one for one in shapes if usable and one.keys() == shapes[0].keys())
        """The commonest shapes; none if some input is no tensor."""
        self.recur = 2 * len(others) <= len(self.feeds)
        """Whether those are the shapes of most samples, so that fixing them can pay."""

    @property
    def calibration(self) -> list[Feed]:
        """Half of the real ones at most, so that a form is always judged on others too."""
        return self.real[1::2][:_MOST_TO_CALIBRATE]

    @property
    def few(self) -> list[Feed]:
        """Enough for a first check of a set-up that should be exact."""
        chosen = [*self.feeds[:_FEW], *(feed for feed, _ in self.timed)]
        return list({id(feed): feed for feed in chosen}.values())

    def thinned(self, count: int) -> "Samples":
        """That many, evenly spread."""
        return Samples([self.feeds[at * len(self.feeds) // count] for at in range(count)])


def _shapes(feed: Feed) -> Shapes:
    tensors = all(isinstance(value, np.ndarray) for value in feed.values())
    return {name: feed[name].shape for name in sorted(feed)} if tensors else {}


def identity(feed: Feed) -> str:
    """Equal for feeds with the same content."""
    return digests.of_value(type(feed), {name: _content(value) for name, value in feed.items()})


def _content(value: Any) -> object:
    if not isinstance(value, np.ndarray):
        return id(value)
    return value.shape, value.tolist() if value.dtype.hasobject else digests.of_bytes(
        value.tobytes()
    )
