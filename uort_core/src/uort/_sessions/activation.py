"""From a spec to an active provider: what is on record, the probe, and the session itself."""

import contextlib
import functools
import time
from typing import Literal

from uort._backends import error_mapping, keys, probes
from uort._backends.backend import Backend
from uort._backends.factory import DEFAULT_TIME_LIMIT, TRIES, TRIES_OF_THE_LAST, Backends
from uort._backends.spec import SessionSpec
from uort._backends.workers import NoWorker
from uort._cache import compiled
from uort._cache.verdicts import Timing, Verdict
from uort._errors import UortError
from uort._guards import guards
from uort._packs.contract import Precision
from uort._verify import admission, monitor
from uort._verify.admission import Rejection
from uort._verify.monitor import Monitor
from uort._verify.reference import WRITES_FILES, Reference
from uort._worker.errors import WorkerDied, WorkerTimeout

_REFUSAL_LASTS = 24 * 3600
_QUICK_START = 1.0


class ActiveProvider:
    """A provider's session, with what is known of it and what watches it."""

    def __init__(self, index: int, spec: SessionSpec, verdict: Verdict, backend: Backend) -> None:
        self.index, self.spec, self.verdict, self.backend = index, spec, verdict, backend
        self.description = backend.description
        self.guard: guards.Guard | None = None
        self.monitor: Monitor | None = None
        self.released = self._settled = False

    @property
    def pid(self) -> int | None:
        """The worker's process id, if it runs in one."""
        return None if self.released else self.backend.pid

    @property
    def precision(self) -> Precision | Literal["int8"]:
        """The lowest that it computes in."""
        if self.spec.form == "float16 model":
            return "float16"
        quantised = self.spec.form or self.spec.model.original.facts.quantises
        return "int8" if quantised else self.description.precision

    def settle(self) -> None:
        """A run has succeeded."""
        if not self._settled:
            self._settled = True
            self.backend.settle()

    def release(self) -> None:
        """Let go of the session."""
        self.released = True
        vars(self).pop("backend", None)


def verdict_for(spec: SessionSpec, backends: Backends) -> Verdict:
    """What is on record. Raises Rejection if the provider is not even available."""
    registry = backends.registry
    found = registry.availability(spec.provider)
    if not found.available:
        raise Rejection("unavailable", found.reason, found.fix)
    key = None if spec.is_reference else keys.of_spec(registry, spec, spec.accuracy)
    verdict = Verdict(backends.store, key, spec.reference.original.name, spec.provider)
    if key and not verdict.known.time:
        verdict.inherit(keys.of_spec_in_0_1(registry, spec))
    return verdict


def lost_timing(spec: SessionSpec, verdict: Verdict) -> Timing | None:
    """The timing on which the provider was slower, if that is a reason to leave it."""
    found = verdict.timing(monitor.threads(spec)) if spec.timed else None
    return found if found and found.outcome == "slower" else None


def consult(spec: SessionSpec, verdict: Verdict, backends: Backends, elements: int) -> None:
    """Raise Rejection if what is known rules the provider out, for an input of that size."""
    if reason := verdict.reason_to_avoid():
        raise Rejection("crashed", reason)
    known = verdict.known
    if spec.checked and known.check == "wrong":
        raise Rejection("wrong", known.reason)
    if (
        not spec.named
        and known.refused
        and (backends.store.prepared or time.time() < known.refused_until)
    ):
        raise Rejection("failed", known.refused)
    if spec.whole and known.nodes_left:
        raise _leaves_nodes()
    if (lost := lost_timing(spec, verdict)) and elements < monitor.REMATCH_AT * lost.elements:
        raise Rejection("slower", lost.loss)


def is_ready(spec: SessionSpec, verdict: Verdict, backends: Backends) -> bool:
    """Whether the provider could answer at once, with nothing left to compile, check or time."""
    known, timing = verdict.known, verdict.timing(monitor.threads(spec))
    key = keys.of_spec(backends.registry, spec, dict(spec.shapes[0]) if spec.shapes else {})
    return (
        known.survived
        and (known.check is not None or not spec.checked)
        and (not spec.timed or (timing is not None and timing.outcome in ("faster", "close")))
        and (known.start_seconds < _QUICK_START or bool(key and compiled.pays(backends.store, key)))
    )


def activate(
    index: int,
    spec: SessionSpec,
    verdict: Verdict,
    backends: Backends,
    reference: Reference,
    *,
    isolate: bool,
    always: bool,
    last: bool,
    timed_since: float,
) -> ActiveProvider:
    """Screen and prove the provider, and open its session. Raises if it will not do."""
    provider, model = backends.registry.provider(spec.provider), spec.model.original
    screening = (
        guards.screen(provider, model, backends.store) if spec.checked else guards.Screening()
    )
    if screening.refusal:
        raise Rejection("wrong", screening.refusal)
    backends.runtime_for(spec)  # A model that is too new needs no probe to say so.
    probes.prove(backends, spec.provider, spec.provider_options)
    began = time.perf_counter()
    backend = _open(spec, verdict, backends, isolate, TRIES_OF_THE_LAST if last else TRIES)
    seconds, known = time.perf_counter() - began, verdict.known
    nodes_left = len(backend.description.operators) > 1
    if known.refused or not known.start_seconds or nodes_left != known.nodes_left:
        verdict.note(refused="", start_seconds=seconds, nodes_left=nodes_left)
    if spec.whole and nodes_left:
        raise _leaves_nodes()
    active = ActiveProvider(index, spec, verdict, backend)
    if spec.checked:
        twin = spec._replace(options=spec.options.without(WRITES_FILES))
        active.guard = screening.guard
        active.monitor = Monitor(
            spec,
            backend,
            verdict,
            reference,
            functools.partial(backends.open, twin, isolate=isolate) if notices_runs(spec) else None,
            always=always,
            prepared=backends.store.prepared,
            timed_since=timed_since,
        )
    return active


def notices_runs(spec: SessionSpec) -> bool:
    """Whether runs of UORT's own would fill the program's profile or use up its random numbers."""
    random = spec.model.original.facts.random_outputs
    return bool(random) or "enable_profiling" in spec.options.attributes


def crashed(error: WorkerDied, verdict: Verdict, backends: Backends) -> Rejection:
    """Remember that a provider took its worker down, unless the moment was to blame."""
    if isinstance(error, NoWorker):
        return Rejection("failed", error.reason, error.fix)
    impatient = isinstance(error, WorkerTimeout) and backends.time_limit < DEFAULT_TIME_LIMIT
    if impatient:
        return Rejection("crashed", error.reason, "give the Environment a longer time_limit")
    if not (backends.launcher.closed or error_mapping.memory_is_short(0)):
        verdict.note_death(error.reason)
    return Rejection("crashed", error.reason, "`uort cache clear` forgets this")


def _open(
    spec: SessionSpec, verdict: Verdict, backends: Backends, isolate: bool, tries: int
) -> Backend:
    registry, model = backends.registry, spec.model.original
    if verdict.known.refused:  # A cache would make it fail twice.
        spec = spec._replace(cached=False)
    try:
        with contextlib.nullcontext() if isolate else verdict.watching("compiling"):
            backend = backends.open(spec, isolate=isolate, tries=tries)
        admission.require_nodes(registry.provider(spec.provider), backend.description)
    except WorkerDied as error:
        raise crashed(error, verdict, backends) from error
    except Exception as error:
        if isinstance(error, UortError) and not isinstance(error, Rejection):
            raise
        invalid = not error_mapping.too_new_for_carried(model) and not isinstance(error, Rejection)
        if invalid and (mistake := error_mapping.of_model(model, spec.options)):
            raise mistake from error  # No other provider could load it either.
        failure = error_mapping.of_provider(registry, spec.provider, error, "to load the model")
        if failure.kind == "error" and not error_mapping.memory_is_short(model.size):
            verdict.note(refused=failure.reason, refused_until=time.time() + _REFUSAL_LASTS)
        raise Rejection("failed", failure.reason) from error
    return backend


def _leaves_nodes() -> Rejection:
    return Rejection(
        "failed", "it goes first only if it takes every node", "name it, or `uort tune`"
    )
