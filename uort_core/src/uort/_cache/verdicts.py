"""What is known about one provider on one model, including that it took a process down."""

import contextlib
import os
import time
from collections.abc import Iterator

from uort._cache import locks
from uort._cache.store import Record, Store, remove

_HOUR = 3600


class Verdict:
    """The record for one model, provider, set of options, set of libraries and machine.

    Its fields are `check` (`right`, `wrong` or `not checkable`) with its `reason`; `slower` (the
    reason, or empty if it is not) with the `elements` of the input that was timed; `refused`; and
    `survived`, or else `deaths`, `death` and `avoid_until`.
    """

    def __init__(self, store: Store, key: str | None, subject: Record) -> None:
        """With no key, as for a model that cannot be identified, nothing is stored."""
        self._store = store
        self._key = key
        self._subject = subject
        self.known: Record = (key and store.get("verdicts", key)) or dict(subject)

    def note(self, **fields: object) -> None:
        """Add to what is known."""
        stored = self._key and self._store.get("verdicts", self._key)  # By another session.
        self.known = {**self.known, **(stored or {}), **fields, "time": time.time()}
        if self._key:
            self._store.put("verdicts", self._key, self.known)

    def note_death(self, reason: str) -> None:
        """Keep the next start away, and later ones for longer each time it happens again.

        From outside, a crash looks like a plain `kill`, so no ban is for good.
        """
        deaths = self.known.get("deaths", 0) + 1
        pause = 0 if deaths == 1 else _HOUR * 8 ** min(deaths - 2, 3)
        until = time.time() + pause
        self.note(deaths=deaths, death=reason, avoid_until=until, avoided=False, survived=False)

    def note_survival(self) -> None:
        """A process came through its first run, which lifts any suspicion."""
        if not self.known.get("survived"):
            self.note(survived=True, deaths=0, death="")

    @property
    def suspect(self) -> bool:
        """Whether a process died here, and none has come through since."""
        return bool(self.known.get("deaths"))

    def reason_to_avoid(self) -> str | None:
        """Why this start must keep away after a death, if it must."""
        self._collect_deaths()
        if not self.suspect:
            return None
        if not self.known["avoided"]:
            self.note(avoided=True)
        elif time.time() >= self.known["avoid_until"]:
            return None
        return str(self.known["death"])

    @contextlib.contextmanager
    def watching(self, activity: str) -> Iterator[None]:
        """Leave a mark while the provider does something that might kill this process."""
        if self._key is None or self.known.get("survived"):
            yield
            return
        mark = f"{self._key}.{os.urandom(6).hex()}"
        try:
            with locks.held(self._store, "running", mark, wait=0) as ours:
                if ours:
                    self._store.put("running", mark, {**self._subject, "activity": activity})
                try:
                    yield
                finally:
                    self._store.delete("running", mark)
        finally:
            self._remove_lock(mark)

    def _collect_deaths(self) -> None:
        """A mark whose lock is free was left by a process that died."""
        activities = []
        for mark, record in self._store.records("running", self._key) if self._key else ():
            with locks.held(self._store, "running", mark, wait=0) as free:
                died = free and self._store.get("running", mark) is not None
                if died:
                    activities.append(record["activity"])
                    self._store.delete("running", mark)
            if free:
                self._remove_lock(mark)
        if activities:  # A server's processes are killed together, and that counts once.
            self.note_death(f"an earlier process died while it was {activities[0]} this model")

    def _remove_lock(self, mark: str) -> None:
        remove(self._store.folder / "running" / f"{mark}.lock")
