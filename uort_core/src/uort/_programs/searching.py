"""Tuning the models of a recorded run, with the budget going to those that took the time."""

import collections
import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from uort._backends.factory import Backends
from uort._backends.native import WRITES_FILES
from uort._backends.options import Options
from uort._errors import UortError
from uort._model.facts import Facts
from uort._model.source import Model
from uort._programs import trace as traces
from uort._programs.trace import ModelUse, SessionReport, Trace
from uort._tuning import api, arrays
from uort._tuning.job import Budget, Goal, Job

_FEW_SAMPLES, _MANY_SAMPLES = 16, 32
_FEWEST_OF_A_KIND = 2
_LEAST_SHARE = 0.02
_LEAST_SECONDS = 1
_LONGEST_FOR_A_MODEL = 600
_SECONDS_FOR_MINOR_CHANGES = 30


class RecordedModel(NamedTuple):
    """One of a program's models, and what tuning made of it."""

    use: ModelUse
    name: str
    """As much of its path as tells it from the program's other models."""
    job: Job | None = None
    findings: api.SearchOutcome | None = None
    reason: str = ""
    """Why it was not tuned, if it was meant to be."""

    @property
    def recipe(self) -> dict[str, Any]:
        """How the program made its busiest session. It is empty if UORT had no part in that."""
        return self.use.sessions[0].recipe or {}

    @property
    def identity(self) -> Model:
        """Its name and its digest, which are all that records need. Its file may be gone."""
        return Model(self.recipe["name"], "", Facts(), self.recipe["digest"])

    @property
    def remarks(self) -> list[str]:
        """What its tuning left out, and how far to trust that."""
        if self.findings is None:
            return [f"{self.name} was not tuned: {self.reason}"]
        return [f"{self.name}: {note}" for note in self.findings.result.notes]


def samples_for(goal: Goal) -> int:
    """Return how many inputs to record of each model: a few for speed, or more for accuracy."""
    return _FEW_SAMPLES if goal.tolerance is None else _MANY_SAMPLES


def models_of(reports: Sequence[SessionReport]) -> list[RecordedModel]:
    """Return a run's models, told apart by their content. The one that took longest is first."""
    names = traces.short_names(reports)
    uses = traces.by_model(reports, lambda one: one.recipe["digest"] if one.recipe else one.model)
    return [RecordedModel(use, names[use.name]) for use in uses]


def search(
    trace: Trace,
    goal: Goal,
    budget: float | None,
    backends: Backends,
    progress: Callable[[str], None],
    kept: contextlib.ExitStack,
) -> Iterator[RecordedModel]:
    """Tune each model of a recorded run. The quantised models last until `kept` is closed.

    A `budget` is for all the models together, and what one leaves goes to the next. Without one,
    each gets as long as its largest decisions take, and a little more for the small ones.
    """
    models, began = models_of(trace.reports()), time.monotonic()
    total = sum(model.use.seconds for model in models) or 1
    shares = [model.use.seconds / total for model in models]
    obstacles = [_obstacle(*pair, trace) for pair in zip(models, shares, strict=True)]
    shares_left = [share for share, reason in zip(shares, obstacles, strict=True) if not reason]
    is_first = True  # It is tuned however small the budget.
    for model, reason in zip(models, obstacles, strict=True):
        if reason:
            yield model._replace(reason=reason)
            continue
        share = shares_left.pop(0)
        allowed = Budget(_LONGEST_FOR_A_MODEL, share * _SECONDS_FOR_MINOR_CHANGES)
        if budget is not None:
            seconds = (budget - (time.monotonic() - began)) * share / (share + sum(shares_left))
            allowed = Budget(seconds)
        if allowed.seconds < _LEAST_SECONDS and not is_first:
            yield model._replace(reason="the budget ran out")
            continue
        is_first = False
        try:
            job = _job(model, trace, goal, backends)
            searched = api.searched(job, allowed, None, _naming(model, progress))
            yield model._replace(job=job, findings=kept.enter_context(searched))
        except UortError as error:
            yield model._replace(reason=str(error))


def _obstacle(model: RecordedModel, share: float, trace: Trace) -> str | None:
    """Say why a model is not tuned, if that can be seen beforehand."""
    if not model.recipe:
        return "the program sets up its providers in a way of its own"
    if model.recipe["options"] is None:
        return "its session options add weights or custom operators"
    if share < _LEAST_SHARE:
        return f"it took only {share:.1%} of the models' time"
    if not trace.samples(model.recipe["digest"]):
        return "no real input of it could be recorded"
    return None


def _job(model: RecordedModel, trace: Trace, goal: Goal, backends: Backends) -> Job:
    """Put together the job of tuning a model as the program's busiest session runs it."""
    digest, kept = model.recipe["digest"], trace.model(model.recipe["digest"])
    attributes, config, calls = model.recipe["options"]
    options = Options(attributes, config, tuple((n, tuple(args), kw) for n, args, kw in calls))
    source: Path | bytes = Path(model.use.name)
    if kept.exists() and not Path(model.use.name).exists():
        source = kept.read_bytes()
    files, weights = zip(*_chosen(trace.samples(digest), samples_for(goal)), strict=True)
    feeds = [arrays.read_npz(file) for file in files]
    options = options.without(WRITES_FILES)
    job = api.job_for(source, lambda _: feeds, goal, options, backends, weights)
    if job.base.reference.original.digest != digest:
        raise UortError("its file has changed since the program loaded it")
    job.base = job.base._replace(keywords=model.recipe["keywords"])
    recipes = (session.recipe for session in model.use.sessions if session.recipe)
    job.output_names = sorted({name for recipe in recipes for name in recipe["outputs"]}) or None
    return job


def _chosen(files: Sequence[Path], count: int) -> Iterator[tuple[Path, float]]:
    """Pick about `count` samples, some of each kind of call, each with the calls it stands for.

    A sample's name holds its call's number, and the highest is close to the count of such calls.
    """
    by_kind: dict[str, list[Path]] = collections.defaultdict(list)
    last_call: dict[tuple[str, str], int] = collections.defaultdict(int)
    for file in files:
        _, kind, recorder, call = file.stem.split(".")
        by_kind[kind].append(file)
        last_call[kind, recorder] = max(last_call[kind, recorder], int(call))
    for kind, alike in by_kind.items():
        calls = sum(number for (of, _), number in last_call.items() if of == kind)
        fair = round(count * calls / sum(last_call.values()))
        taken = min(len(alike), max(fair, _FEWEST_OF_A_KIND))
        for at in range(taken):
            yield alike[at * len(alike) // taken], calls / taken


def _naming(model: RecordedModel, progress: Callable[[str], None]) -> Callable[[str], None]:
    return lambda candidate: progress(f"{model.name}: trying {candidate}")
