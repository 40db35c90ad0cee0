"""Compares a provider's outputs with the CPU provider's, allowing for rounding."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnxruntime import OrtValue

from uort._backends import tensors
from uort._verify.tolerance import Tolerance

Array = np.ndarray[Any, Any]

_WIDENED = np.dtype(np.float32, metadata={"from": "bfloat16"})
SENTINEL = 1e9  # Values this large are masks, and must not set the scale of the others.
_PIECE = 2**16  # Elements compared at once, so that a large output needs no large temporaries.


class Difference(NamedTuple):
    """How one output differs."""

    output: int
    what: str
    size: float = np.inf
    """The largest absolute difference, where there is one."""
    whole_numbers: bool = False


def differences(got: Sequence[Any], want: Sequence[Any], within: Tolerance) -> list[Difference]:
    """Return the outputs that are further apart than rounding explains."""
    found = []
    for index, pair in enumerate(zip(got, want, strict=True)):
        problems = (_difference(index, a, b, within) for a, b in leaves(*pair))
        if problem := next(filter(None, problems), None):
            found.append(problem)
    return found


def largest_gap(got: Any, want: Any) -> float:
    """Return the largest absolute difference in an output; infinite if shape or type differ."""
    gaps = (
        max((float(_gaps(*pair).max()) for pair in pieces(a, b)), default=0.0)
        if a.shape == b.shape and a.dtype == b.dtype
        else np.inf
        for a, b in leaves(got, want)
    )
    return max(gaps, default=0.0)


def distance(got: Any, want: Any) -> float:
    """Return the Euclidean distance between two answers; infinite if shape or type differ."""
    total = 0.0
    for a, b in leaves(got, want):
        if a.shape != b.shape or a.dtype != b.dtype:
            return np.inf
        total = math.hypot(total, *(np.hypot.reduce(_gaps(*pair)) for pair in pieces(a, b)))
    return total


def changed(got: Any, want: Any) -> float:
    """Count the elements that differ between two answers; infinite if shape or type differ."""
    total = 0.0
    for a, b in leaves(got, want):
        if a.shape != b.shape or a.dtype != b.dtype:
            return np.inf
        total += sum(np.count_nonzero(_gaps(*pair)) for pair in pieces(a, b))
    return total


def size(output: Any) -> int:
    """Count an output's elements."""
    return sum(leaf.size for leaf, _ in leaves(output, output))


def is_empty(outputs: Sequence[Any]) -> bool:
    """Say whether the outputs hold no value at all."""
    return not size(list(outputs))


def leaves(got: Any, want: Any) -> Iterator[tuple[Array, Array]]:
    """Yield the arrays inside two answers' sequences and maps, in pairs.

    If the answers differ in length or in keys, one of the pairs shows that.
    """
    if isinstance(want, Mapping) and isinstance(got, Mapping):
        yield from leaves(np.array(sorted(got)), np.array(sorted(want)))
        yield from leaves(*(np.array([side[k] for k in sorted(side)]) for side in (got, want)))
    elif isinstance(want, list) and isinstance(got, list):
        if len(got) != len(want):
            yield np.empty(len(got), bool), np.empty(len(want), bool)
        for pair in zip(got, want, strict=False):
            yield from leaves(*pair)
    elif hasattr(want, "values") and hasattr(got, "values"):  # Sparse tensors.
        yield got.values(), want.values()
    else:
        yield _array(got), _array(want)


def _array(value: Any) -> Array:
    """Convert an output to an array. bfloat16 is widened; other types NumPy lacks are raw bytes."""
    if not isinstance(value, OrtValue):
        return np.asarray(value)
    if value.data_type() == "tensor(bfloat16)":
        bits = tensors.raw_bytes(value).view(np.uint16).astype(np.uint32) << 16
        return bits.view(_WIDENED).reshape(value.shape())
    return tensors.raw_bytes(value) if tensors.numpy_lacks(value.data_type()) else value.numpy()


def _difference(index: int, got: Array, want: Array, within: Tolerance) -> Difference | None:
    if got.dtype != want.dtype:
        return Difference(index, f"is {got.dtype} instead of {want.dtype}")
    if got.shape != want.shape:
        return Difference(index, f"has the shape {list(got.shape)} instead of {list(want.shape)}")
    floats, floor = want.dtype.kind == "f", 0.0
    if floats:
        if want.dtype == np.float16 or want.dtype.metadata:
            within = within.stored_as("bfloat16" if want.dtype.metadata else "float16")
        largest = scale(want)
        floor = max(within.shared * largest, 8 * within.step * min(1, 10 * largest + 0.1))
    worst = None
    for ours, theirs in pieces(got, want):
        with np.errstate(all="ignore"):
            if floats and (np.abs(ours - theirs) <= floor).all():  # The usual case, quickly.
                continue
        gaps = _gaps(ours, theirs)
        own = within.own * np.abs(np.nan_to_num(theirs, posinf=0, neginf=0)) if floats else 0
        gaps = np.where(gaps > own + floor, gaps, 0)
        if (gap := float(gaps[at := gaps.argmax()])) > (worst.size if worst else 0):
            what = f"has {_shown(ours[at])} where the CPU provider has {_shown(theirs[at])}"
            worst = Difference(index, what, gap, not floats)
    return worst


def pieces(*arrays: Array) -> Iterator[list[Array]]:
    """Yield the arrays' elements side by side, a part at a time, to save memory."""
    flat = [array.reshape(-1) for array in arrays]
    for start in range(0, flat[0].size, _PIECE):
        yield [values[start : start + _PIECE] for values in flat]


def _gaps(got: Array, want: Array) -> Array:
    """Absolute differences: 0 where both are NaN or the same infinity, infinite where one is."""
    if want.dtype.kind not in "fiu":
        return np.where(got == want, 0.0, 1.0)
    with np.errstate(all="ignore"):
        wide = np.float32 if want.dtype.itemsize < 8 and want.dtype.kind == "f" else np.float64
        gaps = np.abs(np.subtract(got, want, dtype=wide))
        gaps = np.where(np.isnan(gaps), np.inf, gaps if want.dtype.kind == "f" else gaps.clip(1))
    return np.where((got == want) | ((got != got) & (want != want)), 0, gaps)


def scale(values: Array) -> float:
    """Return the largest magnitude among the values, leaving aside the huge ones of masks."""
    if values.dtype.kind not in "fiu":
        return 1.0
    ordinary = finite = 0.0
    for (piece,) in pieces(values):
        sizes = np.abs(piece.astype(np.promote_types(piece.dtype, np.float32), copy=False))
        if (largest := float(sizes.max())) < SENTINEL:
            ordinary = max(ordinary, largest)
        else:
            ordinary = float(np.max(sizes, where=sizes < SENTINEL, initial=ordinary))
            finite = float(np.max(sizes, where=np.isfinite(sizes), initial=finite))
    return ordinary or finite


def _shown(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, np.floating) else repr(np.asarray(value).item())[:60]
