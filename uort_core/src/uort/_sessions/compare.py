"""Whether a provider's outputs are the CPU provider's, to within rounding."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnxruntime import OrtValue

from uort._packs.contract import Precision
from uort._sessions import tensors

Array = NDArray[Any]

# For each precision: its rounding step, and the relative error that a whole model may gather.
_STEP = {"float32": 2.0**-23, "tf32": 2.0**-10, "float16": 2.0**-10, "bfloat16": 2.0**-7}
_REDUCED = {"tf32": 0.02, "float16": 0.03, "bfloat16": 0.15}
_WIDENED = np.dtype(np.float32, metadata={"from": "bfloat16"})
_SENTINEL = 1e9  # Values this large are masks, and must not set the scale of the others.


@dataclass(frozen=True)
class Tolerance:
    """An element may be off by `own` of itself, plus `shared` of its output's largest value."""

    own: float
    shared: float
    step: float

    @classmethod
    def of(cls, precision: Precision, nodes: int, allowed: float | None = None) -> "Tolerance":
        """For a model of that many nodes (0 if unknown), or for the error that a user allowed."""
        gathered = _REDUCED.get(precision) or min(max(1e-5 * (nodes or 200), 2e-5), 5e-3)
        shared = gathered if allowed is None else allowed
        return cls(max(1e-3, gathered) if allowed is None else 0, shared, _STEP[precision])


@dataclass(frozen=True)
class Difference:
    """How one output differs."""

    output: int
    what: str
    size: float = np.inf
    """The largest absolute difference, where there is one."""
    whole_numbers: bool = False


def differences(got: Sequence[Any], want: Sequence[Any], within: Tolerance) -> list[Difference]:
    """The outputs that are further apart than rounding explains."""
    found = []
    for index, pair in enumerate(zip(got, want, strict=True)):
        problems = (_difference(index, a, b, within) for a, b in _leaves(*pair))
        if problem := next(filter(None, problems), None):
            found.append(problem)
    return found


def largest_gap(got: Any, want: Any) -> float:
    """The largest absolute difference within one output; infinite if its form differs."""
    gaps = (
        float(_gaps(a, b).max(initial=0)) if _comparable(a, b) else np.inf
        for a, b in _leaves(got, want)
    )
    return max(gaps, default=0.0)


def relative_error(got: Sequence[Any], want: Sequence[Any]) -> float:
    """The largest difference in any output, as a share of that output's largest value."""
    errors = [0.0]
    for a, b in _leaves(list(got), list(want)):
        gap = largest_gap(a, b)
        errors.append(gap / (_scale(b) or 1) if gap and np.isfinite(gap) else gap)
    return max(errors)


def is_empty(outputs: Sequence[Any]) -> bool:
    """Whether the outputs hold no value at all."""
    return not any(leaf.size for leaf, _ in _leaves(list(outputs), list(outputs)))


def _leaves(got: Any, want: Any) -> Iterator[tuple[Array, Array]]:
    """The arrays within sequences and maps, side by side. A difference in form is a leaf too."""
    if isinstance(want, Mapping) and isinstance(got, Mapping):
        yield from _leaves(np.array(sorted(got)), np.array(sorted(want)))
        yield from _leaves(*(np.array([side[k] for k in sorted(side)]) for side in (got, want)))
    elif isinstance(want, list) and isinstance(got, list):
        if len(got) != len(want):
            yield np.empty(len(got), bool), np.empty(len(want), bool)
        for pair in zip(got, want, strict=False):
            yield from _leaves(*pair)
    elif hasattr(want, "values") and hasattr(got, "values"):  # Sparse tensors.
        yield got.values(), want.values()
    else:
        yield _array(got), _array(want)


def _array(value: Any) -> Array:
    """bfloat16 is widened. The other types that NumPy lacks must match bit for bit."""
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
    gaps = _gaps(got, want)
    if want.dtype.kind == "f":
        own, shared = within.own, within.shared
        if stored := "float16" if want.dtype == np.float16 else want.dtype.metadata and "bfloat16":
            own, shared = (
                max(own, 2 * _STEP[stored]),
                max(shared, min(100 * shared, _REDUCED[stored])),
            )
        floor = max(shared * _scale(want), 8 * within.step * min(1, 10 * _scale(want) + 0.1))
        wrong = gaps > own * np.abs(np.nan_to_num(want, posinf=0, neginf=0)) + floor
    else:
        wrong = gaps > 0
    if not wrong.any():
        return None
    worst = np.where(wrong, gaps, -1).argmax()
    what = f"has {_shown(got.flat[worst])} where the CPU provider has {_shown(want.flat[worst])}"
    return Difference(index, what, float(gaps.flat[worst]), want.dtype.kind != "f")


def _comparable(got: Array, want: Array) -> bool:
    return got.shape == want.shape and got.dtype == want.dtype


def _gaps(got: Array, want: Array) -> Array:
    """Absolute differences: 0 where both are NaN or the same infinity, infinite where one is."""
    if want.dtype.kind not in "fiu":
        return np.where(got == want, 0.0, 1.0)
    with np.errstate(all="ignore"):
        wide = np.float32 if want.dtype.itemsize < 8 and want.dtype.kind == "f" else np.float64
        gaps = np.abs(np.subtract(got, want, dtype=wide))
        gaps = np.where(np.isnan(gaps), np.inf, gaps if want.dtype.kind == "f" else gaps.clip(1))
    return np.where((got == want) | ((got != got) & (want != want)), 0, gaps)


def _scale(values: Array) -> float:
    if values.dtype.kind not in "fiu":
        return 1.0
    sizes = np.abs(values.astype(np.promote_types(values.dtype, np.float32), copy=False))
    ordinary = float(np.max(sizes, where=sizes < _SENTINEL, initial=0))
    return ordinary or float(np.max(sizes, where=np.isfinite(sizes), initial=0))


def _shown(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, np.floating) else repr(np.asarray(value).item())[:60]
