"""`uort.tune`."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from uort._backends import error_mapping, tensors
from uort._backends.backend import Feed
from uort._backends.description import Argument
from uort._backends.factory import Backends
from uort._backends.options import Options
from uort._backends.spec import SessionSpec
from uort._errors import InputError, UsageError
from uort._model import source
from uort._model.handle import ModelHandle
from uort._sessions import plan, records
from uort._sessions.api import Environment, backends_of
from uort._tuning.results import Result
from uort._tuning.search import Progress, Search
from uort._tuning.trials import Job
from uort._verify.evidence import Generated

MOST_SAMPLES = 64


def tune(
    model: source.ModelLike,
    inputs: Feed | Sequence[Feed],
    *,
    budget: float = 60,
    tolerance: float | None = None,
    providers: str | Iterable[str] | None = None,
    sess_options: Any = None,
    env: Environment | None = None,
) -> Result:
    """Find the fastest correct set-up for a model, and remember it for later sessions.

    Args:
        model: A path, or the model's bytes.
        inputs: One feed, or a list of feeds with the shapes that the program really uses.
        budget: About how many seconds to take.
        tolerance: Allow reduced precision, with an error of up to this share of each output's
            largest value.
        providers: The providers to try beside the CPU provider. By default, all that are available.
        sess_options: The `SessionOptions` that the program will use.
        env: The packs and cache folder to use.
    """
    job = job_for(model, lambda _: inputs, tolerance, Options.of(sess_options), backends_of(env))
    return run(job, budget, providers, lambda _: None)


def job_for(
    model: source.ModelLike,
    inputs_for: Callable[[list[Argument]], Feed | Sequence[Feed]],
    tolerance: float | None,
    options: Options,
    backends: Backends,
) -> Job:
    """Look for the caller's mistakes before any time is spent."""
    found = source.identify(model, backends.store)
    wanted = error_mapping.inputs_of(found, options)
    inputs = inputs_for(wanted)
    samples = [inputs] if isinstance(inputs, Mapping) else inputs
    if not isinstance(samples, Sequence) or not all(isinstance(f, Mapping) for f in samples):
        raise InputError("inputs must be a dict of arrays by name, or a list of such dicts")
    if not 0 < len(samples) <= MOST_SAMPLES:
        raise InputError(f"tuning takes 1 to {MOST_SAMPLES} samples, not {len(samples)}")
    if tolerance is not None:
        _require_positive("tolerance", tolerance)
    handle = ModelHandle(found, backends.store)
    keywords = {"disabled_optimizers": [], "read_config_from_model": False}
    base = SessionSpec(model=handle, reference=handle, options=options, keywords=keywords)
    feeds = [
        feed
        if isinstance(feed, Generated)
        else tensors.without_lists(tensors.as_arrays(feed), wanted)
        for feed in samples
    ]
    return Job(backends, base, feeds, tolerance)


def run(
    job: Job, budget: float, providers: str | Iterable[str] | None, progress: Progress
) -> Result:
    """Search, and store the record."""
    _require_positive("budget", budget)
    registry = job.backends.registry
    names = plan.resolved(registry, providers)
    for name in names:
        registry.require(name)
    winner, result = Search(job, budget, progress).run(names or registry.choosable())
    model = job.base.reference.original
    path = records.save(registry, job.backends.store, model, winner.record, result.to_dict())
    return dataclasses.replace(result, record=path)


def _require_positive(name: str, value: object) -> None:
    if not isinstance(value, int | float) or not 0 < value < math.inf:
        raise UsageError(f"the {name} must be a positive number, not {value!r}")
