"""What is being tuned, and for what."""

from dataclasses import dataclass

from uort._backends.factory import Backends
from uort._backends.spec import SessionSpec
from uort._tuning.samples import Samples
from uort._verify.metrics import Metric


@dataclass(frozen=True, kw_only=True)
class Goal:
    """The arguments of `uort.tune` that say what counts as best."""

    tolerance: float | None = None
    metric: Metric = "max"
    callers: int = 1
    shared: bool = False
    """Whether it is for several models, so that `metric` may name outputs that this one lacks."""


@dataclass
class Job:
    """`base` is the default CPU session's spec, with the accuracy that the goal allows."""

    backends: Backends
    base: SessionSpec
    samples: Samples
    goal: Goal
