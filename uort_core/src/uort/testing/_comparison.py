"""Tells a wrong answer from one that differs only by rounding, for the sweep."""

from collections.abc import Callable
from typing import Any

import numpy as np

from uort._model.analysis import operators
from uort._model.graph import RANDOM
from uort.testing._specimens import Feed, Specimen
from uort.testing._trials import CRASHED, RAISED

_TOLERANCE = {"float16": 2e-2, "float32": 4e-3, "float64": 1e-13}
"""Of each value, plus a quarter as much of 1. That of float32 leaves room for TF32."""
_EXACT = {
    *("ArgMax", "ArgMin", "TopK", "Hardmax", "Unique", "NonZero", "NonMaxSuppression", "MaxPool"),
    *("Round", "Floor", "Ceil", "Sign", "ThresholdedRelu", "Shrink", "Cast", "CastLike"),
    *operators.COMPARING,
}
"""These do no arithmetic that rounds, so a tie or a threshold excuses nothing."""
_STANDARD_ERRORS = 7
_ROOT_OF_LARGEST = 2.0**64


def problem(
    specimen: Specimen, feed: Feed, got: Any, want: Any, on_cpu: Callable[[list[Feed]], list[Any]]
) -> str | None:
    """Say how an answer differs from the CPU provider's, or return None if rounding explains it."""
    if got == CRASHED:
        return CRASHED
    if RAISED in (got, want) or _form(got) != _form(want):
        return None if _form(got) == _form(want) else f"{_form(got)} for {_form(want)}"
    if any(node.op in RANDOM for node in specimen.nodes):
        return next(filter(None, map(_of_distribution, got, want)), None)
    nearby = None
    for place, (ours, theirs) in enumerate(zip(got, want, strict=True)):
        share = _TOLERANCE.get(theirs.dtype.name)
        with np.errstate(all="ignore"):
            same = np.isclose(ours, theirs, share, share / 4, True) if share else ours == theirs
        if specimen.is_chain and share and _may_overflow(feed):
            # Whether an overflow ends in NaN or in infinity depends on the order of the arithmetic.
            same = same | ~(np.isfinite(ours) | np.isfinite(theirs))
        if same.all():
            continue
        if specimen.is_chain or specimen.node.op not in _EXACT:
            nearby = nearby or on_cpu([_nudged(feed, way) for way in range(4)])
            alike = [answer[place] for answer in nearby if _form(answer) == _form(want)]
            if specimen.is_chain and any(_flips_nan(theirs, answer) for answer in alike):
                continue
            leeway = max((_gap(answer, theirs, ignored=0) for answer in alike), default=0)
            if leeway and _gap(ours[~same], theirs[~same]) <= 4 * leeway:
                continue
        if _is_undefined(specimen, feed, place, theirs, on_cpu):
            continue
        return f"{ours[~same][0]} for {theirs[~same][0]}"
    return None


def _may_overflow(feed: Feed) -> bool:
    floats = (np.abs(array) for array in feed.values() if array.dtype == np.float32)
    return any(((sizes > _ROOT_OF_LARGEST) & (sizes < np.inf)).any() for sizes in floats)


def _is_undefined(
    specimen: Specimen,
    feed: Feed,
    place: int,
    theirs: Any,
    on_cpu: Callable[[list[Feed]], list[Any]],
) -> bool:
    """Say whether the CPU provider's own answer depends on the call before.

    It leaves part of a Concat unwritten, for one, if an empty operand does not fit the others.
    """
    if all(array.size for array in feed.values()):
        return False
    # Each filled input leaves its values in the memory that the next call is given.
    shapes = {
        name: [
            size or usual
            for size, usual in zip(array.shape, specimen.feed[name].shape, strict=True)
        ]
        for name, array in feed.items()
    }
    calls = []
    for value in (0, 1):
        calls += [{n: np.full(shapes[n], value, feed[n].dtype) for n in feed}, feed]
    again = on_cpu(calls)[1::2]
    return any(
        isinstance(answer, list) and not np.array_equal(answer[place], theirs, equal_nan=True)
        for answer in again
    )


def _flips_nan(before: Any, after: Any) -> bool:
    """Say whether NaNs come or go, as when rounding takes a variance below zero."""
    return bool((np.isnan(before) != np.isnan(after)).any())


def _form(answer: Any) -> str:
    if isinstance(answer, str):
        return answer
    return ", ".join(f"{array.dtype}{list(array.shape)}" for array in answer)


def _of_distribution(ours: Any, theirs: Any) -> str | None:
    """Compare random numbers in the only way possible: by their mean and their spread."""
    ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
    if theirs.size < 100:
        return None
    margin = _STANDARD_ERRORS * max(ours.std(), theirs.std()) * (2 / theirs.size) ** 0.5
    for what, measure in (("mean", np.mean), ("spread", np.std)):
        if not abs(measure(ours) - measure(theirs)) <= margin:
            return f"a {what} of {measure(ours):.3} for {measure(theirs):.3}"
    return None


def _gap(a: Any, b: Any, ignored: float = np.inf) -> float:
    """Return the largest difference. A pair with a NaN or an infinity counts as `ignored`."""
    with np.errstate(all="ignore"):
        gaps = np.abs(np.subtract(a, b, dtype=np.float64))
    return float(np.where(np.isfinite(gaps), gaps, ignored).max(initial=0))


def _nudged(feed: Feed, way: int) -> Feed:
    """Move each float one step up or down: all alike for ways 0 and 1, in turn for 2 and 3."""
    moved = dict(feed)
    for name, array in feed.items():
        if array.dtype.kind == "f":
            down = (np.arange(array.size).reshape(array.shape) * (way // 2) + way) % 2
            step = np.finfo(array.dtype).eps * (1 - 2 * down)
            moved[name] = np.array(array * (1 + step), array.dtype)
    return moved
