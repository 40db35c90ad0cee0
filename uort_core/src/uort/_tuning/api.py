"""Tuning one model: `uort.tune`, and the steps of it that the commands share."""

import contextlib
import dataclasses
import math
import statistics
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from uort._backends import mistakes, native, tensors
from uort._backends.backend import Feed
from uort._backends.description import Argument
from uort._backends.factory import Backends
from uort._backends.options import Options
from uort._backends.spec import ALL_OUTPUTS, SessionSpec
from uort._errors import InputError, UsageError
from uort._model import source
from uort._model.handle import ModelHandle
from uort._sessions import plan, records
from uort._sessions.api import Environment, backends_of
from uort._sessions.records import TuningRecord
from uort._tuning.forms import Forms
from uort._tuning.job import Budget, Goal, Job
from uort._tuning.results import Result, Row
from uort._tuning.samples import MOST_SAMPLES, Samples
from uort._tuning.search import Progress, Search
from uort._verify import metrics
from uort._verify.evidence import Generated
from uort._verify.metrics import Metric

_MOST_CALLERS = 1024
_ENOUGH_TO_TRUST = 8
_UNTRIED_NAMED = 8
DEFAULT_BUDGET = 60
_BUSY = "The machine was busy with other work, so the timings are less sure. Tune it when idle."


class Contender(NamedTuple):
    """A set-up that was timed: as it would be stored, and with its figures."""

    record: TuningRecord
    row: Row


class SearchOutcome(NamedTuple):
    """What a search found."""

    winner: TuningRecord
    result: Result
    contenders: list[Contender]
    """Every set-up that was timed, including those that missed the tolerance."""
    is_complete: bool
    """Whether all took part that could have won, so that the winner may be stored."""


def tune(
    model: source.ModelLike,
    inputs: Feed | Sequence[Feed],
    *,
    budget: float = 60,
    tolerance: float | None = None,
    metric: Metric = "max",
    callers: int = 1,
    providers: str | Iterable[str] | None = None,
    sess_options: Any = None,
    env: Environment | None = None,
) -> Result:
    """Find the fastest correct set-up for a model, and remember it for later sessions.

    Args:
        model: A path, or the model's bytes.
        inputs: One feed, or a list of feeds with the shapes that the program really uses.
        budget: About how many seconds to take.
        tolerance: Allow reduced precision and quantisation, with up to this error on any sample.
        metric: What the error is: `max`, `l2`, `cosine`, `top1`, `kl`, or a function of the wanted
            and the obtained outputs, as two lists. A dict gives one for each output, by name.
        callers: How many threads will call at once. With several, the goal is calls a second.
        providers: The providers to try beside the CPU provider. By default, all that are available.
        sess_options: The `SessionOptions` that the program will use.
        env: The packs and cache folder to use.
    """
    goal = Goal(tolerance=tolerance, metric=metric, callers=callers)
    job = job_for(model, lambda _: inputs, goal, Options.of(sess_options), backends_of(env))
    result = run(job, budget, providers, lambda _: None)
    if _BUSY in result.notes:
        warnings.warn(_BUSY, RuntimeWarning, stacklevel=2)
    return result


def check(goal: Goal) -> None:
    """Raise UsageError for a goal that no model could have."""
    if goal.tolerance is not None:
        require_positive("tolerance", goal.tolerance)
    elif goal.metric != "max":
        raise UsageError("a metric needs a tolerance", "add a tolerance, such as 0.01")
    metrics.accuracy(1, goal.metric, None)
    if type(goal.callers) is not int or not 0 < goal.callers <= _MOST_CALLERS:
        raise UsageError(f"callers must be 1 to {_MOST_CALLERS}, not {goal.callers!r}")


def job_for(
    model: source.ModelLike,
    inputs_for: Callable[[list[Argument]], Feed | Sequence[Feed]],
    goal: Goal,
    options: Options,
    backends: Backends,
    calls: Sequence[float] = (),
) -> Job:
    """Put a job together, and look for the caller's mistakes before any time is spent.

    For inputs that were recorded from a program, `calls` says how many calls each stands for.
    """
    check(goal)
    found = source.identify(model, backends.store, options.config.get(native.DATA_FOLDER, ""))
    wanted, outputs = mistakes.arguments_of(found, options)
    if goal.lossy:
        logits = {name: "kl" for name in outputs if "logits" in name.lower()}
        goal = dataclasses.replace(goal, metric={ALL_OUTPUTS: "l2", **logits})
    known = None if goal.shared else outputs
    accuracy = metrics.accuracy(goal.tolerance, goal.metric, known) if goal.tolerance else None
    inputs = inputs_for(wanted)
    samples = [inputs] if isinstance(inputs, Mapping) else inputs
    if not isinstance(samples, Sequence) or not all(isinstance(f, Mapping) for f in samples):
        raise InputError("inputs must be a dict of arrays by name, or a list of such dicts")
    if not 0 < len(samples) <= MOST_SAMPLES:
        raise InputError(f"tuning takes 1 to {MOST_SAMPLES} samples, not {len(samples)}")
    handle = ModelHandle(found, backends.store)
    keywords = {"disabled_optimizers": [], "read_config_from_model": False}
    base = SessionSpec(handle, handle, options, keywords, accuracy=accuracy)
    feeds = [
        feed
        if isinstance(feed, Generated)
        else tensors.without_lists(tensors.as_arrays(feed), wanted)
        for feed in samples
    ]
    return Job(backends, base, Samples(feeds, calls), goal)


def run(
    job: Job,
    budget: float,
    providers: str | Iterable[str] | None,
    progress: Progress,
    on_winner: Callable[[TuningRecord, Result], None] = lambda *_: None,
) -> Result:
    """Search, and store the record. `on_winner` is called while the winner's model exists."""
    require_positive("budget", budget)
    with searched(job, Budget(budget), providers, progress) as found:
        result = store(job, found)
        on_winner(found.winner, found.result)
    return result


@contextlib.contextmanager
def searched(
    job: Job, budget: Budget, providers: str | Iterable[str] | None, progress: Progress
) -> Iterator[SearchOutcome]:
    """Search, and yield what was found. The quantised models last until the block ends."""
    registry, goal = job.backends.registry, job.goal
    names = plan.resolved(registry, providers)
    for name in names:
        registry.require(name)
    stored = records.find(registry, job.backends.store, job.base.reference.original)
    with contextlib.closing(Forms(job)) as forms:
        search = Search(job, forms, budget, progress)
        earlier = stored if isinstance(stored, TuningRecord) else None
        winner = search.run(names or registry.choosable(), earlier)
        forms.stop()
        record = winner.record._replace(callers=goal.callers)
        result = Result(
            winner=winner.row,
            rows=search.rows(winner),
            baseline=statistics.median(search.baseline.times),
            untried=len(search.untried),
            tolerance=goal.tolerance,
            metric=metrics.named(goal.metric),
            callers=goal.callers,
            notes=tuple(_notes(job, search, record)),
        )
        contenders = [
            Contender(trial.record._replace(callers=goal.callers), trial.row)
            for trial in search.trials
            if trial.row.speedup
        ]
        yield SearchOutcome(record, result, contenders, not search.absent)


def store(job: Job, found: SearchOutcome) -> Result:
    """Store the winner for later sessions, and return the result with the record's path."""
    if not found.is_complete:
        return found.result
    backends, model = job.backends, job.base.reference.original
    report = found.result.to_dict()
    path = records.save(backends.registry, backends.store, model, found.winner, report)
    return dataclasses.replace(found.result, record=path)


def require_positive(name: str, value: object) -> None:
    """Raise UsageError unless it is a positive, finite number."""
    if not isinstance(value, int | float) or not 0 < value < math.inf:
        raise UsageError(f"the {name} must be a positive number, not {value!r}")


def _notes(job: Job, search: Search, winner: TuningRecord) -> Iterable[str]:
    yield from search.notes
    for row in search.absent:
        yield f"Nothing is stored, since {row.provider} could not take part: {row.reason}."
    for obstacle, forms in search.left_out.items():
        yield f"Not tried, because {obstacle}: {', '.join(dict.fromkeys(forms))}."
    if untried := search.untried:
        names = [row.name for row in untried[:_UNTRIED_NAMED]]
        if len(untried) > len(names):
            names.append(f"and {len(untried) - len(names)} more")
        yield f"Not tried, because the budget ran out: {'; '.join(names)}."
    if winner.accuracy and job.base.accuracy and not job.goal.lossy:
        calibrated = len(job.samples.calibration) * Forms.calibrates(winner.form)
        if (unseen := len(job.samples.real) - calibrated) < _ENOUGH_TO_TRUST:
            yield (
                f"Its error is from too few samples to trust: {unseen} real ones that it was not "
                f"calibrated on, where {_ENOUGH_TO_TRUST} or more would do."
            )
        if any(callable(metric) for metric, _ in job.base.accuracy.values()):
            later = metrics.described(winner.accuracy)
            yield f"A function cannot be stored, so later checks allow {later}."
    if search.busy:
        yield _BUSY
