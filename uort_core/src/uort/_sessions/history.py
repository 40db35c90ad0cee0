"""Consults and adds to what is stored about one provider on one model (its `Verdict`).

Only what is about the model is remembered. Too little memory, or an impatient caller, is about the
moment.
"""

import time

from uort._backends import faults, keys, migration, pieces
from uort._backends.description import Description
from uort._backends.factory import DEFAULT_TIME_LIMIT, Backends
from uort._backends.spec import SessionSpec
from uort._backends.workers import NoWorker
from uort._cache.verdicts import Verdict
from uort._model.source import Model
from uort._verify import monitor
from uort._verify.rejection import Rejection
from uort._worker.errors import WorkerDied, WorkerTimeout

LOADING, RUNNING = "to load the model", "during a run"
"""When a provider can fail, in words that complete "it failed"."""

_REFUSAL_LASTS = 24 * 3600
_QUICK_START = 1.0
_TIE = 0.97


def verdict_for(spec: SessionSpec, backends: Backends) -> Verdict:
    """Return what is on record. Raises Rejection if the provider is not even available."""
    registry = backends.registry
    found = registry.availability(spec.provider)
    if not found.available:
        raise Rejection("unavailable", found.reason, found.fix)
    key = None if spec.is_reference else keys.of_spec(registry, spec, spec.accuracy)
    verdict = Verdict(backends.store, key, spec.reference.original.name, spec.provider)
    if key and not verdict.known.time:
        migration.carry_over(spec, verdict, backends)
    return verdict


def consult(spec: SessionSpec, verdict: Verdict, backends: Backends, elements: int) -> None:
    """Raise Rejection if what is known rules the provider out, for an input of that size."""
    if reason := verdict.reason_to_avoid():
        raise Rejection("crashed", reason)
    known = verdict.known
    if spec.guarded and known.check == "wrong":
        raise Rejection("wrong", known.reason)
    provider = backends.registry.provider(spec.provider)
    if spec.guarded and provider.proved and spec.options.replaces_weights(spec.model.original):
        reason = "the SessionOptions replace weights, so UORT cannot tell that it is safe for them"
        raise Rejection("failed", reason, "save the model with those weights")
    refusal_holds = backends.store.prepared or time.time() < known.refused_until
    if known.refused and refusal_holds and not spec.named:
        raise Rejection("failed", known.refused)
    if spec.whole and known.nodes_left:
        raise _leaves_nodes()
    if not spec.timed:
        return
    if spec.options.custom_operators and provider.on_cpu:
        reason = "it cannot be timed without running the program's custom operators again"
        raise Rejection("failed", reason, "name the provider, to use it without timing")
    timing = monitor.timing_of(spec, verdict)
    # A tie keeps a provider that was waited for anyway, but is not worth loading one for.
    is_tie = timing and spec.timed_aside and timing.outcome != "busy" and timing.ratio > _TIE
    if timing and (timing.outcome == "slower" or is_tie):
        lost = monitor.too_slow(timing)
        if elements < lost.retime_at:
            raise lost


def is_ready(spec: SessionSpec, verdict: Verdict, backends: Backends) -> bool:
    """Say whether the provider could answer at once, with nothing to compile, check or time."""
    known, timing = verdict.known, monitor.timing_of(spec, verdict)
    key = keys.of_spec(backends.registry, spec, dict(spec.shapes[0]) if spec.shapes else {})
    is_compiled = bool(key and pieces.speeds_up_start(backends.store, key))
    return (
        known.survived
        and (known.check is not None or not spec.checked)
        and (not spec.timed or (timing is not None and timing.outcome in ("faster", "close")))
        and not (spec.timed_aside and timing and timing.ratio > _TIE)
        and (known.start_seconds < _QUICK_START or is_compiled)
    )


def note_start(spec: SessionSpec, verdict: Verdict, loaded: Description, seconds: float) -> None:
    """Record that the provider loaded the model. Raises Rejection if it had to take all of it."""
    known, nodes_left = verdict.known, len(loaded.operators) > 1
    if known.refused or not known.start_seconds or nodes_left != known.nodes_left:
        verdict.note(refused="", start_seconds=seconds, nodes_left=nodes_left)
    if spec.whole and nodes_left:
        raise _leaves_nodes()


def note_refusal(verdict: Verdict, error: Exception, model: Model) -> None:
    """Record that the provider did not load the model, unless the moment was to blame."""
    failure = faults.describe(error, LOADING)
    if failure.kind == "error" and not faults.memory_is_short(model.size):
        verdict.note(refused=failure.reason, refused_until=time.time() + _REFUSAL_LASTS)


def rejection_for(
    error: Exception, doing: str, verdict: Verdict | None, backends: Backends
) -> Rejection:
    """Turn an error into a reason to leave a provider. A worker's death is also recorded."""
    if isinstance(error, Rejection):
        return error
    if isinstance(error, NoWorker) or not isinstance(error, WorkerDied):
        failure = faults.describe(error, doing)
        return Rejection("failed", failure.reason, failure.fix)
    if isinstance(error, WorkerTimeout) and backends.time_limit < DEFAULT_TIME_LIMIT:
        return Rejection("crashed", error.reason, "give the Environment a longer time_limit")
    if verdict and not (backends.launcher.closed or faults.memory_is_short(0)):
        verdict.note_death(error.reason)
    return Rejection("crashed", error.reason, "run `uort cache clear` to have it tried again")


def _leaves_nodes() -> Rejection:
    return Rejection(
        "failed",
        "it cannot take all of the model's nodes, and UORT chooses it only where it can",
        "name the provider to use it regardless, or run `uort tune` to see whether it is faster",
    )
