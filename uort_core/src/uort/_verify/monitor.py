"""Gathers evidence about the provider that a session runs on, by checking and timing calls.

A monitor watches from the side: the program's call has already run when `check` is given copies of
its inputs and its outputs. It stores the evidence in the cache and returns what it found. What
becomes of the session is for its caller to apply.

Every calling thread asks `due`. Only the one that has claimed the session's check calls `check`, so
the monitor needs no lock.
"""

import functools
import time
from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Any, Literal, NamedTuple

from uort._backends import stopwatch, tensors
from uort._backends.backend import Backend, Call, Feed, compute
from uort._backends.description import Description
from uort._backends.faults import FAULTS, ProviderFault
from uort._backends.spec import SessionSpec
from uort._cache.verdicts import ANY_THREADS, Timing, Verdict
from uort._host import resources
from uort._verify import admission, evidence, metrics, timing
from uort._verify.admission import Admission
from uort._verify.evidence import NoEvidence
from uort._verify.reference import Reference
from uort._verify.rejection import Rejection
from uort._verify.schedule import Kind, Schedule, Tally

CheckStatus = Literal["off", "pending", "right", "not checkable"]

_RETIME_FACTOR = 4
"""A device that loses on a small input may well win on one this many times as large."""
_UNCLEAR_TRIES = 3
_MOST_BLANKS = 1024


class Observation(NamedTuple):
    """What a monitor found in one call."""

    trusted: bool = True
    """Whether the program may have the provider's answer. If not, it gets the CPU provider's."""
    is_evidence: bool = False
    rejection: Rejection | None = None
    """Why the session must leave the provider, if it must."""


def threads(spec: SessionSpec) -> int:
    """Return the number of threads that a timing of this spec holds for."""
    return int(spec.options.attributes.get("intra_op_num_threads", 0)) or resources.usable_cpus()


def timing_of(spec: SessionSpec, verdict: Verdict) -> Timing | None:
    """Return the timing on the spec's own threads, or else the one made in the background."""
    own, aside = verdict.timing(threads(spec)), verdict.timing(ANY_THREADS)
    if not (spec.timed_aside and aside):
        return own
    return own if own and own.outcome != "busy" and own.time > aside.time else aside


def too_slow(lost: Timing) -> Rejection:
    """Return the rejection of a provider that lost a timing."""
    rejection = Rejection("slower", lost.loss)
    rejection.retime_at = _RETIME_FACTOR * lost.elements
    return rejection


class Monitor:
    """Compares some of a session's calls with the CPU provider, and times the two.

    Args:
        twin: Opens a second session on the provider, to time in place of the program's. It is
            given where extra runs would fill the program's profile or use up its random numbers.
        always: Compare every call.
        patient: The program has asked to wait for everything, so any call may be timed.
        is_stock: The program would run on this very provider without UORT. So its answer stands
            where the CPU provider rejects the input.
        prepared: The verdict comes from `uort prepare`, so that its timing stands.
        timed_since: A lost or disturbed timing from before this moment is made again.
    """

    def __init__(
        self,
        spec: SessionSpec,
        description: Description,
        verdict: Verdict,
        reference: Reference,
        tally: Tally,
        twin: Callable[[], Backend] | None,
        *,
        always: bool,
        patient: bool,
        is_stock: bool,
        prepared: bool,
        timed_since: float,
    ) -> None:
        self._spec, self._description, self._verdict = spec, description, verdict
        self._reference, self._twin, self._timed_since = reference, twin, timed_since
        self._timed = spec.timed and not (prepared and verdict.timing(threads(spec)))
        self._agreed_blanks: set[Hashable] = set()
        self._unclear_inputs = 0
        self._tally, known = tally, verdict.known
        self.always, self._patient, self._is_stock = always, patient, is_stock
        self.schedule = Schedule(description.signature, known, tally, warm=prepared)
        self.status: CheckStatus = "pending"
        self._reason = ""
        if known.check == "right" or known.check == "not checkable":
            self.status, self._reason = known.check, known.reason
        self.looks_at_every_call = always
        """Also true once the provider has got a blank input wrong, so that each is checked."""

    def due(self, feed: Feed, output_names: Collection[str] | None) -> bool:
        """Say whether to check a call. Unless `looks_at_every_call`, the schedule must want it."""
        if self.schedule.due(feed, output_names):
            if self._patient or self.status == "pending" or self._reference.is_at_hand:
                return True
            self._reference.load_aside()  # No call waits for that. The check stays due.
        if self.always:
            return True
        return self.looks_at_every_call and evidence.why_uninformative(feed) is not None

    def may_be_due(self, name: str, shape: tuple[int, ...]) -> bool:
        """Say whether the next call could be checked, knowing only the shape of one input."""
        is_open = self.looks_at_every_call or self.status == "pending"
        return is_open or self.schedule.may_be_due(name, shape)

    def is_settled(self, *, may_time: bool) -> bool:
        """Say whether calls may go unchecked until the schedule asks for one."""
        awaits_timing = may_time and self._timed and self._timing() is None
        return self.status != "pending" and not awaits_timing

    def has_seen_blank(self, feed: Feed) -> bool:
        """Say whether the feed proves nothing and was compared before, so that it need not be."""
        blank = evidence.why_uninformative(feed) if self._agreed_blanks else None
        return blank is not None and self._skips(blank)

    @property
    def notes(self) -> list[str]:
        """What `explain` says about the check."""
        lead = {"pending": "Not checked yet", "right": "Not compared"}.get(self.status)
        notes = [f"{lead or 'Not checkable'}: {self._reason}"] if self._reason else []
        if self._spec.accuracy and admission.is_reduced(self._spec, self._description):
            notes.append(f"Checks allow {metrics.described(self._spec.accuracy)}")
        if self._timed and (found := self._timing()) and found.outcome == "busy":
            notes.append("Not timed: the machine was busy with other work")
        return notes

    def give_up(self, reason: str) -> None:
        """Stop waiting for a first check and a timing, as calls like this one allow neither."""
        self._timed = False
        if self.status == "pending":
            self.status, self._reason = "not checkable", reason

    def check(
        self, backend: Backend, call: Call, got: Mapping[str, Any], *, may_time: bool
    ) -> Observation:
        """Compare a call's outputs with the CPU provider's, and time the two if that is open.

        The call's inputs are copies in main memory, and `got` has the provider's outputs by name.
        """
        began, kind = time.perf_counter(), self.schedule.kind(call.feed)
        routine, first = self.schedule.is_routine(kind), self.status == "pending"
        is_open = may_time and self._timing_is_open(routine)
        if is_open and not evidence.why_uninformative(call.feed):
            self._reference.find(for_timing=True)  # So that it is loaded once for both.
        observed = self._compare(call, got, kind, began)
        comparing = time.perf_counter() - began
        if is_open and observed.is_evidence and not observed.rejection:
            observed = observed._replace(rejection=self._time(backend, call))
        expects_more = self.always or self.status == "pending" or not observed.trusted
        if not (expects_more or (self.schedule.warming_up and not (routine or first))):
            self._reference.release_unless_kept()
        self.schedule.charge(time.perf_counter() - began if routine else comparing, routine=routine)
        return observed

    def _compare(self, call: Call, got: Mapping[str, Any], kind: Kind, began: float) -> Observation:
        outputs = call.output_names
        try:
            found = admission.admit(
                self._spec,
                self._description,
                call._replace(output_names=list(got)),
                list(got.values()),
                self._reference.run_aside,
                skips=self._skips,
            )
        except ProviderFault:
            return self._note_rejected_input(kind, outputs)
        result, reason = found.judgement
        trusted = result not in ("wrong", "unclear")
        if found.uninformative:
            self._note_uninformative(found, found.uninformative, kind, outputs)
            return Observation(trusted)
        if result == "unclear" and self.status != "right":
            self._unclear_inputs, self._reason = self._unclear_inputs + 1, reason
            if self._unclear_inputs >= _UNCLEAR_TRIES:
                # It has never agreed. That is too little to take a device away from a program.
                result = "wrong" if self._description.on_cpu else "not checkable"
                reason = f"it differed on each of {_UNCLEAR_TRIES} inputs, though {reason}"
        if result == "wrong":
            self._verdict.note_wrong(reason)
            if self.status != "pending":
                reason += "; its earlier answers were not all checked"
            return Observation(trusted, True, Rejection("wrong", reason))
        if result != "unclear":
            self._remember(result, reason, kind, outputs, time.perf_counter() - began)
        elif self.status == "right":
            self.schedule.add(kind, outputs)
        if (known := self._verdict.known).check == "wrong":  # As another process has found.
            return Observation(False, True, Rejection("wrong", known.reason))
        return Observation(trusted, True)

    def _note_rejected_input(self, kind: Kind, outputs: Collection[str]) -> Observation:
        """Give the program what it would get on stock: this answer, or the CPU provider's error."""
        if not self._is_stock:
            return Observation(trusted=False)
        self.schedule.add(kind, outputs)  # Or each later input like this one would be checked.
        self.give_up("the CPU provider rejects this program's inputs")
        return Observation()

    def _note_uninformative(
        self, found: Admission, why: NoEvidence, kind: Kind, outputs: Collection[str]
    ) -> None:
        if why.kind is None:  # There is no CPU session to compare with, at least for now.
            self.schedule.add(kind, outputs)
            self.give_up(why.reason)
            return
        if found.judgement.result == "wrong":  # That bans nobody, but must not reach the program.
            self.looks_at_every_call = True
        elif len(self._agreed_blanks) < _MOST_BLANKS:
            self._agreed_blanks.add(why.kind)
        if self.status == "pending":
            self._reason = why.reason

    def _skips(self, blank: NoEvidence) -> bool:
        """Say whether to spare a blank its comparison. Calls 1, 2, 4, 8 and so on never are."""
        is_spot_check = self._tally.calls.bit_count() == 1
        return blank.kind in self._agreed_blanks and not (self.always or is_spot_check)

    def _remember(
        self, status: Any, reason: str, kind: Kind, outputs: Collection[str], seconds: float
    ) -> None:
        self.status, self._reason = status, reason
        self.schedule.add(kind, outputs)
        self._verdict.note_check(status, reason, kind, seconds, self.schedule.uncompared)
        self.schedule.learn(self._verdict.known)

    def _timing(self) -> Timing | None:
        """Return the timing that holds for this session."""
        found = timing_of(self._spec, self._verdict)
        stale = found and found.outcome in ("busy", "slower") and found.time < self._timed_since
        return None if stale else found

    def _timing_is_open(self, routine: bool) -> bool:
        if not self._timed:
            return False
        found = self._timing()
        if found is None or found.outcome == "slower":
            return True
        return self._patient and routine and found.outcome != "faster"

    def _time(self, backend: Backend, call: Call) -> Rejection | None:
        """Time the call, unless another process has just done so. Return the loss, if any."""
        before = self._timing()
        with self._verdict.turn_to_time():
            found = self._timing()
            if found is None or (found == before and found.outcome != "slower"):
                try:
                    found = self._measure(backend, call, found)
                except FAULTS:  # Such as no room for another session, which is nobody's fault.
                    self._timed = False
                    return None
                self._verdict.note_timing(threads(self._spec), found)
        return too_slow(found) if found.outcome == "slower" else None

    def _measure(self, backend: Backend, call: Call, earlier: Timing | None) -> Timing:
        if self._twin:
            backend = self._twin()
            compute(backend, call)  # To warm it up, as the others are.
        reference = self._reference.get(for_timing=True)
        stopwatch.wait_for_quiet()
        found = timing.against_cpu(
            functools.partial(backend.time, call),
            functools.partial(reference.time, call),
            tensors.elements(call.feed) or 1,
            earlier.ratios if earlier and earlier.outcome == "close" else (),
        )
        # Other programs can starve the threads that help a call, which the caller does not notice.
        could_mislead = self._description.on_cpu or found.outcome == "slower"
        return found._replace(outcome="busy") if could_mislead and resources.is_busy() else found
