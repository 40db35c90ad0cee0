"""Error in the user's own terms, for set-ups that trade accuracy for speed."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from uort._backends.spec import ALL_OUTPUTS, Accuracy
from uort._errors import UsageError
from uort._verify import compare
from uort._verify.compare import Array

Function = Callable[[Any, Any], float]
Metric = str | Function | Mapping[str, str | Function]

NAMES = ("max", "l2", "cosine", "top1")

_STAND_IN_MARGIN = 2
_LEAST_BOUND = 1e-4


class MetricFailed(UsageError):
    """The user's function raised."""


class Error(NamedTuple):
    """What one metric found, for one output or for all."""

    output: str
    metric: str | Function
    size: float
    bound: float

    def __str__(self) -> str:
        metric = named(self.metric)
        where = f" on the output {self.output!r}" * (self.output != ALL_OUTPUTS)
        found = f"is {self.size:.3g}" if self.size < math.inf else "is unbounded"
        return f"its error is over the tolerance of {self.bound:.3g}: {metric}{where} {found}"


def accuracy(tolerance: float, metric: Metric, outputs: Sequence[str] | None) -> Accuracy:
    """What a user asked for. Raises UsageError for an unknown metric or output."""
    given = metric if isinstance(metric, Mapping) else {ALL_OUTPUTS: metric}
    for output, one in given.items():
        if outputs and output not in (ALL_OUTPUTS, *outputs):
            raise UsageError(f"the model has no output {output!r:.80}; its outputs are {outputs}")
        if not (callable(one) or one in NAMES):
            raise UsageError(f"there is no metric {one!r:.80}", f"use one of {', '.join(NAMES)}")
    return {output: (one, tolerance) for output, one in {ALL_OUTPUTS: "max", **given}.items()}


def named(metric: Metric) -> str:
    """For people to read."""
    if isinstance(metric, Mapping):
        return ", ".join(f"{output}={named(one)}".lstrip("=") for output, one in metric.items())
    return metric if isinstance(metric, str) else "a function"


def described(within: Accuracy) -> str:
    """What is allowed, for people to read."""
    parts = [
        f"{one} up to {bound:.3g} on {name!r}" for name, (one, bound) in within.items() if name
    ]
    general, bound = within[ALL_OUTPUTS]
    return ", ".join([*parts, f"{general} up to {bound:.3g}{' on any other' * bool(parts)}"])


def errors(
    within: Accuracy, names: Sequence[str], got: Sequence[Any], want: Sequence[Any]
) -> list[Error]:
    """The error of each output, or of all at once under a function of them all."""
    found, (general, bound) = [], within[ALL_OUTPUTS]
    if callable(general):
        found.append(Error(ALL_OUTPUTS, general, _size(general, list(got), list(want)), bound))
    for name, ours, theirs in zip(names, got, want, strict=True):
        if name in within or not callable(general):
            metric, bound = within.get(name, within[ALL_OUTPUTS])
            found.append(Error(name, metric, _size(metric, ours, theirs), bound))
    return found


def stand_ins(
    within: Accuracy, names: Sequence[str], got: Sequence[Any], want: Sequence[Any]
) -> Accuracy:
    """For the outputs that a function judges, which cannot be stored: bounds that can."""
    found = {}
    for name, ours, theirs in zip(names, got, want, strict=True):
        if callable(within.get(name, within[ALL_OUTPUTS])[0]):
            floats = any(leaf.dtype.kind == "f" for _, leaf in compare.leaves(ours, theirs))
            metric = "l2" if floats else "top1"
            found[name] = metric, max(_STAND_IN_MARGIN * _size(metric, ours, theirs), _LEAST_BOUND)
    return found


def _size(metric: str | Function, got: Any, want: Any) -> float:
    if isinstance(metric, str):
        return max((_of_arrays(metric, *pair) for pair in compare.leaves(got, want)), default=0.0)
    try:
        size = float(metric(want, got))
    except Exception as error:
        if compare.largest_gap(got, want) == math.inf:  # It need not expect another shape.
            return math.inf
        raise MetricFailed(f"the metric's function raised {error!r:.200}") from error
    return math.inf if math.isnan(size) else size


def _of_arrays(metric: str, got: Array, want: Array) -> float:
    if got.shape != want.shape or got.dtype != want.dtype:
        return math.inf
    if not (gap := compare.largest_gap(got, want)):
        return 0.0
    if want.dtype.kind != "f":  # Labels are no magnitudes.
        return float(np.mean(got != want)) if metric == "top1" else math.inf
    if gap == math.inf:
        return gap
    if metric == "top1" and want.ndim and want.shape[-1] > 1:
        return float(np.mean(got.argmax(-1) != want.argmax(-1)))
    items = len(want) if metric == "cosine" and want.ndim > 1 else 1
    if metric == "l2" or (metric == "cosine" and want.size > items):
        pairs = zip(got.reshape(items, -1), want.reshape(items, -1), strict=True)
        return max(_of_vectors(metric, *pair) for pair in pairs)
    return gap / (compare.scale(want) or 1)  # A single value has no direction and no rival.


def _of_vectors(metric: str, got: Array, want: Array) -> float:
    """Masks and infinities that both have would hide every other value, and are left out."""
    ours = theirs = both = apart = 0.0
    for a, b in compare.pieces(got, want):
        a, b = a.astype(np.float64), b.astype(np.float64)
        if not np.abs(b).max() < compare.SENTINEL:
            masks = (np.abs(b) >= compare.SENTINEL) & np.isclose(a, b, rtol=0.01) | np.isnan(b)
            a[masks] = b[masks] = 0
        gaps = a - b  # `dot` would leave BLAS's threads spinning through the next timing.
        sums = (float(np.einsum("i,i", x, y)) for x, y in ((a, a), (b, b), (a, b), (gaps, gaps)))
        ours, theirs, both, apart = map(sum, zip((ours, theirs, both, apart), sums, strict=True))
    if not apart:
        return 0.0
    if metric == "l2":
        return math.sqrt(apart / (theirs or 1))
    return max(0.0, 1 - both / math.sqrt(ours * theirs)) if ours * theirs else 1.0
