"""Prepares a better provider in the background, while the session answers from another.

One daemon thread does it, mostly by waiting for a worker that gives way. It changes no session: it
hands events to the chain. Calling threads only `offer` it their inputs. Until the work is worth
doing there is no thread, and nothing of it is even imported.

A program that fills its cores may always end before the work does. Once that is overdue, one
session's first call waits for as long as the thread can get on without the program.
"""

import contextlib
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from uort._backends import faults, probes, tensors
from uort._backends.backend import Call, Feed, compute
from uort._backends.factory import Backends
from uort._backends.workers import Launcher
from uort._cache import compiled, digests, locks
from uort._host import timers
from uort._host.resources import Priority
from uort._sessions import history
from uort._sessions.active import ActiveProvider
from uort._sessions.calls import ProgramCall
from uort._sessions.ladder import PREPARING, Ladder, notices_extra_runs
from uort._sessions.state import Event, PassedOver, Ready, State
from uort._verify import evidence
from uort._verify.rejection import Rejection

if TYPE_CHECKING:
    from uort._sessions.rehearsal import Rehearses

_HEAD_START = 1.0
"""Work that is wanted at once begins after the first answer, or this many seconds without one."""
_LONGEST_IDLE = 30
_MOST_BLANKS = 20
_MOST_ROUNDS = 8
_SAMPLES, _SAMPLE_SECONDS = 3, 0.1
"""A round has a few consecutive inputs, since a new shape has its cost, unless they take longer."""
_POLL = 1.0
_LONGEST_STARVING = 60
"""Work that idle time has not finished in these seconds gets a share of the processor.
That costs the program a few seconds, which by then is a small part of its time."""
_LONGEST_WARM_UP = 0.1
"""On the program's own processor, a longer extra run delays its calls more than a cold start."""


class _Cancelled(BaseException):
    """Ends the thread, wherever it is."""


class BackgroundTask:
    """Prepares the best of a session's pending providers, once that is worth doing.

    `report` is a method of the chain. It gets each event, and None at the end. The task ends with
    that chain or with the program, and keeps neither alive. Without `start`, it waits for a call.
    """

    def __init__(
        self, ladder: Ladder, state: State, report: Callable[[Event | None], None], *, start: bool
    ) -> None:
        self._ladder, self._index, self._timed_since = ladder, state.pending[0], state.timed_since
        self._spec, self._usage = ladder.specs[self._index], ladder.usage
        self._starts_at = ladder.worth_starting_at(self._index)
        self._report = weakref.WeakMethod(report)
        self._caller_may_go_on = threading.Event()
        if not ladder.is_overdue(self._index):
            self._caller_may_go_on.set()
        self._backends = self._backends_at(self._priority())
        self._doing = history.LOADING
        self._samples: list[Feed] = []
        self._wants_samples, self._blanks = True, 0
        self._offered, self._cancelled = threading.Event(), threading.Event()
        self._process, self._starting = os.getpid(), threading.Lock()
        self._finalizer = weakref.finalize(report.__self__, self.cancel)  # type: ignore[attr-defined]
        if start and ladder.policy.background:
            self._start()

    @property
    def alive(self) -> bool:
        """Whether it still has work to do."""
        return self._finalizer.alive and not self._cancelled.is_set()

    def offer(self, call: ProgramCall) -> None:
        """Hear of an answered call: begin if it is time, and copy its input if one is wanted."""
        seconds = self._usage.seconds
        if seconds < self._starts_at or not self._wants_samples:
            return
        is_optional = self._spec.timed_aside
        if is_optional and faults.memory_is_short(self._spec.model.original.size):
            self._starts_at = 2 * seconds
            self._release_caller()
            return
        is_blank = not call.uses_device() and evidence.why_uninformative(call.feed) is not None
        self._blanks += is_blank
        if is_blank and (is_optional or self._blanks <= _MOST_BLANKS):
            if is_optional and self._blanks > _MOST_BLANKS:
                self._starts_at = 1.1 * seconds  # So that looking costs next to nothing.
        elif (feed := call.try_copy_inputs()) is not None:
            self._keep(feed)
        if self._samples or self._is_waited_for or not is_optional:
            self._start()

    def cancel(self) -> None:
        """Kill the workers, and remove what they had half compiled."""
        if os.getpid() == self._process:
            self._cancelled.set()
            self._backends.launcher.close()
            self._offered.set()
            if self._starting.locked():
                compiled.remove_unsealed(self._backends.store)

    @property
    def _is_waited_for(self) -> bool:
        return not self._caller_may_go_on.is_set()

    def _release_caller(self) -> None:
        """Let the program go on, and have any workers that start from now give way to it."""
        if self._is_waited_for:
            self._caller_may_go_on.set()
            self._backends.launcher.priority = "low"

    def _priority(self) -> Priority:
        """Choose the workers' priority. A guess takes the program's time only if that helps."""
        if self._is_waited_for:
            return "normal"
        is_guess = self._spec.timed_aside and not self._ladder.policy.background
        return "idle" if is_guess and not self._usage.outlasts_a_slow_load else "low"

    def _backends_at(self, priority: Priority) -> Backends:
        backends = self._ladder.backends
        return backends.using(Launcher(priority=priority), backends.time_limit)

    def _keep(self, feed: Feed) -> None:
        self._samples.append(feed)
        varies = self._spec.timed_aside and self._spec.model.original.facts.dynamic
        has_time = len(self._samples) * self._usage.typical_call < _SAMPLE_SECONDS
        self._wants_samples = varies and has_time and len(self._samples) < _SAMPLES
        self._offered.set()

    def _start(self) -> None:
        if not self._starting.acquire(blocking=False):
            return
        if timers.try_thread(self._work, "uort-background") and self._is_waited_for:
            with self._ladder.waiting_for(self._index):
                self._caller_may_go_on.wait()

    def _work(self) -> None:
        self._offered.wait(0 if self._is_waited_for else _HEAD_START)
        try:
            self._send(self._ladder.passed_over(self._index, Rejection("pending", PREPARING), ""))
            event = self._outcome(isolate=self._backends.can_isolate(self._spec))
            self._samples = []
            self._send(event)
            self._finalizer.detach()
            self._send(None)
        except _Cancelled:
            return
        finally:
            self._caller_may_go_on.set()

    def _outcome(self, *, isolate: bool) -> Ready | PassedOver:
        """Try the provider: in a worker, unless its device has no room for one."""
        self._doing = history.LOADING
        try:
            with self._turn():
                if not self._is_ready():
                    self._rehearse(isolate=isolate)
            self._doing = history.LOADING
            return Ready(self._open_for_program())
        except Exception as error:
            self._stop_if_cancelled()
            if not (isolate and self._found_no_room(error)):
                return self._ladder.passed_over(self._index, error, self._doing)
        return self._outcome(isolate=False)

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        """Of all the processes that share a cache, let one at a time do optional work."""
        store, key = self._backends.store, digests.of_value("rehearsal")
        while self._spec.timed_aside and store.can_write("running") and not self._is_ready():
            with locks.if_free(store, "running", key) as ours:
                if ours:
                    yield
                    return
            self._release_caller()
            self._cancelled.wait(_POLL)
            self._stop_if_cancelled()
        yield

    def _is_ready(self) -> bool:
        """Say whether nothing is left to rehearse. Raises Rejection if the record rules it out."""
        ladder, verdict = self._ladder, self._ladder.verdict(self._index)
        verdict.refresh()
        elements = max(map(tensors.elements, self._samples), default=0)
        history.consult(self._spec, verdict, ladder.backends, elements)
        return history.is_ready(self._spec, verdict, ladder.backends)

    def _rehearse(self, *, isolate: bool) -> None:
        """Rehearse the provider. If its workers starve, go on at low priority."""
        if self._is_waited_for:  # Even if the program is killed meanwhile, its next run is spared.
            self._usage.note_preparation_done()
        else:
            self._usage.note_preparation_begun()
        try:
            with self._limit_on_starving():
                self._run_rounds(isolate=isolate)
        except Exception:
            if not self._backends.launcher.closed:
                raise
            self._backends = self._backends_at("low")
            self._run_rounds(isolate=isolate)
        finally:
            if not self._cancelled.is_set():
                self._usage.note_preparation_done()

    def _limit_on_starving(self) -> contextlib.AbstractContextManager[None]:
        """Kill workers that have only idle time, before they could be taken for hung."""
        launcher = self._backends.launcher
        if launcher.priority != "idle":
            return contextlib.nullcontext()
        patience = min(_LONGEST_STARVING, self._backends.time_limit / 2)
        return timers.meanwhile(patience, launcher.close, repeat=False)

    def _run_rounds(self, *, isolate: bool) -> None:
        self._doing = history.LOADING
        rehearsal = self._compile(isolate=isolate)
        self._doing = history.RUNNING
        for _ in range(_MOST_ROUNDS):
            if not self._offered.is_set():
                self._release_caller()
            while not self._offered.wait(_LONGEST_IDLE):  # As in a parent that only forks.
                del rehearsal
                self._offered.wait()
                rehearsal = self._compile(isolate=isolate)
            self._stop_if_cancelled()
            self._wants_samples = False
            if rehearsal.examine(self._samples) or self._blanks > _MOST_BLANKS:
                return
            self._offered.clear()
            self._samples, self._wants_samples = [], True
        if self._spec.timed_aside:
            raise Rejection("failed", "it could not be checked on this program's inputs")

    def _compile(self, *, isolate: bool) -> "Rehearses":
        from uort._sessions.rehearsal import Rehearsal, RemoteRehearsal

        ladder, spec, backends = self._ladder, self._spec, self._backends
        self._stop_if_cancelled()
        backends.runtime_for(spec)  # A model that is too new needs no probe to say so.
        probes.prove(backends, spec.provider, spec.provider_options)
        if isolate:
            return RemoteRehearsal(ladder, self._index, backends, self._timed_since)
        return Rehearsal(
            ladder.base, spec, backends, self._timed_since, ladder.verdict(self._index)
        )

    def _found_no_room(self, error: Exception) -> bool:
        """Say whether a device refused a worker's context. This process may have one already."""
        is_refusal = faults.describe(error, self._doing).kind in ("device busy", "out of memory")
        ladder = self._ladder
        return is_refusal and ladder.has_device([self._index]) and not ladder.policy.isolate

    def _open_for_program(self) -> ActiveProvider:
        """Load what the rehearsal left in the cache, and warm it up."""
        self._stop_if_cancelled()
        spec, samples = self._spec, self._samples[:1]
        active = self._ladder.open(self._index, self._timed_since)
        if active.guard:
            self._ladder.reference.load_if_kept()
        holds_up_calls = spec.timed_aside and self._usage.typical_call > _LONGEST_WARM_UP
        if not (holds_up_calls or notices_extra_runs(spec) or spec.options.custom_operators):
            self._doing = history.RUNNING
            for feed in samples:
                if not (active.guard and active.guard(feed)):
                    compute(active.backend, Call(None, feed))
        return active

    def _send(self, event: Event | None) -> None:
        self._stop_if_cancelled()
        if report := self._report():
            report(event)

    def _stop_if_cancelled(self) -> None:
        if self._cancelled.is_set():
            raise _Cancelled
