"""A session's state, the events that change it, and the one place where it is written.

`State` is immutable, so a call reads it once and takes no lock. Calling threads and the background
thread hand events to `SessionState.apply`, which runs `transition` under the session's one lock.
Nothing here touches the runtime, and tests/sessions/test_state.py lists the transitions.
"""

import dataclasses
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from uort._sessions.active import ActiveProvider
from uort._sessions.explanation import Attempt

Phase = Literal["between", "quarantined", "on trial", "running"]
"""Where the session stands.

- between: no provider may be called. The next call opens one.
- quarantined: the provider once killed a process, so its first call runs in a worker.
- on trial: the provider has yet to get through a call and, where that is asked, a check.
- running: calls pass, unless a guard objects or a check is due.
"""


@dataclass(frozen=True, slots=True)
class State:
    """Everything about a session that changes. Providers go by their index in its plan."""

    phase: Phase = "between"
    active: ActiveProvider | None = None
    """The provider in use; or between two, the one that was left."""
    next_index: int = 0
    """Between two providers, the first that is to be tried."""
    attempts: Mapping[int, Attempt] = field(default_factory=dict)
    """Why each provider that was tried is not in use."""
    retime_sizes: Mapping[int, int] = field(default_factory=dict)
    """For each provider above the active one that was slower, the input size that retimes it."""
    timed_since: float = 0
    """A timing that was lost before this moment is made again."""
    claim: object = None
    """The token of the call that is making a check, if one is."""
    binds_memory: bool = False
    """Whether the program has made an `IOBinding`, so that a device is never left for speed."""
    replaced: bool = False
    """Whether `set_providers` has given the program's session object another state."""
    checked_calls: int = 0
    diverted_calls: int = 0
    notes: Mapping[str, str] = field(default_factory=dict)
    """For `explain`: the latest note on each topic."""

    @property
    def pending(self) -> list[int]:
        """The providers that wait for the background, and would be better than the active one."""
        waiting = (index for index, found in self.attempts.items() if found.outcome == "pending")
        return sorted(index for index in waiting if _is_better(self, index))


class Ready(NamedTuple):
    """A provider has opened the model, and could take over."""

    active: ActiveProvider


class PassedOver(NamedTuple):
    """A provider that is not in use was tried, and will not do for now."""

    position: int
    attempt: Attempt
    retime_at: int = 0


class Left(NamedTuple):
    """The provider in use has failed, or was found wrong or slower."""

    active: ActiveProvider
    attempt: Attempt
    retime_at: int = 0
    frees_device: bool = False
    """Whether to free its session at once, since the next provider may need that memory."""


class Claimed(NamedTuple):
    """A call asks to make the check that is due. It has it if the state then holds its token."""

    active: ActiveProvider
    token: object


class Released(NamedTuple):
    """The call that had the check is done with it, however it ended."""

    token: object
    settled: bool = False
    """Whether the provider is right, and fast enough, as far as the session needs to know."""
    was_evidence: bool = False


class Cleared(NamedTuple):
    """A provider in quarantine is trusted again, and is to be opened in this process."""

    active: ActiveProvider


class Diverted(NamedTuple):
    """The CPU provider answers a call, while the session stays where it is."""

    reason: str


class Noted(NamedTuple):
    """Something has happened that `explain` should tell."""

    topic: str
    note: str


class Outgrown(NamedTuple):
    """An input is so much larger than the one that a provider lost on, that it is timed again."""

    time: float


class BindsMemory:
    """The program makes an `IOBinding`."""


class Replaced:
    """The program calls `set_providers`."""


class Forked:
    """This is a child process, in which no other thread goes on."""


Event = (
    Ready
    | PassedOver
    | Left
    | Claimed
    | Released
    | Cleared
    | Diverted
    | Noted
    | Outgrown
    | BindsMemory
    | Replaced
    | Forked
)


def transition(state: State, event: Event) -> State:
    """Return the state that follows an event. One that comes too late changes nothing."""
    change = dataclasses.replace
    match event:
        case Ready(active) if _may_take_over(state, active.index):
            return _with_active(state, active)
        case PassedOver(index, attempt, retime_at) if not _is_in_use(state, index):
            return _with_attempt(state, index, attempt, retime_at)
        case Left(active, attempt, retime_at, frees_device) if _is_active(state, active):
            left = active.without_session() if frees_device else active
            state = change(state, phase="between", active=left, next_index=active.index + 1)
            return _with_attempt(change(state, claim=None), active.index, attempt, retime_at)
        case Claimed(active, token) if _is_active(state, active) and state.claim is None:
            return change(state, claim=token)
        case Released():
            return _released(state, event)
        case Cleared(active) if _is_active(state, active) and state.phase == "quarantined":
            return change(state, phase="between", next_index=active.index, claim=None)
        case Diverted(reason):
            notes = {
                **state.notes,
                "diverted": f"Some calls ran on the CPU provider instead: {reason}",
            }
            return change(state, diverted_calls=state.diverted_calls + 1, notes=notes)
        case Noted(topic, note):
            return change(state, notes={**state.notes, topic: note})
        case Outgrown(time):
            return change(state, timed_since=time)
        case BindsMemory():
            return change(state, binds_memory=True)
        case Replaced():
            return change(state, replaced=True)
        case Forked():
            return change(state, claim=None)
    return state


def _is_active(state: State, active: ActiveProvider) -> bool:
    return state.active is active and state.phase != "between"


def _is_in_use(state: State, index: int) -> bool:
    return state.active is not None and state.active.index == index and state.phase != "between"


def _is_better(state: State, index: int) -> bool:
    """Say whether a provider comes before the one in use, or none is in use."""
    return state.active is None or state.phase == "between" or index < state.active.index


def _may_take_over(state: State, index: int) -> bool:
    """Between two, any provider will do that is not wrong. Otherwise it must be a better one."""
    outcome = state.attempts[index].outcome if index in state.attempts else None
    if state.phase == "between":
        return outcome != "wrong"
    return _is_better(state, index) and outcome in ("pending", "slower")


def _with_active(state: State, active: ActiveProvider) -> State:
    return dataclasses.replace(
        state,
        phase="quarantined" if active.quarantined else "on trial",
        active=active,
        attempts={at: found for at, found in state.attempts.items() if at != active.index},
        retime_sizes={at: size for at, size in state.retime_sizes.items() if at < active.index},
        claim=None,
    )


def _with_attempt(state: State, index: int, attempt: Attempt, retime_at: int) -> State:
    if index in state.attempts and state.attempts[index].outcome == "wrong":
        return state
    sizes = {at: size for at, size in state.retime_sizes.items() if at != index}
    if retime_at and _is_better(state, index):
        sizes[index] = retime_at
    return dataclasses.replace(
        state, attempts={**state.attempts, index: attempt}, retime_sizes=sizes
    )


def _released(state: State, event: Released) -> State:
    change = dataclasses.replace
    if event.was_evidence:
        state = change(state, checked_calls=state.checked_calls + 1)
    if state.claim is not event.token:
        return state
    has_passed = event.settled and state.phase == "on trial"
    return change(state, claim=None, phase="running" if has_passed else state.phase)


class SessionState:
    """Holds a session's state, and is its only writer.

    `on_change` is told of each change while the lock is held, so it must be quick and must apply no
    event itself.
    """

    def __init__(self, first: State, on_change: Callable[[State, State], None]) -> None:
        self.current = first
        self._on_change = on_change
        self._lock = threading.Lock()

    def apply(self, event: Event) -> tuple[State, State]:
        """Apply an event, and return the states before and after it."""
        if isinstance(event, Forked):  # A thread that stayed in the parent may have held the lock.
            self._lock = threading.Lock()
        with self._lock:
            before = self.current
            self.current = after = transition(before, event)
            self._on_change(before, after)
        return before, after
