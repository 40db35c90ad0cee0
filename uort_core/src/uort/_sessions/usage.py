"""Counts how long a model has run, over all its sessions, to decide what it is worth.

A provider that shares the CPU provider's processor costs the program time to prepare and to load,
and may turn out no faster. So nothing is spent before the model has run a few times as long as the
spending would take. If it then runs as long again, a likely gain repays it. The figures here are
rough estimates, which is all that such a rule needs.

Calling threads add to `seconds` with no lock, and processes update the record with none. An
addition that is lost only puts the work off a little.
"""

import math
import os
import threading

from uort._cache import digests
from uort._cache.store import Record, Store
from uort._model.source import Model
from uort._verify.schedule import Tally

_LIKELY_GAIN = 0.3
"""The share of its time that a model is expected to save, until it has been timed."""
_LIBRARIES_SECONDS = 0.15
_WORKER_SECONDS = 1.5
_LOW_PRIORITY_SHARE = 0.1
"""How much of a processor a worker at low priority gets, beside a busy thread."""
_RUNS_KEPT = 5
_LONGEST_SAVE = 1
_FIRST_MILESTONE, _MILESTONE_STEP = 0.05, 1.25


def load_seconds(model: Model) -> float:
    """Estimate how long a session takes to load a model."""
    return model.size / 400e6 + model.facts.nodes * 2e-4


class Usage(Tally):
    """Counts one session's running time, and keeps the model's record up to date.

    The record is written at milestones and not at the end, which many processes never reach in
    good order. Without a `store`, nothing is recorded.
    """

    def __init__(self, model: Model, store: Store | None) -> None:
        self._store = store if model.digest else None
        self._key, self._session = digests.of_value("usage", model.digest), os.urandom(6).hex()
        self._load = load_seconds(model)
        self._preparation = _WORKER_SECONDS + 4 * self._load
        self.calls, self.seconds = 0, 0.0
        self.next_milestone = _FIRST_MILESTONE
        self._saved, self._saving = 0.0, threading.Lock()
        earlier = self._read()
        self.is_new = not earlier["runs"]
        """Whether this is the model's first session."""
        self._typical_run = sum(earlier["runs"].values()) / max(len(earlier["runs"]), 1)
        self._record = earlier
        self.save()

    @property
    def total(self) -> float:
        """The seconds that the model has run, in this session and in all before it."""
        return float(self._record["seconds"]) + self.seconds - self._saved

    @property
    def typical_call(self) -> float:
        """The seconds that a call takes in this session, or else took in an earlier one."""
        return self.seconds / self.calls if self.seconds else float(self._record.get("call", 0))

    def save(self, **changes: float) -> None:
        """Add this session's time so far to the record."""
        seconds = self.seconds
        self.next_milestone = max(_FIRST_MILESTONE, seconds * _MILESTONE_STEP)
        # The background thread saves too. A call does not wait for it, but saves next time.
        if self._saving.acquire(timeout=_LONGEST_SAVE if changes else 0):
            try:
                self._write(seconds, changes)
            finally:
                self._saving.release()

    def repays_loading_at(self, gain: float, loads_libraries: bool = True) -> float:
        """Return how long this session must have run before a provider is worth loading.

        `gain` is the share of the time that it saves. The result is 0 if earlier sessions ran for
        long enough, as this one then probably will.
        """
        cost = self._load + _LIBRARIES_SECONDS if loads_libraries else self._load
        needed = cost / gain if gain > 0 else math.inf
        return 0 if self._typical_run >= needed else needed

    def first_call_repays_libraries(self, gain: float) -> bool:
        """Say whether a provider makes up for loading its libraries by the first answer.

        It saves the CPU provider's load, since its own is from the cache, and its gain on one call.
        """
        return self._load + gain * self.typical_call >= _LIBRARIES_SECONDS

    def repays_preparing_at(self) -> float:
        """Return how long this session must have run before a provider is worth preparing.

        One that was prepared before, to no avail, waits until the total is four times as large.
        """
        needed = max(2 * self._preparation, 4 * self._record["prepared_at"])
        return max(self.seconds + needed - self.total, self.repays_loading_at(_LIKELY_GAIN))

    @property
    def is_overdue(self) -> bool:
        """Whether the first call is to wait for the work, as the program keeps ending before it.

        A higher priority would cost more: it halves the speed of a program that fills its cores.
        """
        is_repaid = self.total >= 6 * self._preparation
        is_wanted_now = self.calls == 0 and self.repays_preparing_at() == 0
        return self._record["unfinished"] >= 3 and is_repaid and is_wanted_now

    @property
    def outlasts_a_slow_load(self) -> bool:
        """Whether earlier runs were long enough to load the model at low priority beside them.

        If not, work at that priority would slow the program and finish no step.
        """
        return bool(self._typical_run * _LOW_PRIORITY_SHARE >= self._load)

    def note_preparation_begun(self) -> None:
        """Record that the work has begun. It counts as cut short until it is noted as done."""
        self.save(unfinished=self._record["unfinished"] + 1)

    def note_preparation_done(self) -> None:
        """Record that the work has come to an end, whatever it found."""
        self.save(unfinished=0, prepared_at=self.total)

    def _write(self, seconds: float, changes: Record) -> None:
        record = self._read() if self._store else self._record
        runs = list((record["runs"] | {self._session: seconds}).items())[-_RUNS_KEPT:]
        total, self._saved = record["seconds"] + seconds - self._saved, seconds
        self._record = record | changes | {"seconds": total, "runs": dict(runs)}
        self._record["call"] = self.typical_call
        if self._store:
            self._store.put("models", self._key, self._record)

    def _read(self) -> Record:
        stored = self._store.get("models", self._key) if self._store else None
        return stored or {"seconds": 0.0, "runs": {}, "unfinished": 0, "prepared_at": 0.0}
