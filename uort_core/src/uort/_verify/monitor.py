"""Gathering evidence about the provider that a session runs on, call by call."""

import time
from collections.abc import Callable, Hashable
from typing import Any, Literal

from uort._backends.backend import Backend, Call, Feed
from uort._backends.spec import SessionSpec
from uort._cache.verdicts import Timing, Verdict
from uort._host import resources
from uort._verify import admission, evidence, metrics
from uort._verify.admission import Admission, Rejection
from uort._verify.reference import Reference
from uort._verify.schedule import Kind, Schedule

Check = Literal["off", "pending", "right", "not checkable"]

REMATCH_AT = 4
"""A device that loses on a small input may well win on one this many times as large."""

_UNCLEAR_TRIES = 3
_MOST_BLANKS = 1024
_LARGE = 2**24


def threads(spec: SessionSpec) -> int:
    """What a timing is tied to."""
    return int(spec.options.attributes.get("intra_op_num_threads", 0)) or resources.usable_cpus()


class Monitor:
    """`twin` opens a second session, for timing one that must not notice it."""

    def __init__(
        self,
        spec: SessionSpec,
        backend: Backend,
        verdict: Verdict,
        reference: Reference,
        twin: Callable[[], Backend] | None,
        *,
        always: bool,
        prepared: bool,
        timed_since: float,
    ) -> None:
        known = verdict.known
        self._spec, self._verdict, self._reference, self._twin = spec, verdict, reference, twin
        self._always, self._timed_since = always, timed_since
        self._agreed: set[Hashable] = set()
        self._unclear = 0
        self._allowed = [spec.accuracy] * admission.is_reduced(spec, backend.description)
        self.schedule = Schedule(backend.description.signature, known, warm=prepared)
        self.check: Check = (
            "pending" if known.check is None or known.check == "wrong" else known.check
        )
        self.reason = "" if self.check == "pending" else known.reason
        self.timed = spec.timed and not (prepared and verdict.timing(threads(spec)))
        """Whether speed is still a reason to leave."""
        self.due: Callable[[Feed], bool] = (lambda _: True) if always else self.schedule.due
        """Count a call, and say whether to check it."""

    @property
    def settled(self) -> bool:
        """Whether calls may go unchecked until the schedule asks for one."""
        return self.check != "pending" and not (self.timed and self._timing() is None)

    @property
    def notes(self) -> list[str]:
        """What `explain` says about the check."""
        lead = {"pending": "Not checked yet", "right": "Not compared"}.get(self.check)
        notes = [f"{lead or 'Not checkable'}: {self.reason}"] if self.reason else []
        return notes + [f"Checks allow {metrics.described(one)}" for one in self._allowed if one]

    def time_soon(self) -> None:
        """The program's own calls may have kept a worker from timing it, so time the next one."""
        found = self._timing()
        if self.timed and found and found.outcome == "busy" and self._reference.find():
            self.schedule.hasten()

    def knows(self, feed: Feed) -> bool:
        """Whether the feed is a blank that has been compared already, so that it need not be."""
        lack = evidence.lack(feed) if self._agreed else None
        return lack is not None and self._skips(lack)

    def run(self, backend: Backend, call: Call, on_check: Callable[[], None]) -> list[Any]:
        """Answer a call, check it, and time it if that is still open. Raises Rejection."""
        began = time.perf_counter()
        found = admission.admit(
            self._spec, backend, self._reference.run, self._verdict, call, skips=self._skips
        )
        kind, seconds = self.schedule.kind(call.feed), time.perf_counter() - began
        routine, first = self.schedule.is_routine(kind), self.check == "pending"
        outputs = found.outputs
        if not found.lack:
            on_check()
        try:
            self._conclude(found, kind, seconds)
            if self.timed and not found.lack and self._timing_is_open(routine):
                # Large outputs are made again afterwards, rather than held beside two more sets.
                again = not self._twin and sum(getattr(v, "size", 0) for v in outputs) > _LARGE
                del found
                outputs = [] if again else outputs
                self._time(backend, call)
                outputs = list(backend.run(*call)) if again else outputs
        finally:
            expects_more = self.schedule.warming_up and not (routine or first)
            if not (
                self._always or expects_more or self._reference.kept or self.check == "pending"
            ):
                self._reference.release()
        self.schedule.charge(time.perf_counter() - began if routine else seconds, routine=routine)
        return outputs

    def _due_or_blank(self, feed: Feed) -> bool:
        return self.schedule.due(feed) or self._always or evidence.lack(feed) is not None

    def _skips(self, lack: evidence.NoEvidence) -> bool:
        calls = self.schedule.calls
        return lack.kind in self._agreed and not self._always and calls.bit_count() != 1

    def _conclude(self, found: Admission, kind: Kind, seconds: float) -> None:
        result, reason = found.judgement
        if found.lack and found.lack.kind is None:  # There is no CPU session, at least for now.
            self.timed = False
            self.schedule.add(kind)
            if self.check == "pending":
                self.check, self.reason = "not checkable", reason
        elif found.lack:
            if result == "wrong":  # That bans nobody, but such inputs must not go unchecked again.
                self.due = self._due_or_blank
            elif len(self._agreed) < _MOST_BLANKS:
                self._agreed.add(found.lack.kind)
            if self.check == "pending":
                self.reason = found.lack.reason
        elif result == "wrong":
            self._verdict.note(check=result, reason=reason)
            earlier = "; its earlier answers were not all checked" * (self.check != "pending")
            raise Rejection("wrong", reason + earlier)
        elif result == "unclear" and self.check != "right":
            self._unclear, self.reason = self._unclear + 1, reason
            if self._unclear >= _UNCLEAR_TRIES:
                self._remember("not checkable", reason, kind, seconds)
        elif result == "unclear":
            self.schedule.add(kind)
        else:
            self._remember(result, reason, kind, seconds)

    def _remember(self, check: Any, reason: str, kind: Kind, seconds: float) -> None:
        self.check, self.reason = check, reason
        self.schedule.add(kind)
        self._verdict.note_check(check, reason, kind, seconds)
        if self._verdict.known.check == "wrong":  # As another process has found, on another input.
            raise Rejection("wrong", self._verdict.known.reason)
        self.schedule.learn(self._verdict.known)

    def _timing(self) -> Timing | None:
        """What holds for this session. A busy or a lost timing does so only if it is that new."""
        found = self._verdict.timing(threads(self._spec))
        stale = found and found.outcome in ("busy", "slower") and found.time < self._timed_since
        return None if stale else found

    def _timing_is_open(self, routine: bool) -> bool:
        found = self._timing()
        return found is None or found.outcome == "slower" or (routine and found.outcome != "faster")

    def _time(self, backend: Backend, call: Call) -> None:
        before = self._timing()
        with self._verdict.turn_to_time():
            found = self._timing()
            if found is None or (found == before and found.outcome != "slower"):
                try:
                    contender = self._twin() if self._twin else backend
                    reference = self._reference.get()
                except Exception:  # There is no room for another session, which is nobody's fault.
                    self.timed = False
                    return
                if self._twin:
                    contender.run(*call)
                found = admission.time(contender, reference, call, found)
                self._verdict.note_timing(threads(self._spec), found)
        if found.outcome == "slower":
            self.timed = False
            raise Rejection("slower", found.loss)
