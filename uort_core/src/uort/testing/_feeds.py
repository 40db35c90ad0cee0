"""Makes the inputs that the sweep gives one model: a harmless one, and then many odd ones."""

import functools
import random
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from uort.testing._specimens import Feed, Specimen

Case = tuple[str, Feed]
"""An input, with its description."""

_POWERS = (7, 8, 15, 16, 24, 31, 32, 53, 63, 64)
_SMALL = (0, 1, 2, 3, 4, 7, 99, -1, -2, -3, -5, -99)
_WHOLE = sorted(
    {*_SMALL, 4097, 46341, 20261225, 1766672861, 2**40, -(2**40)}
    | {sign * 2**power + step for power in _POWERS for sign in (1, -1) for step in (-1, 1)}
    | {-(2**7), -(2**15), -(2**31), -(2**63), 2**24, 2**31, 2**32}
)
_REAL = (
    *(np.nan, np.inf, -np.inf, 0, 1, -1, 0.5, -2.5, 2.5, 20, 100, -100, 300, 6e4, 2**24),
    *(3e9, -3e9, 1e20, -3e38, 1e-6, 1e-20, 1e-40),
)
_SPREADS = (1, 9, 127, 255, 4000, 2**24)
_SIZES = ((1, 1), (4, 4), (5, 7), (6, 6), (8, 9), (13, 13), (3, 67), (0, 3), (2, 0))
_VECTOR_LENGTH = 35
"""A row this long goes through a provider's vector code, and ends in a part that does not."""
_LONG = 70_001
_MOST_VARIED = 4


def cases(specimen: Specimen, seed: int) -> Iterator[Case]:
    """Yield the inputs for one model, to give in order to one session. The first is harmless."""
    maker = _Maker(specimen, random.Random(f"{seed} {specimen.name}"))
    yield "harmless values", specimen.feed
    yield from maker.single_values()
    yield from maker.whole_tensors()
    yield from maker.sizes()
    yield from maker.mismatches()
    yield "harmless values again", specimen.feed


class _Maker:
    def __init__(self, specimen: Specimen, rng: random.Random) -> None:
        self._specimen, self._rng = specimen, rng
        self._numbers = np.random.default_rng(rng.getrandbits(32))
        dims = (dim for dims in specimen.dims.values() for dim in dims if isinstance(dim, str))
        self._open = list(dict.fromkeys(dims))
        self._filled = [name for name, array in specimen.feed.items() if array.size]
        data = [name for name in self._filled if name not in specimen.sizing]
        types = [specimen.feed[name].dtype for name in data]
        self._data = [name for name in data if specimen.feed[name].dtype == types[0]]

    def single_values(self) -> Iterator[Case]:
        """Yield inputs with one odd element among ordinary ones."""
        specimen = self._specimen
        loops = any(node.op == "Loop" for node in specimen.nodes)
        for name in self._filled:
            array = specimen.feed[name]
            for value in _edges(array.dtype, small=name in specimen.sizing):
                if loops and name in specimen.sizing and value < 0:
                    continue  # A provider may take it for "no end", and fill the memory.
                long = self._open and name in self._data and self._rng.random() < 1 / 3
                feed = self._resized({self._open[-1]: _VECTOR_LENGTH} if long else {})
                feed[name].flat[self._rng.randrange(feed[name].size)] = value
                yield f"{value} in {name}", feed
            if name in specimen.sizing and array.size > 1 and array.dtype.kind == "i":
                for _ in range(6):  # Such as the lengths of a padded batch.
                    shorter = self._numbers.integers(np.minimum(array, 1), np.maximum(array, 1) + 1)
                    feed = specimen.feed | {name: shorter.astype(array.dtype)}
                    yield f"{shorter.tolist()} for {name}", feed

    def whole_tensors(self) -> Iterator[Case]:
        """Yield inputs that are odd throughout: equal values, ties, halves and spreads."""
        if not self._data:
            return
        kind, numbers = self._specimen.feed[self._data[0]].dtype, self._numbers
        for value in _edges(kind):
            feed = self._resized({})
            for place, name in enumerate(self._data):
                feed[name][...] = value
                if kind.kind in "iu":  # Neighbours, which rounding makes equal.
                    feed[name].flat[place::2] = value - 1 if value > 0 else value + 1
            yield f"{value} throughout", feed
        for _ in range(3):
            yield "ties", self._filled_with(lambda shape: numbers.integers(0, 3, shape))
        if kind.kind == "f":
            yield "halves", self._filled_with(lambda shape: numbers.integers(-7, 8, shape) / 2)
            yield "tiny values", self._filled_with(lambda shape: numbers.normal(0, 1e-4, shape))
            yield "an offset", self._filled_with(lambda shape: numbers.normal(30, 1, shape))
            for name in self._data[:_MOST_VARIED]:
                feed = self._resized({})
                feed[name][(0,) * (feed[name].ndim - 1)] = -np.inf
                yield f"a row of -inf in {name}", feed
        for most in (most for most in _SPREADS if _holds(kind, most)):
            for least in (least for least in (most // 9, -most) if _holds(kind, least)):
                feed = self._filled_with(functools.partial(numbers.uniform, least, most))
                for name in self._data if kind.kind != "f" else ():
                    feed[name][feed[name] == 0] = 1  # Or no division would ever be tried.
                yield f"values from {least} to {most}", feed

    def sizes(self) -> Iterator[Case]:
        """Yield inputs of other sizes along the open dimensions: odd, empty and very long."""
        if not self._open:
            return
        for pair in _SIZES:
            sizes = dict(zip(reversed(self._open), reversed(pair), strict=False))
            yield f"the size {pair}", self._resized(sizes)
        for dim in self._open[:-2]:
            for size in (0, 1, 5):
                yield f"{size} along {dim}", self._resized({dim: size})
        is_sum = any(node.op.startswith(("Reduce", "Cum", "Size")) for node in self._specimen.nodes)
        if is_sum and self._data and self._specimen.feed[self._data[0]].ndim == len(self._open):
            feed = self._resized(dict.fromkeys(self._open, 1) | {self._open[-1]: _LONG})
            for value in (v for v in (65535, 255, 1) if _holds(feed[self._data[0]].dtype, v)):
                filled = {name: np.full_like(feed[name], value) for name in self._data}
                yield f"{value} in a long row", feed | filled

    def mismatches(self) -> Iterator[Case]:
        """Yield inputs of which one is at odds with the others along one axis."""
        harmless, dims = self._specimen.feed, self._specimen.dims
        shaped = [name for name in self._filled if dims.get(name)]
        for name in shaped[:_MOST_VARIED] if len(shaped) > 1 else ():
            shape = harmless[name].shape
            for axis in (axis for axis, dim in enumerate(dims[name]) if isinstance(dim, str)):
                for size in sorted({1, shape[axis] + 1} - {shape[axis]}):
                    odd = np.resize(harmless[name], (*shape[:axis], size, *shape[axis + 1 :]))
                    yield f"{size} along axis {axis} of {name} alone", harmless | {name: odd}

    def _resized(self, sizes: dict[str, int]) -> Feed:
        """Return a copy of the harmless input, with these sizes for its open dimensions."""
        feed = {}
        for name, array in self._specimen.feed.items():
            dims = zip(self._specimen.dims.get(name, array.shape), array.shape, strict=True)
            shape = tuple(sizes.get(str(dim), size) for dim, size in dims)
            if shape == array.shape or not array.size:
                feed[name] = array.copy()
            else:
                feed[name] = self._numbers.choice(array.ravel(), shape)
        return feed

    def _filled_with(self, draw: Callable[[tuple[int, ...]], Any]) -> Feed:
        long = self._open and self._rng.random() < 1 / 2
        feed = self._resized({self._open[-1]: _VECTOR_LENGTH} if long else {})
        return feed | {n: np.array(draw(feed[n].shape)).astype(feed[n].dtype) for n in self._data}


def _edges(kind: np.dtype[Any], *, small: bool = False) -> list[Any]:
    if kind == np.bool_:
        return [False, True]
    if small:
        return [0, -1, 0.5, 1, 2.5, 7] if kind.kind == "f" else list(_SMALL)
    if kind == np.float64:
        return [1 + 2**-40, 1e300, 2.0**53 - 1]
    return [value for value in (_REAL if kind.kind == "f" else _WHOLE) if _holds(kind, value)]


def _holds(kind: np.dtype[Any], value: float) -> bool:
    if kind.kind == "f":
        return not float(np.finfo(kind).max) < abs(value) < np.inf
    return kind != np.bool_ and np.iinfo(kind).min <= value <= np.iinfo(kind).max
