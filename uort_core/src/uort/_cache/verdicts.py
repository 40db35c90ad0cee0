"""Stores what is known about one provider on one model: checks, timings and crashes.

Calling threads and the background thread use a `Verdict` with no lock, and so do other processes.
So an update can be lost, which is why a failed check has a file of its own.
"""

import contextlib
import os
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from uort._cache import locks
from uort._cache.store import Record, Store, remove

MOST_KINDS = 32
ANY_THREADS = 0
"""In place of a number of threads: the timing by processor time, which stands for any number."""
WRONG = ".wrong"
"""Ends the key of the record which says that a provider was found wrong."""

_HOUR = 3600
_LONGEST_TIMING = 30


class Timing(NamedTuple):
    """How a provider's time compares with the CPU provider's, on an input of some size."""

    outcome: Literal["faster", "slower", "close", "busy"]
    """Only the first two are final."""
    ratios: Sequence[float]
    elements: int
    time: float

    @property
    def ratio(self) -> float:
        """The provider's time divided by the CPU provider's: the median of the rounds."""
        return sorted(self.ratios)[(len(self.ratios) - 1) // 2]

    @property
    def loss(self) -> str:
        """The reason to give for not using the provider, if it is slower."""
        taken = f"it takes {self.ratio:.2f} times as long as the CPU provider on this model"
        return taken if self.ratio > 1 else f"{taken}, which is too little gain to rely on"


class Evidence(NamedTuple):
    """The fields of a `Verdict`, as they are stored."""

    model: str = ""
    provider: str = ""
    check: Literal["right", "wrong", "not checkable"] | None = None
    reason: str = ""
    shapes: Sequence[Sequence[Sequence[int]]] = ()
    """The kinds of input that were checked: for each, the shapes of the inputs that can vary."""
    uncompared: Sequence[str] = ()
    """The outputs that none of the checked calls asked for."""
    check_seconds: float = 0
    """What all those checks took."""
    longest_check: float = 0
    timings: Mapping[str, Sequence[Any]] = {}
    """A `Timing` for each number of threads."""
    refused: str = ""
    refused_until: float = 0
    nodes_left: bool = False
    """Whether it left some nodes to other providers."""
    start_seconds: float = 0
    survived: bool = False
    """Whether a process has come through its first run."""
    deaths: int = 0
    death: str = ""
    avoid_until: float = 0
    avoided: bool = False
    time: float = 0

    @classmethod
    def of(cls, record: Record) -> "Evidence":
        """Read a record from any release, ignoring fields that are not known."""
        return cls(**{name: record[name] for name in cls._fields if name in record})


class Verdict:
    """Reads and updates what is known of one model, provider, set-up and kind of machine.

    With no key, as for a model that cannot be identified, nothing is stored.
    """

    def __init__(self, store: Store, key: str | None, model: str = "", provider: str = "") -> None:
        self._store, self._key = store, key
        self.known = Evidence(model, provider)
        self.leaves_marks = True
        """Whether `watching` does anything."""
        self.refresh()

    def refresh(self) -> None:
        """Take in what other sessions have found."""
        if stored := self._key and self._store.get("verdicts", self._key):
            self.known = Evidence.of(stored)
        if wrong := self._key and self._store.get("verdicts", self._key + WRONG):
            self.known = self.known._replace(check="wrong", reason=wrong["reason"])

    def note(self, **fields: Any) -> None:
        """Add to what is known."""
        self.refresh()
        self.known = self.known._replace(**fields, time=time.time())
        if self._key:
            self._store.put("verdicts", self._key, self.known._asdict())

    def adopt(self, found: Evidence) -> None:
        """Take in what a worker has found, unless its record has come through the cache."""
        self.refresh()
        if found.time > self.known.time:
            self.note(**{name: value for name, value in found._asdict().items() if name != "time"})

    def note_wrong(self, reason: str) -> None:
        """Record a failed check, also in a file of its own that no other process writes over."""
        if self._key:
            subject = {"model": self.known.model, "provider": self.known.provider}
            self._store.put("verdicts", self._key + WRONG, {**subject, "reason": reason})
        self.note(check="wrong", reason=reason)

    def note_check(
        self,
        check: str,
        reason: str,
        kind: Sequence[Sequence[int]],
        seconds: float,
        uncompared: Collection[str] = (),
    ) -> None:
        """Record a passed check. An earlier failed check stays on record."""
        self.refresh()
        known, shapes = self.known, [list(shape) for shape in kind]
        kinds = list(known.shapes)
        if shapes not in kinds and len(kinds) < MOST_KINDS:
            kinds.append(shapes)
        left = sorted(set(known.uncompared).intersection(uncompared) if known.check else uncompared)
        is_news = (check, kinds, left) != (known.check, list(known.shapes), list(known.uncompared))
        if is_news and known.check != "wrong":
            self.note(
                check=check,
                reason=reason,
                shapes=kinds,
                uncompared=left,
                check_seconds=known.check_seconds + seconds,
                longest_check=max(known.longest_check, seconds),
            )

    def timing(self, threads: int) -> Timing | None:
        """Return the timing on that many threads; in a prepared folder, the nearest there is."""
        counts = [n for n in self.known.timings if self._store.prepared or n == str(threads)]
        nearest = min(counts, key=lambda count: abs(int(count) - threads), default=None)
        return None if nearest is None else Timing(*self.known.timings[nearest])

    def note_timing(self, threads: int, timing: Timing) -> None:
        """Replace the timing on that many threads."""
        self.note(timings={**self.known.timings, str(threads): list(timing)})

    @contextlib.contextmanager
    def turn_to_time(self) -> Iterator[None]:
        """Wait for this process's turn to time, so that those started together do it once."""
        with contextlib.ExitStack() as stack:
            if self._key:
                turn = locks.in_turn(self._store, "verdicts", self._key, wait=_LONGEST_TIMING)
                stack.enter_context(turn)
            self.refresh()
            yield

    def note_death(self, reason: str) -> None:
        """Record a crash. The next start avoids the provider, and later ones for ever longer.

        From outside, a crash looks like a plain `kill`, so no ban is for good.
        """
        deaths = self.known.deaths + 1
        pause = 0 if deaths == 1 else _HOUR * 8 ** min(deaths - 2, 3)
        until = time.time() + pause
        self.note(deaths=deaths, death=reason, avoid_until=until, avoided=False, survived=False)

    def note_survival(self) -> None:
        """Record that a process came through its first run, which lifts any suspicion."""
        if not self.known.survived:
            self.note(survived=True, deaths=0, death="")

    def reason_to_avoid(self) -> str | None:
        """Say why this start must avoid the provider after a crash, or return None."""
        self._collect_deaths()
        if not self.known.deaths:
            return None
        if not self.known.avoided:
            self.note(avoided=True)
        elif time.time() >= self.known.avoid_until:
            return None
        return self.known.death

    @contextlib.contextmanager
    def watching(self, activity: str) -> Iterator[None]:
        """Leave a mark while the provider does something that might kill this process."""
        if self._key is None or self.known.survived or not self.leaves_marks:
            yield
            return
        mark = f"{self._key}.{os.urandom(6).hex()}"
        subject = {"model": self.known.model, "provider": self.known.provider}
        try:
            with locks.if_free(self._store, "running", mark) as ours:
                if ours:
                    self._store.put("running", mark, {**subject, "activity": activity})
                try:
                    yield
                finally:
                    self._remove_mark(mark)
        finally:
            self._remove_lock(mark)

    @contextlib.contextmanager
    def first_run(self, *, in_worker: bool) -> Iterator[None]:
        """Hold a death of this process against the provider, or else record that it survived."""
        with contextlib.nullcontext() if in_worker else self.watching("first running"):
            yield
        self.note_survival()

    def _collect_deaths(self) -> None:
        """Record a crash for any mark whose lock is free, since its process has died."""
        activities = []
        for mark, record in self._store.records("running", self._key) if self._key else ():
            with locks.if_free(self._store, "running", mark) as free:
                died = free and self._store.get("running", mark) is not None
                if died:
                    activities.append(record["activity"])
                    self._store.delete("running", mark)
            if free:
                self._remove_lock(mark)
        if activities:  # A server's processes are killed together, and that counts once.
            self.note_death(f"an earlier process died while it was {activities[0]} this model")

    def _remove_mark(self, mark: str) -> None:
        """Windows refuses while another session is reading it, and a mark left is a death."""
        for _ in range(100):
            self._store.delete("running", mark)
            if self._store.get("running", mark) is None:
                return
            time.sleep(0.005)

    def _remove_lock(self, mark: str) -> None:
        remove(self._store.folder / "running" / f"{mark}.lock")
