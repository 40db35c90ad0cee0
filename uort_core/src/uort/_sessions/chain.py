"""Moves a session between the providers of its plan, and reports why it is where it is.

The chain turns what happens into events for the session's state, and reports each change. Opening a
provider can take minutes, so it is never done under the state's lock. Calling threads take turns
for it under `_moving`, and the background thread takes no turn at all: if its provider comes too
late, the state declines it.
"""

import contextlib
import functools
import threading
import time
import weakref
from collections.abc import Iterator
from typing import Any

from uort._backends import faults, lifetime, tensors
from uort._backends.backend import Feed
from uort._errors import UortError, UsageError
from uort._host import resources, timers
from uort._sessions import history
from uort._sessions import state as events
from uort._sessions.active import ActiveProvider
from uort._sessions.background import BackgroundTask
from uort._sessions.explanation import Attempt, Explanation
from uort._sessions.ladder import Ladder
from uort._sessions.reporter import Reporter
from uort._sessions.state import Event, SessionState, State
from uort._upstream import sessions
from uort._verify import evidence


class FallbackChain:
    """Keeps a program's session object on the best provider that will do."""

    def __init__(self, session: Any, ladder: Ladder, reporter: Reporter) -> None:
        self.ladder, self.reporter = ladder, reporter
        self._session = weakref.ref(session)
        first = State(timed_since=time.time())
        self.state = SessionState(first, functools.partial(_mirror, self._session))
        self.background: BackgroundTask | None = None
        self._make_locks()
        lifetime.watch(self)

    @property
    def active(self) -> ActiveProvider:
        """The provider in use, or the one that has just been left."""
        active = self.state.current.active
        assert active is not None, "a session is not handed out before it has a provider"
        return active

    @property
    def falls_back(self) -> bool:
        """Whether a provider's error is a reason to try the next. `disable_fallback` ends that."""
        return sessions.falls_back(self._session())

    def apply(self, event: Event) -> State:
        """Apply an event to the state, report what it changed, and return the new state."""
        before, after = self.state.apply(event)
        if after.active is not before.active or after.attempts != before.attempts:
            if after.phase != "between" and after.active and not after.active.guard:
                self.ladder.reference.release()
            self._prepare_pending()
            self._report(before, after)
        elif after.diverted_calls == 1 and before.diverted_calls == 0:
            self.reporter.log(after.notes["diverted"], explanation=self.explain().to_dict())
        return after

    def leave(self, active: ActiveProvider, error: Exception) -> None:
        """Stop using a provider, so that the next call opens another.

        Raises if it is the last, which then stays in use unless it is wrong.
        """
        ladder = self.ladder
        why = ladder.passed_over(active.index, error, history.RUNNING)
        if active.index < ladder.last or why.attempt.outcome == "wrong":
            # Two copies of a model may not fit on a device, so this one goes before the next comes.
            below = range(active.index + 1, len(ladder.specs))
            frees_device = not active.description.on_cpu and ladder.has_device(below)
            self.apply(events.Left(active, why.attempt, why.retime_at, frees_device))
        if active.index == ladder.last:
            raise ladder.dead_end({**self.state.current.attempts, active.index: why.attempt}, error)

    def provide_for(self, feed: Feed) -> State:
        """Make the moves that must precede a call, and return the state after them.

        That is between two providers only if the CPU session that stands by can answer meanwhile.
        """
        self._retime_if_outgrown(feed)
        while True:
            is_covered = self.move_on(feed)
            if (state := self.state.current).phase != "between" or is_covered:
                return state

    def move_on(self, feed: Feed) -> bool:
        """Open the next provider if one is needed. Say whether another thread is doing that."""
        state, ladder = self.state.current, self.ladder
        if state.phase != "between":
            return False
        has_device_below = ladder.has_device(range(state.next_index, len(ladder.specs)))
        if has_device_below or state.next_index > ladder.last or not ladder.reference.can_stand_in:
            del state
            self.open_next(feed)
            return False
        is_ours = self._opening_aside.acquire(blocking=False)
        if is_ours and not timers.try_thread(self._open_aside, "uort-next"):
            self._opening_aside.release()  # The CPU session answers, and the next call tries again.
        return True

    def pass_milestone(self) -> None:
        """Record the running time, and have the CPU session ready for a program that goes on."""
        self.ladder.usage.save()
        if self.ladder.usage.calls > 1 and self.active.guard:
            self.ladder.reference.load_aside(only_if_kept=True)

    def open_next(self, feed: Feed | None = None) -> None:
        """If the session is between two providers, open the first that will do for this input.

        Raises if none will. The one that was left then carries on, if it still can.
        """
        if self.state.current.phase != "between":
            return
        with self._moving:
            state = self.state.current
            if state.phase != "between":  # Another thread has done it meanwhile.
                return
            try:
                self._descend(state.next_index, tensors.elements(feed or {}))
            except UortError:
                if state.active and state.active.has_session:
                    self.apply(events.Ready(state.active))
                raise

    def keep_device(self) -> None:
        """Get ready for a program that binds memory: it needs its device, and in this process."""
        state = self.state.current
        if state.binds_memory and state.phase == "running" and not state.pending:
            return
        with self._moving:
            state = self.apply(events.BindsMemory())
            if self.active.description.on_cpu and self.ladder.has_device(state.pending):
                if self.background:
                    self.background.cancel()
                self._promote(state.pending, 0, may_defer=False)
            if self.state.current.phase == "quarantined":
                self.active.verdict.note_survival()
                self.apply(events.Cleared(self.active))
            self.open_next()

    def retire(self) -> None:
        """Let go of the program's session object, to which `set_providers` gives another chain."""
        self.apply(events.Replaced())
        if self.background:
            self.background.cancel()

    def explain(self) -> Explanation:
        """Return where the session runs now, and why."""
        state, active = self.state.current, self.active
        described, monitor = active.description, active.monitor
        nodes = {name: sum(ops.values()) for name, ops in described.operators.items()}
        above = [found for index, found in sorted(state.attempts.items()) if index < active.index]
        notes = [*self.reporter.notes, *(monitor.notes if monitor else ()), *state.notes.values()]
        return Explanation(
            provider=max(nodes, key=nodes.__getitem__, default=active.spec.provider),
            attempts=(*above, Attempt(active.spec.provider, "running")),
            operators=described.operators,
            check=monitor.status if monitor else "off",
            notes=(*notes, *described.notes),
            tuned=active.spec.tuned,
            from_cache=described.from_cache,
            worker_pid=active.backend.pid if active.has_session else None,
            precision=active.precision,
            calls=self.ladder.usage.calls,
            checked_calls=state.checked_calls,
            diverted_calls=state.diverted_calls,
        )

    def after_fork(self) -> None:
        """Start afresh in a forked child, since the other threads stayed in the parent."""
        self._make_locks()
        self.background = None
        self.state.apply(events.Forked())
        self._prepare_pending(start=False)

    def _make_locks(self) -> None:
        self._moving = threading.RLock()
        self._starting, self._opening_aside = threading.Lock(), threading.Lock()

    def _open_aside(self) -> None:
        try:
            self.open_next()
        except Exception:  # The next call then does it itself, and gets the error.
            self.ladder.reference.release()
        finally:
            self._opening_aside.release()

    def _descend(self, start: int, elements: int) -> None:
        ladder, error = self.ladder, None
        for index, may_defer in self._candidates(start):
            try:
                active = ladder.try_provider(
                    index, self.state.current, elements, may_defer=may_defer
                )
            except Exception as raised:
                if self._must_reach_program(raised):
                    raise
                error = _without_frames(raised)
            else:
                if self.apply(events.Ready(active)).phase != "between":
                    return
                continue
            self.apply(ladder.passed_over(index, error, history.LOADING))
            if isinstance(error, faults.ProviderFault) and not self.falls_back:
                break
        raise ladder.dead_end(self.state.current.attempts, error)

    def _must_reach_program(self, error: Exception) -> bool:
        """Say whether an error from opening a provider is raised, and the next one is not tried.

        A pack raises a plain UsageError for an option that its provider cannot read. In a program's
        own list, upstream then goes on to the next provider, and so does UORT.
        """
        policy = self.ladder.policy
        if type(error) is UsageError and policy.listed:
            return policy.strict or not self.falls_back
        return isinstance(error, UsageError | Warning)

    def _candidates(self, start: int) -> Iterator[tuple[int, bool]]:
        """Yield the providers to try, and whether each may be left to the background."""
        for index in range(start, len(self.ladder.specs)):
            yield index, True
        for index in self.state.current.pending:  # Nothing can stand in, so they are waited for.
            yield index, False

    def _retime_if_outgrown(self, feed: Feed) -> None:
        """Try the providers again that were slower on inputs much smaller than this one."""
        elements, sizes = tensors.elements(feed), self.state.current.retime_sizes
        outgrown = sorted(index for index, size in sizes.items() if size <= elements)
        if not outgrown or evidence.why_uninformative(feed):
            return
        if self._moving.acquire(blocking=False):  # Other threads go on with the active provider.
            try:
                self.apply(events.Outgrown(time.time()))
                self._promote(outgrown, elements, may_defer=True)
            finally:
                self._moving.release()

    def _promote(self, indices: list[int], elements: int, *, may_defer: bool) -> None:
        """Move up to the first of these providers that will do. If none will, nothing is lost."""
        ladder = self.ladder
        for index in indices:
            try:
                active = ladder.try_provider(
                    index, self.state.current, elements, may_defer=may_defer
                )
            except Exception as error:
                self.apply(ladder.passed_over(index, error, history.LOADING))
            else:
                self.apply(events.Ready(active))
                return

    def _prepare_pending(self, *, start: bool = True) -> None:
        """See that the background is at work for just as long as a provider is pending."""
        with self._starting:
            state = self.state.current
            if state.phase == "between":
                return
            if not state.pending or state.replaced:
                self.background = None
            elif not (self.background and self.background.alive):
                self.background = BackgroundTask(self.ladder, state, self._hear, start=start)

    def _hear(self, event: Event | None) -> None:
        """Take an event from the background thread, or None when that has ended."""
        if event is None:
            resources.give_back_memory()  # That of the session which stood in.
            self._prepare_pending()
        else:
            with contextlib.suppress(Warning):  # The program made it an error, but is not here.
                self.apply(event)

    def _report(self, before: State, after: State) -> None:
        specs = self.ladder.specs
        if after.active and after.phase != "between" and after.active is not before.active:
            self.reporter.activated(self.explain(), after.active.description.notes)
        for index, attempt in after.attempts.items():
            # What keeps the last provider from use is raised, and not reported.
            earlier = before.attempts.get(index)
            is_still_pending = earlier and earlier.outcome == attempt.outcome == "pending"
            if attempt != earlier and index < self.ladder.last and not is_still_pending:
                surprising = attempt.outcome in ("wrong", "crashed") or specs[index].named
                self.reporter.left(attempt, unexpected=surprising and attempt.outcome != "pending")


def _without_frames(error: Exception) -> Exception:
    """Drop an error's tracebacks, whose frames would keep the session alive with the error."""
    cause: BaseException | None = error
    while cause is not None:
        cause = cause.with_traceback(None).__cause__ or cause.__context__
    return error


def _mirror(reference: "weakref.ref[Any]", before: State, after: State) -> None:
    """Make the program's session object look like the active provider's.

    This runs under the state's lock, so nothing is written to the object after `set_providers`.
    """
    active, session = after.active, reference()
    if active is None or active is before.active or after.replaced or session is None:
        return
    described = active.description
    if active.has_session:
        held = active.backend.attributes()
    else:
        held = described.signature.attributes() | sessions.attributes_without(None)
    sessions.mirror(session, held, described.providers, described.provider_options)
