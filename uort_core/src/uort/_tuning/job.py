"""What is being tuned, and for what."""

from dataclasses import dataclass
from typing import NamedTuple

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
    lossy: bool = False
    """Whether a program's own output decides, so that `tolerance` only steers the search."""


class Budget(NamedTuple):
    """How long a search may take."""

    seconds: float
    for_minor_changes: float | None = None
    """If given, the search ends this long after its largest decisions, and `seconds` is a cap."""


@dataclass
class Job:
    """One model to tune. `base` is its default CPU session, with the accuracy that is allowed."""

    backends: Backends
    base: SessionSpec
    samples: Samples
    goal: Goal
    output_names: list[str] | None = None
    """The outputs that the program asks for, if not all."""
