"""Compiling, checking and timing a better provider while the session answers from another.

One daemon thread does the work, mostly by driving low-priority workers. It changes no session: it
hands events to the chain. Calling threads only `offer` it their inputs.
"""

import os
import threading
import weakref
from collections.abc import Callable

from uort._backends import faults, tensors
from uort._backends.backend import Call, compute
from uort._backends.workers import Launcher
from uort._cache import compiled
from uort._guards.guards import Guard
from uort._sessions import history
from uort._sessions.active import ActiveProvider
from uort._sessions.calls import ProgramCall
from uort._sessions.ladder import Ladder, notices_extra_runs
from uort._sessions.state import Event, PassedOver, Ready, State
from uort._verify import evidence
from uort._verify.reference import Reference

_HEAD_START = 1.0
"""The work begins after the first answer, or after this many seconds without one."""
_LONGEST_IDLE = 30
_MOST_BLANKS = 20
_MOST_SAMPLES = 4


class _Cancelled(BaseException):
    """Ends the thread, wherever it is."""


class BackgroundTask:
    """Prepares a session's pending providers, best first, until one passes.

    `report` is a method of the chain. It gets each event, and None at the end. The task ends with
    that chain or with the program, and keeps neither alive. Without `start`, it waits for the first
    call.
    """

    def __init__(
        self, ladder: Ladder, state: State, report: Callable[[Event | None], None], *, start: bool
    ) -> None:
        self._ladder, self._indices, self._timed_since = ladder, state.pending, state.timed_since
        self._report = weakref.WeakMethod(report)
        backends = ladder.backends
        self._backends = backends.using(Launcher(low_priority=True), backends.time_limit)
        self._sample = Call(None, {})
        self._offered, self._blanks, self._process = threading.Event(), 0, os.getpid()
        self._thread = threading.Thread(target=self._work, name="uort-background", daemon=True)
        self._starting = threading.Lock()
        self._finalizer = weakref.finalize(report.__self__, self.cancel)  # type: ignore[attr-defined]
        if start:
            self._start()

    @property
    def alive(self) -> bool:
        """Whether it still has work to do."""
        return self._finalizer.alive and not self._backends.launcher.closed

    def offer(self, call: ProgramCall) -> None:
        """Copy the input of a call that has been answered, if a sample is wanted."""
        if self._offered.is_set():
            return
        self._start()
        if (feed := call.try_copy_inputs()) is None:
            return
        is_blank = evidence.why_uninformative(feed) is not None
        self._blanks += is_blank
        if not is_blank or self._blanks > _MOST_BLANKS:
            self._sample = Call(None, feed)
            self._offered.set()

    def cancel(self) -> None:
        """Kill the workers, and remove what they had half compiled."""
        if os.getpid() == self._process:
            self._backends.launcher.close()
            self._offered.set()
            compiled.remove_unsealed(self._backends.store)

    def _start(self) -> None:
        if self._starting.acquire(blocking=False):
            self._thread.start()

    def _work(self) -> None:
        self._offered.wait(_HEAD_START)
        try:
            for index in self._indices:
                isolate = self._backends.can_isolate(self._ladder.specs[index])
                self._send(event := self._outcome(index, isolate=isolate))
                if isinstance(event, Ready):
                    break
            self._finalizer.detach()
            self._send(None)
        except _Cancelled:
            return

    def _outcome(self, index: int, *, isolate: bool) -> Ready | PassedOver:
        """Try a provider: in a worker, unless the device has no room for one."""
        doing, trial = history.LOADING, None
        try:
            trial = self._open_for_trial(index, isolate=isolate)
            doing = history.RUNNING
            self._try_samples(trial)
            doing, trial = history.LOADING, None
            return Ready(self._open_for_program(index))
        except Exception as error:
            self._stop_if_cancelled()
            if not (isolate and self._found_no_room(index, error)):
                return self._ladder.passed_over(index, error, doing)
        del trial  # Its worker must let go of the device first.
        return self._outcome(index, isolate=False)

    def _found_no_room(self, index: int, error: Exception) -> bool:
        """Say whether a device refused a worker's context. This process may have one already."""
        kind = faults.describe(error, history.LOADING).kind
        is_refusal = kind in ("device busy", "out of memory")
        return is_refusal and self._ladder.has_device([index]) and not self._ladder.policy.isolate

    def _open_for_trial(self, index: int, *, isolate: bool) -> ActiveProvider:
        """Compile the model, and wait until the program has made a call to try it on."""
        ladder, backends = self._ladder, self._backends
        reference = Reference(ladder.base, backends, isolate=isolate)
        while True:
            self._stop_if_cancelled()
            trial = ladder.open(index, backends, reference, self._timed_since, isolate=isolate)
            if self._offered.wait(_LONGEST_IDLE):
                if trial.monitor:
                    reference.find()  # So that starting its worker is no part of a check's cost.
                return trial
            del trial  # No call has come, as in a parent that only forks, so its worker may go.
            self._offered.wait()

    def _try_samples(self, trial: ActiveProvider) -> None:
        """Run, check and time the program's inputs until the provider is settled or rejected."""
        backend, monitor = trial.backend, trial.monitor
        names = [output.name for output in trial.description.signature.outputs]
        if trial.spec.options.custom_operators:
            return
        for _ in range(_MOST_SAMPLES):
            call = self._next_sample(trial.guard)._replace(output_names=names)
            with trial.verdict.first_run(in_worker=bool(backend.pid)):
                got = dict(zip(names, compute(backend, call), strict=True))
            if monitor is None or monitor.is_settled(may_time=True):
                break
            if rejection := monitor.check(backend, call, got, may_time=True).rejection:
                raise rejection
            if monitor.is_settled(may_time=True) or self._blanks > _MOST_BLANKS:
                break
            self._offered.clear()
        backend.settle()

    def _open_for_program(self, index: int) -> ActiveProvider:
        """Load what the trial left in the cache, and warm it up."""
        self._stop_if_cancelled()
        ladder, spec = self._ladder, self._ladder.specs[index]
        elements = tensors.elements(self._sample.feed)
        history.consult(spec, ladder.verdict(index), ladder.backends, elements)
        active = ladder.open(
            index,
            ladder.backends,
            ladder.reference,
            self._timed_since,
            isolate=ladder.policy.isolate,
        )
        if not (notices_extra_runs(spec) or spec.options.custom_operators):
            compute(active.backend, self._sample)
        if active.monitor:
            active.monitor.time_soon()
        return active

    def _next_sample(self, guard: Guard | None) -> Call:
        """Wait for an input that the provider would be given."""
        while True:
            self._stop_if_cancelled()
            self._offered.wait()
            self._stop_if_cancelled()
            if not (guard and guard(self._sample.feed)):
                return self._sample
            self._offered.clear()

    def _send(self, event: Event | None) -> None:
        self._stop_if_cancelled()
        if report := self._report():
            report(event)

    def _stop_if_cancelled(self) -> None:
        if self._backends.launcher.closed:
            raise _Cancelled
