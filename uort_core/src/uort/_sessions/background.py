"""Compiling, checking and timing a better provider while the session answers from another."""

import contextlib
import copy
import functools
import os
import threading
import weakref
from collections.abc import Callable

from uort._backends import error_mapping, tensors
from uort._backends.backend import Call, Feed
from uort._backends.workers import Launcher
from uort._cache import compiled
from uort._guards.guards import Guard
from uort._sessions import activation
from uort._sessions.attempts import Attempts
from uort._verify import admission, evidence
from uort._verify.admission import Rejection
from uort._verify.reference import Reference
from uort._worker.errors import WorkerDied

_HEAD_START = 1.0
"""The work begins after the first answer, or after this many seconds without one."""
_LONGEST_IDLE = 30
_MOST_BLANKS = 20
_MOST_SAMPLES = 4


class _Cancelled(BaseException):
    """Ends the thread, wherever it is."""


class BackgroundTask:
    """A thread that drives low-priority workers, and hands each provider that passes to `promote`.

    It ends with its session or with the program, and does not keep either alive.
    """

    def __init__(
        self, attempts: Attempts, indices: list[int], promote: Callable[..., bool], *, start: bool
    ) -> None:
        self._attempts, self._indices = attempts, indices
        self._promote = weakref.WeakMethod(promote)
        backends = attempts.backends
        self._backends = backends.using(Launcher(low_priority=True), backends.time_limit)
        self._sample: Feed = {}
        self._offered, self._blanks, self._process = threading.Event(), 0, os.getpid()
        self._thread = threading.Thread(target=self._work, name="uort-background", daemon=True)
        self._starting = threading.Lock()
        self._finalizer = weakref.finalize(promote.__self__, self.cancel)  # type: ignore[attr-defined]
        if start:
            self._start()

    @property
    def alive(self) -> bool:
        """Whether it still has work to do."""
        return self._finalizer.alive and not self._backends.launcher.closed

    def offer(self, feed: Feed) -> None:
        """The session has answered a call. Its input is copied if one is wanted."""
        if self._offered.is_set():
            return
        self._start()
        self._blanks += (blank := evidence.lack(feed) is not None)
        if not blank or self._blanks > _MOST_BLANKS:
            arrays = tensors.as_arrays(tensors.on_host(feed))
            plain = {name: v for name, v in arrays.items() if not hasattr(v, "is_tensor")}
            self._sample = tensors.like(feed, copy.deepcopy(plain))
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
                if self._passes(index) and self._hand_over([index]):
                    break
            self._finalizer.detach()
            self._hand_over([])
        except _Cancelled:
            return

    def _passes(self, index: int) -> bool:
        try:
            self._prepare(index)
        except Exception as error:
            self._stop_if_cancelled()
            if isinstance(error, WorkerDied):
                error = activation.crashed(error, self._attempts.verdict(index), self._backends)
            elif not isinstance(error, Rejection):
                name = self._attempts.specs[index].provider
                failure = error_mapping.of_provider(
                    self._backends.registry, name, error, "during a run"
                )
                error = Rejection("failed", failure.reason, getattr(error, "fix", ""))
            with contextlib.suppress(Warning):  # The program made it an error, but is not here.
                self._attempts.leave(index, error)
            return False
        return True

    def _prepare(self, index: int) -> None:
        spec, backends = self._attempts.specs[index], self._backends
        isolate = backends.can_isolate(spec)
        reference = Reference(self._attempts.base, backends, isolate=isolate)
        activate = functools.partial(
            self._attempts.activate, index, backends, reference, isolate=isolate
        )
        self._stop_if_cancelled()
        active = activate()
        if not self._offered.wait(_LONGEST_IDLE):  # As in a parent that only forks.
            del active
            self._next_sample(None)
            active = activate()
        for _ in range(_MOST_SAMPLES):
            call = Call(None, self._next_sample(active.guard))
            if active.monitor is None or active.monitor.settled:
                admission.first_run(active.backend, active.verdict, call)
                break
            reference.find()  # So that starting a worker does not count as the cost of a check.
            active.monitor.run(active.backend, call, lambda: None)
            if active.monitor.settled or self._blanks > _MOST_BLANKS:
                break
            self._offered.clear()
        active.settle()

    def _next_sample(self, guard: Guard | None) -> Feed:
        """Wait for an input that the provider would be given."""
        while True:
            self._stop_if_cancelled()
            self._offered.wait()
            self._stop_if_cancelled()
            if not (guard and guard(self._sample)):
                return self._sample
            self._offered.clear()

    def _hand_over(self, indices: list[int]) -> bool:
        self._stop_if_cancelled()
        promote, sample = self._promote(), self._sample
        return promote is None or promote(indices, tensors.elements(sample), Call(None, sample))

    def _stop_if_cancelled(self) -> None:
        if self._backends.launcher.closed:
            raise _Cancelled
