"""The fallback chain: which provider is active, in what state, and why not those before it.

docs/architecture.md draws the states.
"""

import enum
import threading
from collections.abc import Iterable, Sequence
from time import perf_counter
from typing import Any

from uort._backends import error_mapping, lifetime, tensors
from uort._backends.backend import Backend, Call, Feed
from uort._backends.factory import Backends
from uort._backends.spec import SessionSpec
from uort._errors import UortError, UsageError
from uort._sessions import activation
from uort._sessions.activation import ActiveProvider
from uort._sessions.attempts import Attempts
from uort._sessions.background import BackgroundTask
from uort._sessions.explanation import Attempt, Explanation
from uort._sessions.plan import Policy
from uort._sessions.reporter import Reporter
from uort._verify import admission, evidence
from uort._verify.admission import Rejection
from uort._verify.reference import Reference
from uort._worker.errors import WorkerDied


class State(enum.Enum):
    """Where the active provider stands."""

    QUARANTINED = "It once killed a process, so its first call runs in a worker."
    ON_TRIAL = "Calls take turns, until one has run and, where that is asked, been checked."
    RUNNING = "Calls go straight through, unless a guard objects or a check is due."
    REJECTED = "It may not be used, and no other has taken over. Every call tries them again."


_RUNNING = State.RUNNING


class FallbackChain:
    """The one owner of a session's state. `base` is the plain CPU spec that `specs` came from."""

    def __init__(
        self,
        base: SessionSpec,
        specs: Sequence[SessionSpec],
        policy: Policy,
        backends: Backends,
        reporter: Reporter,
    ) -> None:
        self.base, self.policy, self.backends, self.reporter = base, policy, backends, reporter
        self.specs = specs
        self._calls = self._checked_calls = self._diverted_calls = 0
        self._diversion = ""
        self.reference = Reference(base, backends, isolate=policy.isolate)
        self._attempts = Attempts(base, specs, policy, backends, self.reference, reporter)
        self._rematch_at = 0
        self._background: BackgroundTask | None = None
        self._lock = threading.RLock()
        self._install(self._attempts.first_from(0, falls_back=self.falls_back()))
        lifetime.watch(self)

    @property
    def active(self) -> ActiveProvider:
        """The provider that takes the next call."""
        return self._current[1]

    def run(self, output_names: Any, feed: Any, run_options: Any = None) -> Any:
        """`InferenceSession.run`. Each turn of the loop is in a new state."""
        self._calls += 1
        while True:
            state, active = self._current
            monitor = active.monitor
            try:
                if self._rematch_at and self._rematch(feed):
                    continue
                if active.guard and (reason := active.guard(feed)):
                    return self._divert(reason, Call(output_names, feed, run_options))
                due = monitor is not None and monitor.due(feed)
                if due or state is not _RUNNING:
                    call = Call(output_names, feed, run_options)
                    if (outputs := self._attend(state, active, call, due)) is None:
                        continue
                elif monitor:
                    began = perf_counter()
                    outputs = active.backend.run(output_names, feed, run_options)
                    monitor.schedule.busy += perf_counter() - began
                else:
                    outputs = active.backend.run(output_names, feed, run_options)
                if background := self._background:
                    background.offer(feed)
                return outputs
            except (UsageError, Warning):
                raise
            except Exception as error:
                call = Call(output_names, feed, run_options)
                if (outputs := self._recover(active, error, call)) is not None:
                    return outputs

    def is_routine(self, feed: Feed) -> bool:
        """Whether `run` would only pass this input on. If so, it counts as a call."""
        state, active = self._current
        diverted = active.guard and active.guard(feed)
        due = active.monitor and active.monitor.due(feed)
        routine = state is _RUNNING and not (diverted or due or self._background)
        self._calls += routine
        return routine

    def keep_device(self) -> None:
        """The program is about to bind memory, so it needs its device, and in this process."""
        pending, background = self._attempts.pending(self.active.index), self._background
        if background and self.active.description.on_cpu and self._attempts.device_among(pending):
            background.cancel()
            self.promote(pending)
        with self._lock:
            state, active = self._current
            if state is State.QUARANTINED:
                self._end_quarantine(active)
            if self.active.monitor and not self.active.description.on_cpu:
                self.active.monitor.timed = False

    def promote(
        self, indices: Iterable[int], elements: int = 0, warm_up: Call | None = None
    ) -> bool:
        """Move up to the first of these providers that will do now. Calls go on meanwhile."""
        better = self._attempts.better_than(self.active, indices, elements, warm_up)
        with self._lock:
            if better and better.index < self.active.index:
                self._install(better)
            else:
                self._plan_ahead()
        return better is not None

    def objection(self, index: int, feed: Feed) -> str | None:
        """Why a provider that is or was active must not answer this input, if it must not."""
        state, active = self._current
        if index < active.index or state is State.REJECTED:
            rejection = self._attempts.rejection(index)
            return rejection.reason if rejection.outcome == "wrong" else None
        return active.guard(feed) if active.guard and index == active.index else None

    def explain(self) -> Explanation:
        """Where the session runs now, and why."""
        active = self.active
        described, monitor = active.description, active.monitor
        nodes = {name: sum(ops.values()) for name, ops in described.operators.items()}
        notes = [*self.reporter.notes, *(monitor.notes if monitor else ()), self._diversion]
        return Explanation(
            provider=max(nodes, key=nodes.__getitem__, default=active.spec.provider),
            attempts=(*self._attempts.before(active), Attempt(active.spec.provider, "running")),
            operators=described.operators,
            check=monitor.check if monitor else "off",
            notes=tuple(filter(None, [*notes, *described.notes])),
            tuned=active.spec.tuned,
            from_cache=described.from_cache,
            worker_pid=active.pid,
            precision=active.precision,
            calls=self._calls,
            checked_calls=self._checked_calls,
            diverted_calls=self._diverted_calls,
        )

    def falls_back(self) -> bool:
        """Whether a provider's error is a reason to try the next."""
        return True

    def on_change(self, active: ActiveProvider) -> None:
        """The provider has just become active, or given up its backend."""

    def after_fork(self) -> None:
        """Another thread may have held the lock, and the background one stayed in the parent."""
        self._lock, self._background = threading.RLock(), None
        self._plan_ahead(start=False)

    def _install(self, active: ActiveProvider) -> None:
        quarantined = active.verdict.known.deaths and active.pid and not self.policy.isolate
        self.on_change(active)
        self._current = State.QUARANTINED if quarantined else State.ON_TRIAL, active
        self.reporter.activated(self.explain(), active.description.notes)
        self._plan_ahead()

    def _plan_ahead(self, *, start: bool = True) -> None:
        """See to the providers above the active one that may yet take over."""
        self._rematch_at = self._attempts.rematch_at(self.active)
        if not (pending := self._attempts.pending(self.active.index)):
            self._background = None
        elif not (self._background and self._background.alive):
            self._background = BackgroundTask(self._attempts, pending, self.promote, start=start)

    def _attend(self, state: State, active: ActiveProvider, call: Call, due: bool) -> Any:
        """A call that needs more than passing on. None if the state changed while it waited."""
        monitor = active.monitor
        if monitor and state is _RUNNING:
            return monitor.run(active.backend, call, self._count_check)
        if monitor and state is State.ON_TRIAL and monitor.knows(call.feed):
            return active.backend.run(*call)
        with self._lock:
            if self._current != (state, active):
                return None
            if state is State.REJECTED:
                raise self._attempts.rejection(active.index)
            if monitor and (due or not monitor.settled):
                outputs = monitor.run(active.backend, call, self._count_check)
            else:
                outputs = admission.first_run(active.backend, active.verdict, call)
            active.settle()
            if state is State.QUARANTINED:
                self._end_quarantine(active)
            elif not monitor or monitor.settled:
                self._current = _RUNNING, active
            return outputs

    def _count_check(self) -> None:
        self._checked_calls += 1

    def _end_quarantine(self, active: ActiveProvider) -> None:
        active.verdict.note_survival()
        self._install(self._attempts.first_from(active.index))

    def _rematch(self, feed: Feed) -> bool:
        """Try a provider again, if the input has outgrown the one on which it was slower."""
        if (elements := tensors.elements(feed)) < self._rematch_at or evidence.lack(feed):
            return False
        with self._lock:
            if 0 < self._rematch_at <= elements:
                self._attempts.forget_losses()
                self.promote(range(self.active.index), elements)
        return True

    def _divert(self, reason: str, call: Call) -> Any:
        """Answer one call on the CPU provider."""
        reference = None if self.policy.strict else self.reference.find(keep=True)
        if reference is None:
            raise Rejection("wrong", reason)
        first, self._diverted_calls = not self._diversion, self._diverted_calls + 1
        self._diversion = f"Some calls ran on the CPU provider instead: {reason}"
        if first:
            self.reporter.log(self._diversion, explanation=self.explain().to_dict())
        return reference.run(call.output_names, tensors.on_host(call.feed), call.run_options)

    def _recover(self, failed: ActiveProvider, error: Exception, call: Call) -> Any:
        """Raise, or answer the call elsewhere, or step down and give None."""
        if isinstance(error, WorkerDied):
            error = activation.crashed(error, failed.verdict, self.backends)
        elif not isinstance(error, Rejection):
            provider = failed.spec.provider
            self._raise_if_callers(failed, error, call)
            failure = error_mapping.of_provider(
                self.backends.registry, provider, error, "during a run"
            )
            if isinstance(error, error_mapping.ShapeNotServed) and self.reference.find():
                return self._divert(str(error), call)
            if failure.kind == "out of memory":
                # A program that wrote its own list catches this, and shrinks its batch.
                if self.policy.strict or (self.policy.listed and failed.spec.named):
                    raise error
                if self.reference.find():
                    self.reporter.warn(
                        f"{provider} left one call to the CPU provider: {failure.reason}"
                    )
                    return self._divert(failure.reason, call)
            elif reference := self.reference.find():
                self._raise_if_rejected(reference, call)
            fix = error.fix if isinstance(error, UortError) else ""
            cause, error = error, Rejection("failed", failure.reason, fix)
            error.__cause__ = cause
        with self._lock:
            if failed is self.active:  # Or another thread has stepped down already.
                self._step_down(failed, error, tensors.elements(call.feed))
        return None

    def _raise_if_callers(self, failed: ActiveProvider, error: Exception, call: Call) -> None:
        if mistake := error_mapping.of_call(failed.description.signature, *call[:2]):
            raise error_mapping.blend(mistake, error) from None
        cancelled = getattr(call.run_options, "terminate", False)
        if failed.spec.is_reference or cancelled or not self.falls_back():
            raise error

    def _raise_if_rejected(self, reference: Backend, call: Call) -> None:
        """What the CPU provider rejects too, such as a bad index, is no provider's fault."""
        try:
            feed = tensors.on_host(call.feed)
        except Exception:  # It is on a device that has failed.
            return
        try:
            reference.run(call.output_names, feed, call.run_options)
        except Exception as rejection:
            raise rejection from None

    def _step_down(self, failed: ActiveProvider, error: Exception, elements: int) -> None:
        # Two copies of a model may not fit on a device, so the first goes before the next comes.
        below = range(failed.index + 1, len(self.specs))
        frees = not failed.description.on_cpu and self._attempts.device_among(below)
        if frees or (failed.spec.checked and failed.verdict.known.check == "wrong"):
            self._current = State.REJECTED, failed
        self._attempts.leave(failed.index, error)
        self.reference.release()
        _drop_tracebacks(error)
        if frees:
            failed.release()
            self.on_change(failed)
        self._install(self._attempts.first_from(failed.index + 1, elements))


def _drop_tracebacks(error: BaseException | None) -> None:
    """A traceback keeps the failed session and its outputs alive."""
    while error is not None:
        error = error.with_traceback(None).__cause__ or error.__context__
