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

NAMES = ("max", "l2", "cosine", "top1", "kl")

_STAND_IN_MARGIN = 2
_LEAST_BOUND = 1e-4
_CACHE_RANK = 4
"""A decoder's keys and values have this many axes or more, and its logits have fewer."""
_RUINED_CACHE = 0.5
_VALUES_AT_ONCE = 1 << 18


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
    """Return the error that each output may have. Raises UsageError for an unknown name."""
    given = metric if isinstance(metric, Mapping) else {ALL_OUTPUTS: metric}
    for output, one in given.items():
        if outputs and output not in (ALL_OUTPUTS, *outputs):
            raise UsageError(f"the model has no output {output!r:.80}; its outputs are {outputs}")
        if not (callable(one) or one in NAMES):
            raise UsageError(f"there is no metric {one!r:.80}", f"use one of {', '.join(NAMES)}")
    return {output: (one, tolerance) for output, one in {ALL_OUTPUTS: "max", **given}.items()}


def named(metric: Metric) -> str:
    """Name a metric, for people to read."""
    if isinstance(metric, Mapping):
        return ", ".join(f"{output}={named(one)}".lstrip("=") for output, one in metric.items())
    return metric if isinstance(metric, str) else "a function"


def described(within: Accuracy) -> str:
    """Describe the errors that are allowed, for people to read."""
    parts = [
        f"{one} up to {bound:.3g} on {name!r}" for name, (one, bound) in within.items() if name
    ]
    general, bound = within[ALL_OUTPUTS]
    return ", ".join([*parts, f"{general} up to {bound:.3g}{' on any other' * bool(parts)}"])


def errors(
    within: Accuracy, names: Sequence[str], got: Sequence[Any], want: Sequence[Any]
) -> list[Error]:
    """Measure the error of each output, or of all at once under a function of them all.

    Beside logits that are judged by `kl`, a KV cache that has no metric of its own need only be
    roughly right. Its values mean nothing by themselves: what counts is the logits that they give.
    """
    found, (general, bound) = [], within[ALL_OUTPUTS]
    if callable(general):
        found.append(Error(ALL_OUTPUTS, general, _size(general, list(got), list(want)), bound))
    is_decoder = bool(logits_among(within, names, want))
    for name, ours, theirs in zip(names, got, want, strict=True):
        if name not in within and callable(general):
            continue
        metric, bound = within.get(name, within[ALL_OUTPUTS])
        if is_decoder and name not in within and getattr(theirs, "ndim", 0) >= _CACHE_RANK:
            is_ruined = _size("l2", ours, theirs) > _RUINED_CACHE
            found.append(Error(name, "l2", math.inf if is_ruined else 0.0, bound))
        else:
            found.append(Error(name, metric, _size(metric, ours, theirs), bound))
    return found


def logits_among(within: Accuracy, names: Sequence[str], outputs: Sequence[Any]) -> list[str]:
    """Return the names of the outputs that are judged by `kl` and can be a decoder's logits."""
    return [
        name
        for name, value in zip(names, outputs, strict=True)
        if within.get(name, within[ALL_OUTPUTS])[0] == "kl"
        and getattr(value, "ndim", _CACHE_RANK) < _CACHE_RANK
    ]


def divergence(got: Array, want: Array) -> float:
    """Return the mean Kullback-Leibler divergence of one array of logits from another, in nats.

    Each row along the last axis is one distribution. `want` is the true one.
    """
    total, width = 0.0, want.shape[-1]
    ours, theirs = got.reshape(-1, width), want.reshape(-1, width)
    step = max(1, _VALUES_AT_ONCE // width)
    with np.errstate(all="ignore"):
        for start in range(0, len(theirs), step):
            log_q, log_p = (_log_softmax(rows[start : start + step]) for rows in (ours, theirs))
            p = np.exp(log_p)  # It is 0 for a masked choice, and NaN where a whole row is masked.
            total += float(np.sum(p * (log_p - log_q), where=p > 0))
    return math.inf if math.isnan(total) else max(0.0, total / len(theirs))


def _log_softmax(rows: Array) -> Array:
    shifted = rows.astype(np.float64) - rows.max(-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(-1, keepdims=True)))


def stand_ins(
    within: Accuracy, names: Sequence[str], got: Sequence[Any], want: Sequence[Any]
) -> Accuracy:
    """Return bounds that can be stored, for the outputs that a function judges."""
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
    has_choices = want.ndim > 0 and want.shape[-1] > 1
    if metric == "top1" and has_choices:
        return float(np.mean(got.argmax(-1) != want.argmax(-1)))
    if metric == "kl" and has_choices:
        return divergence(got, want)
    items = len(want) if metric == "cosine" and want.ndim > 1 else 1
    if metric == "l2" or (metric == "cosine" and want.size > items):
        pairs = zip(got.reshape(items, -1), want.reshape(items, -1), strict=True)
        return max(_of_vectors(metric, *pair) for pair in pairs)
    return gap / (compare.scale(want) or 1)  # A single value has no direction and no rival.


def _of_vectors(metric: str, got: Array, want: Array) -> float:
    """Measure `l2` or `cosine`, without the masks that both have, which would hide all else."""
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
