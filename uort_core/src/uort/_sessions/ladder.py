"""Tries one provider of a session's plan: its stored results, a test convolution, and the model.

The ladder changes no session's state. It returns an event, and may be used from any thread.
"""

import contextlib
import functools
import time
from collections.abc import Iterable, Mapping, Sequence

from uort._backends import faults, mistakes, probes
from uort._backends.backend import Backend
from uort._backends.factory import TRIES, TRIES_OF_THE_LAST, Backends
from uort._backends.native import WRITES_FILES
from uort._backends.spec import SessionSpec
from uort._cache.verdicts import Verdict
from uort._errors import ModelError, ProviderError, UortError, for_reader
from uort._guards import guards
from uort._host import timers
from uort._packs import defaults
from uort._packs.contract import CPU, Provider
from uort._sessions import history
from uort._sessions.active import ActiveProvider
from uort._sessions.explanation import Attempt
from uort._sessions.plan import Policy
from uort._sessions.reporter import Reporter
from uort._sessions.state import PassedOver, State
from uort._sessions.usage import Usage, load_seconds
from uort._verify import admission, monitor
from uort._verify.reference import Reference
from uort._verify.rejection import Rejection

PREPARING = "it is being compiled and checked in the background"

_A_LONG_WAIT = 5
_A_SHORT_WAIT = 0.1
_LARGEST_TO_FILL = 200e6


class Ladder:
    """Opens the providers of one session's plan. `base` is the plain CPU spec behind them."""

    def __init__(
        self,
        base: SessionSpec,
        specs: Sequence[SessionSpec],
        policy: Policy,
        backends: Backends,
        reporter: Reporter,
        verdicts: Mapping[int, Verdict] = {},
    ) -> None:
        self.base, self.specs, self.policy, self.backends = base, specs, policy, backends
        self._patient, model = policy.background is False, base.reference.original
        self.usage = Usage(
            model, None if self._patient or backends.store.prepared else backends.store
        )
        self.reference = Reference(
            base,
            backends,
            isolate=policy.isolate,
            is_quick=self._patient or load_seconds(model) < _A_SHORT_WAIT,
            fills_cache=self._patient and not model.data_files,
        )
        self.last = len(specs) - 1
        self._reporter = reporter
        self._verdicts = dict(verdicts)

    def verdict(self, index: int) -> Verdict:
        """Return what is on record about a provider. Raises Rejection if it is not available."""
        if index not in self._verdicts:
            self._verdicts[index] = history.verdict_for(self.specs[index], self.backends)
        return self._verdicts[index]

    def try_provider(
        self, index: int, state: State, elements: int, *, may_defer: bool
    ) -> ActiveProvider:
        """Open a provider's session, unless something speaks against it for an input of that size.

        Raises whatever keeps it from use, which `passed_over` turns into an event.
        """
        spec, backends, verdict = self.specs[index], self.backends, self.verdict(index)
        history.consult(spec, verdict, backends, elements)
        if may_defer and (reason := self._reason_to_defer(index, state)):
            raise Rejection("pending", reason)
        with self.waiting_for(index):
            return self.open(index, state.timed_since)

    def waiting_for(self, index: int) -> contextlib.AbstractContextManager[None]:
        """Tell the user that the program is waiting for a provider, if the block takes long."""
        avoidable = index < self.last and not self.policy.background
        notice = functools.partial(self._reporter.waiting, self.specs[index].provider, avoidable)
        return timers.meanwhile(_A_LONG_WAIT, notice, repeat=False)

    def worth_starting_at(self, index: int) -> float:
        """Return how long the session must have run before work on a pending provider begins."""
        spec, verdict = self.specs[index], self.verdict(index)
        if self.policy.background or not spec.timed_aside:
            return 0
        timing = monitor.timing_of(spec, verdict)
        if not (timing and history.is_ready(spec, verdict, self.backends)):
            return self.usage.repays_preparing_at()
        return self.usage.repays_loading_at(1 - timing.ratio, _loads_libraries(spec))

    def is_overdue(self, index: int) -> bool:
        """Say whether the session's first call is to wait for the work on a pending provider."""
        spec = self.specs[index]
        if self.policy.background or not (spec.timed_aside and self.usage.is_overdue):
            return False
        return not history.is_ready(spec, self.verdict(index), self.backends)

    def open(self, index: int, timed_since: float) -> ActiveProvider:
        """Screen and probe a provider and open its session, whatever is on record."""
        spec, verdict = self.specs[index], self.verdict(index)
        backends, isolate = self.backends, self.policy.isolate
        provider = self._provider(index)
        screening = guards.Screening()
        if spec.guarded:
            screen = functools.partial(guards.screen, provider, store=backends.store)
            screening = spec.model.load(screen, reread=False)
        backends.runtime_for(spec)  # A model that is too new needs no probe to say so.
        if screening.refusal:
            if self.usage.is_new and (mistake := _defect_of(spec)):
                raise mistake
            raise Rejection(
                "failed", screening.refusal, "verify=False, or UORT_VERIFY=0, uses it unchecked"
            )
        spec = spec._replace(cut=screening.cut)
        probes.prove(backends, spec.provider, spec.provider_options)
        # After a death, the provider first has to get through a run in a worker.
        quarantined = bool(verdict.known.deaths) and not isolate and backends.can_isolate(spec)
        loads_again = spec.checked or screening.guard or isolate or spec.shapes or spec.bounds
        if loads_again:
            spec.reference.keep_copy()
        if screening.guard:
            self.reference.expect_diversions()
        # A cache would make a refusal happen twice.
        spec = spec._replace(cached=not verdict.known.refused, fills_cache=self._fills_cache(spec))
        backend = self._load(spec, verdict, backends, isolate or quarantined, index == self.last)
        watcher = None
        if spec.checked:
            twin = spec._replace(options=spec.options.without(WRITES_FILES))
            open_twin = functools.partial(backends.open, twin, isolate=isolate)
            watcher = monitor.Monitor(
                spec,
                backend.description,
                verdict,
                self.reference,
                self.usage,
                open_twin if notices_extra_runs(spec) else None,
                always=self.policy.verify == "always",
                patient=self._patient,
                is_stock=self._is_stock(spec),
                prepared=backends.store.prepared,
                timed_since=timed_since,
            )
        reads_devices = not (backend.description.on_cpu or backend.pid)
        return ActiveProvider(
            index,
            spec,
            verdict,
            backend,
            backend.description,
            screening.guard,
            watcher,
            quarantined=quarantined,
            needs_host_inputs=not reads_devices and self.has_device(range(len(self.specs))),
        )

    def passed_over(self, index: int, error: Exception, doing: str) -> PassedOver:
        """Return the event for a provider that raised an error. `doing` says when it did."""
        spec = self.specs[index]
        rejection = history.rejection_for(error, doing, self._verdicts.get(index), self.backends)
        attempt = Attempt(spec.provider, rejection.outcome, rejection.reason, rejection.fix)
        if spec.accuracy and attempt.outcome in ("wrong", "failed"):  # Its plain set-up is next.
            fix = for_reader("run `uort tune` again, with inputs like these among the samples")
            reason = f"as tuned ({spec.tuned}), {attempt.reason}"
            attempt = Attempt(spec.provider, attempt.outcome, reason, fix)
        can_grow = self.base.reference.original.facts.dynamic and not self.backends.store.prepared
        return PassedOver(index, attempt, rejection.retime_at if can_grow else 0)

    def dead_end(self, attempts: Mapping[int, Attempt], error: Exception | None) -> UortError:
        """Return the error for a session with no provider left. `error` is the last one's."""
        tried = [attempt for _, attempt in sorted(attempts.items())]
        reasons = "; ".join(f"{attempt.provider}: {attempt.reason}" for attempt in tried)
        ours: UortError = ProviderError(f"the session cannot use {reasons}", tried[-1].fix)
        if tried[-1].provider == CPU:
            if too_new := mistakes.too_new_for_carried(self.base.reference.original):
                return too_new  # And no worker could serve it.
            if isinstance(error, faults.ProviderFault):
                ours = ModelError(f"no provider can run the model. {reasons}")
        return ours if error is None else faults.blend(ours, faults.original(error))

    def has_device(self, indices: Iterable[int]) -> bool:
        """Say whether any of these providers is available and computes on a GPU or an NPU."""
        return any(self._is_usable_device(self.specs[index].provider) for index in indices)

    def _is_usable_device(self, name: str) -> bool:
        registry = self.backends.registry
        return registry.availability(name).available and not registry.provider(name).on_cpu

    def _load(
        self, spec: SessionSpec, verdict: Verdict, backends: Backends, isolate: bool, is_last: bool
    ) -> Backend:
        """Create the session, and record what came of it."""
        model, began = spec.model.original, time.perf_counter()
        try:
            with contextlib.nullcontext() if isolate else verdict.watching("compiling"):
                tries = TRIES_OF_THE_LAST if is_last else TRIES
                backend = backends.open(spec, isolate=isolate, tries=tries)
            admission.require_nodes(backends.registry.provider(spec.provider), backend.description)
        except faults.ProviderFault as fault:
            if mistake := _defect_of(spec):
                raise mistake from fault.error
            history.note_refusal(verdict, fault, model)
            raise
        except Rejection as rejection:
            history.note_refusal(verdict, rejection, model)
            raise
        history.note_start(spec, verdict, backend.description, time.perf_counter() - began)
        return backend

    def _reason_to_defer(self, index: int, state: State) -> str | None:
        """Say why a provider is left to the background while a later one stands in, if it is."""
        spec, has_answered = self.specs[index], state.active is not None
        writes_files = not self.base.options.attributes.keys().isdisjoint(WRITES_FILES)
        if self._patient or index == self.last or writes_files:  # Those must come from one session.
            return None
        is_ready = history.is_ready(spec, self.verdict(index), self.backends)
        subject = self._provider(index), spec.model.original, self.backends.store
        if spec.guarded and not is_ready and guards.is_known_to_refuse(*subject):
            return None  # Saying so now costs nothing, and leaves no work for later.
        if self.policy.background:
            return PREPARING if self._has_stand_in(index, state) and not is_ready else None
        if not spec.timed_aside:  # It is waited for, unless the session could stay where it is.
            return PREPARING if state.phase != "between" else None
        seconds = self.worth_starting_at(index)
        if not has_answered and is_ready and seconds == 0 and not self._would_answer_later(index):
            return None
        if self.is_overdue(index):
            return "the first call will wait for it, since earlier runs ended before it was tried"
        step = "loaded" if is_ready else "tried"
        when = (
            f"once this session has run for {seconds:.1f} s" if seconds else "after the next call"
        )
        return f"it will be {step} in the background {when}, so that a short run is not slowed"

    def _would_answer_later(self, index: int) -> bool:
        """Say whether a provider that is ready would give the first answer after the CPU one."""
        spec = self.specs[index]
        timing = monitor.timing_of(spec, self.verdict(index))
        gain = 1 - timing.ratio if timing else 0
        return _loads_libraries(spec) and not self.usage.first_call_repays_libraries(gain)

    def _is_stock(self, spec: SessionSpec) -> bool:
        """Say whether the program lists one of the runtime's own providers, and asks no check."""
        is_own = self.backends.registry.provider(spec.provider).upstream and spec.form is None
        return is_own and spec.provider in self.policy.listed and not self.policy.verify

    def _has_stand_in(self, index: int, state: State) -> bool:
        """The CPU provider stands in, or another device for one that takes minutes to build."""
        provider = self._provider(index)
        slow_build_above = any(self._provider(at).slow_build for at in state.pending if at < index)
        return provider.slow_build or provider.on_cpu or not slow_build_above

    def _fills_cache(self, spec: SessionSpec) -> bool:
        """Say whether to store what is compiled. For the CPU provider, that slows the start."""
        is_worthwhile = not self.usage.is_new and spec.model.original.size < _LARGEST_TO_FILL
        return self._patient or not spec.is_reference or is_worthwhile

    def _provider(self, index: int) -> Provider:
        return self.backends.registry.provider(self.specs[index].provider)


def notices_extra_runs(spec: SessionSpec) -> bool:
    """Say whether UORT's own runs would fill the program's profile or use up its random numbers."""
    random = spec.model.original.facts.random_outputs
    return bool(random) or "enable_profiling" in spec.options.attributes


def _loads_libraries(spec: SessionSpec) -> bool:
    """Say whether this process has yet to load the libraries of a provider on the processor."""
    return spec.provider not in defaults.registered


def _defect_of(spec: SessionSpec) -> UortError | None:
    """Return the reason why no provider could load the model, if there is one."""
    if mistakes.too_new_for_carried(spec.model.original):
        return None  # The stock runtime may be newer.
    return mistakes.of_model(spec.model.current(), spec.options)
