"""What stands behind a routed `InferenceSession`, and moves it from one provider to the next."""

import contextlib
import threading
import weakref
from collections.abc import Sequence
from typing import Any

from uort._errors import UsageError
from uort._packs.contract import CPU
from uort._sessions import ladder, lifetime, mistakes, seat
from uort._sessions.explanation import Attempt, Explanation
from uort._sessions.ladder import Ladder
from uort._sessions.seat import Seat, StepDown
from uort._worker.errors import WorkerDied


class Supervisor:
    """The caller's session object mirrors the seated provider's, and sends its calls here."""

    def __init__(self, session: Any, providers: Ladder, notes: Sequence[str] = ()) -> None:
        self._session = weakref.ref(session)
        self.ladder = providers
        self._notes = tuple(notes)
        self._lock = threading.RLock()
        self._install(providers.climb_down(0, falls_back=session._enable_fallback))
        lifetime.watch(self)

    def run(self, output_names: Any, feed: Any, run_options: Any = None) -> Any:
        """`InferenceSession.run`. Each turn of the loop is on another provider."""
        while True:
            current = self.seat
            try:
                if self._rematch_at and seat.elements(feed) >= self._rematch_at:
                    self._rematch(current, seat.elements(feed))
                    continue
                if current.plain and not (current.guard and current.guard(feed)):
                    return current.backend.run(output_names, feed, run_options)
                rehearsing = current.verdict.suspect
                outputs = current.run(output_names, feed, run_options)
                if rehearsing and current.proven:
                    self.bring_home(current)
                return outputs
            except (UsageError, Warning):
                raise
            except Exception as error:
                self._recover(current, error, (output_names, feed, run_options))

    def bring_home(self, current: Seat) -> None:
        """End a rehearsal in a worker, and seat the same provider where it belongs."""
        with self._lock:
            if current is self.seat and not self.ladder.isolates:
                current.verdict.note_survival()
                self._install(self.ladder.climb_down(self._position(current)))

    def explain(self) -> Explanation:
        """Where the session runs now, and why."""
        current = self.seat
        described = current.backend.description
        nodes = {name: sum(ops.values()) for name, ops in described.operators.items()}
        left = [attempt for _, attempt in sorted(self.ladder.attempts.items())]
        return Explanation(
            provider=max(nodes, key=nodes.__getitem__, default=current.choice.provider),
            attempts=(*left, Attempt(current.choice.provider, "running")),
            operators=described.operators,
            check=current.check,
            notes=(*self._notes, *current.notes.values()),
            tuned=current.choice.variation.label if current.choice.variation else None,
            from_cache=described.from_cache,
            worker_pid=current.backend.pid,
        )

    def after_fork(self) -> None:
        """Another thread may have held the lock."""
        self._lock = threading.RLock()

    def _install(self, seated: Seat) -> None:
        described = seated.backend.description
        if (session := self._session()) is not None:
            vars(session).update(
                seated.backend.attributes(),
                _providers=described.providers,
                _provider_options=described.provider_options,
            )
        self.seat = seated
        self._rematch_at = min(self.ladder.rematches.values(), default=0)
        self.ladder.reporter.seated(self.ladder.model, self.explain())

    def _position(self, seated: Seat) -> int:
        return self.ladder.choices.index(seated.choice)

    def _rematch(self, current: Seat, elements: int) -> None:
        """The input has outgrown the one on which a better provider lost its race."""
        with self._lock:
            due = [at for at, size in self.ladder.rematches.items() if elements >= size]
            if current is self.seat and due:
                for at in due:
                    del self.ladder.rematches[at]
                self._rematch_at = 0
                with contextlib.suppress(Exception):  # The seated provider can simply carry on.
                    self._install(self.ladder.climb_down(min(due), elements=elements))

    def _recover(self, failed: Seat, error: Exception, call: tuple[Any, Any, Any]) -> None:
        """Seat the next provider, or raise if the fault is the caller's or there is none."""
        if isinstance(error, WorkerDied):
            error = ladder.crashed(error, failed.verdict)
        elif not isinstance(error, StepDown):
            self._raise_if_callers(failed, error, call)
            error = mistakes.blend(
                mistakes.as_provider_error(error, "during a run", ladder.FAILED_FIX), error
            )
        with self._lock:
            if failed is not self.seat:  # Another thread has stepped down already.
                return
            at = self._position(failed)
            if at == len(self.ladder.choices) - 1:
                raise self.ladder.dead_end(at, error) from error
            self.ladder.remember_loss(at, failed.verdict)
            self.ladder.reference.release()
            self.ladder.leave(at, error)
            self._install(self.ladder.climb_down(at + 1, elements=seat.elements(call[1])))

    def _raise_if_callers(self, failed: Seat, error: Exception, call: tuple[Any, Any, Any]) -> None:
        output_names, feed, run_options = call
        if mistake := mistakes.of_call(failed.backend.description.signature, output_names, feed):
            raise mistakes.blend(mistake, error) from None
        falls_back = getattr(self._session(), "_enable_fallback", True)
        cancelled = getattr(run_options, "terminate", False)
        if failed.choice.provider == CPU or cancelled or not falls_back:
            raise error
        # What the CPU provider rejects too, such as an index out of range, is no provider's fault.
        if reference := self.ladder.reference.find():
            try:
                reference.run(*call)
            except Exception as rejection:
                raise rejection from None
