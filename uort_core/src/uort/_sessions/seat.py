"""One provider's time in a session: its first run, its check, its race and its guard."""

import contextlib
import math
import threading
from collections.abc import Mapping
from typing import Any, Literal

from uort._cache.verdicts import Verdict
from uort._errors import ProviderError
from uort._model.facts import Facts
from uort._packs.contract import CPU
from uort._sessions import check, lifetime, mistakes, race, tensors
from uort._sessions.backends import Backend
from uort._sessions.compare import Tolerance
from uort._sessions.explanation import Outcome
from uort._sessions.plan import Choice, Policy
from uort._sessions.reference import Reference
from uort._verify.guards import Guard

Feed = Mapping[str, Any]

WRONG_FIX = "report it to the provider's maker; verify=False uses the provider regardless"
SLOWER_FIX = "none is needed; `uort tune` may find a faster set-up, and prefer= keeps the provider"

_UNCLEAR_TRIES = 3


class StepDown(ProviderError):
    """The provider must give up its seat."""

    def __init__(self, outcome: Outcome, reason: str, fix: str = "") -> None:
        super().__init__(reason, fix)
        self.outcome = outcome


class Seat:
    """Once `plain`, a call may go straight to the backend, unless `guard` objects to its input."""

    def __init__(
        self,
        choice: Choice,
        guard: Guard | None,
        backend: Backend,
        verdict: Verdict,
        policy: Policy,
        facts: Facts,
        reference: Reference,
    ) -> None:
        self.choice, self.backend, self.verdict = choice, backend, verdict
        self._policy, self._facts, self._reference = policy, facts, reference
        self.notes: dict[str, str] = {}
        self.check = self._known_check()
        self._always = choice.checked and policy.verify == "always"
        self._races = _may_race(choice, policy) and verdict.known.get("slower") != ""
        self.guard = guard if choice.checked else None
        self._unclear = 0
        self._rejected: tuple[Outcome, str, str] | None = None
        self._lock = threading.RLock()
        self.proven = self.plain = False
        lifetime.watch(self)

    def run(self, output_names: Any, feed: Feed, run_options: Any) -> Any:
        """Run with whatever care is due. Raises StepDown, or whatever the provider raised."""
        if self.guard and (reason := self.guard(feed)):
            return self._divert(reason, output_names, feed, run_options)
        if not self.proven:
            with self._lock:  # Other callers wait, so that none gets an unchecked answer.
                if not self.proven:
                    return self._try(output_names, feed, run_options)
        if self._always:
            return self._checked(output_names, feed, run_options)
        return self.backend.run(output_names, feed, run_options)

    def after_fork(self) -> None:
        """Another thread may have held the lock."""
        self._lock = threading.RLock()

    def _known_check(self) -> Literal["off", "pending", "right", "not checkable"]:
        choice, known = self.choice, self.verdict.known
        if not choice.checked:
            return "off"
        as_tuned = choice.variation and choice.variation.checked and not choice.options
        if as_tuned and self._policy.verify is None:
            return "right"
        if known.get("check") == check.NOT_CHECKABLE:
            self.notes["check"] = f"Not checkable: {known['reason']}"
            return "not checkable"
        return "right" if known.get("check") == check.RIGHT else "pending"

    def _try(self, output_names: Any, feed: Feed, run_options: Any) -> Any:
        if self._rejected:
            raise StepDown(*self._rejected)
        exposed = self.backend.pid is None and self.choice.provider != CPU
        with self.verdict.watching("first running") if exposed else contextlib.nullcontext():
            run = self._checked if self.check == "pending" or self._always else self.backend.run
            outputs = run(output_names, feed, run_options)
            if self._races and self.check != "pending":
                self._race(output_names, feed, run_options)
        if self.check != "pending":
            self.backend.settle()
            if self.choice.provider != CPU:
                self.verdict.note_survival()
            if not self._always:
                self._reference.release()
            self.proven, self.plain = True, not self._always
        return outputs

    def _checked(self, output_names: Any, feed: Feed, run_options: Any) -> list[Any]:
        """Every output is compared, since a later call may ask for one that this call does not."""
        signature = self.backend.description.signature
        if output_names and mistakes.of_call(signature, output_names, feed):
            self.backend.run(output_names, feed, run_options)  # For the runtime's own error.
        wanted = list(output_names or (output.name for output in signature.outputs))
        names = [
            output.name
            for output in signature.outputs
            if output.name in wanted or not tensors.numpy_lacks(output.type)
        ]
        outputs = self.backend.run(names, feed, run_options)
        try:
            reference = self._reference.get()
        except ProviderError as error:  # Memory may be free next time, so this is not remembered.
            self._conclude(check.Finding("not checkable", error.reason), remember=False)
            self._always = self._races = False
        else:
            outputs = self._compare(names, outputs, reference, feed, run_options)
        return [outputs[names.index(name)] for name in wanted]

    def _compare(
        self, names: list[str], got: Any, reference: Backend, feed: Feed, run_options: Any
    ) -> Any:
        """The outputs to give the caller: the provider's, unless they are in doubt."""
        try:
            want = reference.run(names, feed, run_options)
        except Exception as error:
            reason = f"the CPU provider cannot run the input: {mistakes.summary(error)}"
            self._conclude(check.Finding("unclear", reason))
            return got
        allowed = self.choice.variation.tolerance if self.choice.variation else None
        finding = check.judge(
            got,
            want,
            feed,
            names=names,
            facts=self._facts,
            within=Tolerance.of(self.backend.description.precision, self._facts.nodes, allowed),
            reference=lambda other: reference.run(names, other, run_options),
        )
        self._conclude(finding)
        return want if finding.result == "unclear" else got

    def _conclude(self, finding: check.Finding, *, remember: bool = True) -> None:
        result, reason = finding
        if result == "wrong":
            self.verdict.note(check=result, reason=reason)
            self._reject("wrong", reason, WRONG_FIX)
        elif self.check == "pending":
            self._unclear += result == "unclear"
            if result != "unclear" or self._unclear == _UNCLEAR_TRIES:
                self.check = "right" if result == "right" else "not checkable"
                if remember:
                    self.verdict.note(check=self.check, reason=reason)
            self.notes.pop("check", None)
            if reason:
                state = "Not checked yet" if self.check == "pending" else "Not checkable"
                self.notes["check"] = f"{state}: {reason}"

    def _race(self, output_names: Any, feed: Feed, run_options: Any) -> None:
        self._races = False
        reference = self._reference.find()
        try:
            if reference is None or not reference.run(output_names, feed, run_options):
                return
        except Exception:  # It is no rival for this input.
            return
        ratio = race.slowdown(
            lambda: self.backend.run(output_names, feed, run_options),
            lambda: reference.run(output_names, feed, run_options),
        )
        slower = ratio > race.CLEARLY_SLOWER
        reason = f"it takes {ratio:.2f} times as long as the CPU provider on this model" * slower
        self.verdict.note(slower=reason, elements=elements(feed))
        if slower:
            self._reject("slower", reason, SLOWER_FIX)

    def _reject(self, outcome: Outcome, reason: str, fix: str) -> None:
        self._rejected = outcome, reason, fix
        self.proven = self.plain = False
        raise StepDown(outcome, reason, fix)

    def _divert(self, reason: str, output_names: Any, feed: Feed, run_options: Any) -> Any:
        reference = None if self._policy.strict else self._reference.find()
        if reference is None:
            raise StepDown("wrong", reason, WRONG_FIX)
        self.notes["narrowing"] = f"Some calls ran on the CPU provider instead: {reason}"
        return reference.run(output_names, feed, run_options)


def elements(feed: Feed) -> int:
    """How large an input is."""
    return sum([getattr(v, "size", None) or math.prod(tensors.shape(v)) for v in feed.values()])


def lost_up_to(choice: Choice, policy: Policy, verdict: Verdict) -> float:
    """The input size up to which the provider is known to be slower than CPU; 0 if it is not.

    A device that loses on a small warm-up input may well win on real ones.
    """
    if not _may_race(choice, policy) or not verdict.known.get("slower"):
        return 0
    return float(4 * verdict.known["elements"]) or math.inf


def _may_race(choice: Choice, policy: Policy) -> bool:
    return choice.checked and not (choice.named or choice.variation or policy.strict)
