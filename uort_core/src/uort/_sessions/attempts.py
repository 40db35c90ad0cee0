"""Going down a session's plan until a provider takes the model, keeping every reason on the way."""

import functools
import time
from collections.abc import Iterable, Sequence

from uort._backends import error_mapping
from uort._backends.backend import Call
from uort._backends.factory import Backends
from uort._backends.spec import SessionSpec
from uort._cache.verdicts import Verdict
from uort._errors import ModelError, ProviderError, UortError, UsageError, for_reader
from uort._host import timers
from uort._packs.contract import CPU, Provider
from uort._sessions import activation
from uort._sessions.activation import ActiveProvider
from uort._sessions.explanation import Attempt
from uort._sessions.plan import Policy
from uort._sessions.reporter import Reporter
from uort._verify.admission import Rejection
from uort._verify.monitor import REMATCH_AT
from uort._verify.reference import WRITES_FILES, Reference

_A_LONG_WAIT = 5


class Attempts:
    """What has come of each spec of a plan, by its index there."""

    def __init__(
        self,
        base: SessionSpec,
        specs: Sequence[SessionSpec],
        policy: Policy,
        backends: Backends,
        reference: Reference,
        reporter: Reporter,
    ) -> None:
        self.base, self.specs, self.policy, self.backends = base, specs, policy, backends
        self._reference, self._reporter = reference, reporter
        self._model = base.reference.original
        self._results: dict[int, Attempt] = {}
        self._verdicts: dict[int, Verdict] = {}
        self._deferred: set[int] = set()
        self._timed_since = time.time()

    def first_from(
        self, start: int, elements: int = 0, *, falls_back: bool = True
    ) -> ActiveProvider:
        """The first provider from `start` on that will do for an input of that size."""
        for index in range(start, len(self.specs)):
            try:
                return self._try(index, elements)
            except (UsageError, Warning):
                raise
            except Exception as error:
                if not self._has_stand_in(index) and (pending := self.pending(index)):
                    return self.first_from(pending[0], elements)  # Nothing can stand in for it.
                raised = not isinstance(error, Rejection) or _from_runtime(error)
                self.leave(index, error, last=raised and not falls_back)
        raise AssertionError("leaving the last provider raises")

    def better_than(
        self, active: ActiveProvider, indices: Iterable[int], elements: int, warm_up: Call | None
    ) -> ActiveProvider | None:
        """The same, among those of these providers that were slower or pending."""
        for index in indices:
            if index < active.index and self._outcome(index) in ("slower", "pending"):
                try:
                    better = self._try(index, elements)
                    if warm_up and not activation.notices_runs(better.spec):
                        better.backend.run(*warm_up)
                    if warm_up and better.monitor:
                        better.monitor.time_soon()
                    return better
                except Exception as error:  # The active provider can simply carry on.
                    self.leave(index, error)
        return None

    def activate(
        self, index: int, backends: Backends, reference: Reference, *, isolate: bool
    ) -> ActiveProvider:
        """Open one provider's session, whatever is on record."""
        stands_in = self.specs[index].provider == CPU and self.pending(index)
        return activation.activate(
            index,
            # Filling the cache would hold up the first answer, for a session that may soon go.
            self.specs[index]._replace(cached=False) if stands_in else self.specs[index],
            self._verdicts[index],
            backends,
            reference,
            isolate=isolate,
            always=self.policy.verify == "always",
            last=index == len(self.specs) - 1,
            timed_since=self._timed_since,
        )

    def leave(self, index: int, error: Exception, *, last: bool = False) -> None:
        """Record and report why the session does not use a provider. Raises if none may follow."""
        spec = self.specs[index]
        if not isinstance(error, Rejection):
            fix = error.fix if isinstance(error, UortError) else ""
            rejection = Rejection("failed", error_mapping.summary(error), fix)
        else:
            rejection = error
        attempt = Attempt(spec.provider, rejection.outcome, rejection.reason, rejection.fix)
        if spec.accuracy and attempt.outcome in ("wrong", "failed"):  # Its plain set-up is next.
            fix = for_reader("run `uort tune` again, with inputs like these among the samples")
            reason = f"as tuned ({spec.tuned}), {attempt.reason}"
            attempt = Attempt(spec.provider, attempt.outcome, reason, fix)
        repeated, self._results[index] = self._results.get(index) == attempt, attempt
        if last or index == len(self.specs) - 1:
            raise self._dead_end(index, error) from error
        if not repeated:
            surprising = attempt.outcome in ("wrong", "crashed") or spec.named
            self._reporter.left(attempt, unexpected=surprising and attempt.outcome != "pending")

    def before(self, active: ActiveProvider) -> list[Attempt]:
        """Why the session is on none of the providers above the active one."""
        return [found for index, found in sorted(self._results.items()) if index < active.index]

    def rejection(self, index: int) -> Rejection:
        """Why a provider was left."""
        attempt = self._results[index]
        return Rejection(attempt.outcome, attempt.reason, attempt.fix)

    def verdict(self, index: int) -> Verdict:
        """What is known of a provider that has been tried."""
        return self._verdicts[index]

    def pending(self, above: int) -> list[int]:
        """The providers above an index that wait for the background."""
        return [index for index in range(above) if self._outcome(index) == "pending"]

    def device_among(self, indices: Iterable[int]) -> bool:
        """Whether any of these providers is here, and computes on a device."""
        usable = self.backends.registry.availability
        return any(
            usable(self.specs[index].provider).available and not self._provider(index).on_cpu
            for index in indices
        )

    def rematch_at(self, active: ActiveProvider) -> int:
        """The input size at which a provider that was slower gets another try; 0 if none does."""
        if self.backends.store.prepared or not self._model.facts.dynamic:
            return 0
        slower = (index for index in range(active.index) if self._outcome(index) == "slower")
        losses = (activation.lost_timing(self.specs[i], self._verdicts[i]) for i in slower)
        return min((REMATCH_AT * lost.elements for lost in losses if lost), default=0)

    def forget_losses(self) -> None:
        """Let the providers that were slower be prepared and timed anew."""
        self._timed_since = time.time()
        self._deferred = {index for index in self._deferred if self._outcome(index) != "slower"}

    def _try(self, index: int, elements: int) -> ActiveProvider:
        spec, backends = self.specs[index], self.backends
        if index not in self._verdicts:
            self._verdicts[index] = activation.verdict_for(spec, backends)
        verdict = self._verdicts[index]
        activation.consult(spec, verdict, backends, elements)
        if self._defers(index) and not activation.is_ready(spec, verdict, backends):
            self._deferred.add(index)
            raise Rejection("pending", "it is being compiled and checked in the background")
        # After a death, the provider first has to get through a run in a worker.
        quarantine = bool(verdict.known.deaths) and backends.can_isolate(spec)
        avoidable = self._has_stand_in(index) and not self.policy.background
        notice = functools.partial(self._reporter.waiting, spec.provider, avoidable)
        with timers.meanwhile(_A_LONG_WAIT, notice, repeat=False):
            isolate = self.policy.isolate or quarantine
            active = self.activate(index, backends, self._reference, isolate=isolate)
        if verdict.known.check == "wrong" and not spec.checked:
            wrong = f"{spec.provider} is on record as wrong for this model: {verdict.known.reason}"
            self._reporter.warn(f"{wrong}. Fix: let UORT choose the provider, or pass verify=True")
        return active

    def _defers(self, index: int) -> bool:
        """The CPU provider stands in, or another device for one that takes minutes to build."""
        if not self.policy.background or index in self._deferred or not self._has_stand_in(index):
            return False
        if not self.base.options.attributes.keys().isdisjoint(WRITES_FILES):
            return False  # The program wants those files from one session, and its own.
        provider = self._provider(index)
        awaits_slow_build = any(self._provider(i).slow_build for i in self.pending(index))
        return provider.slow_build or provider.on_cpu or not awaits_slow_build

    def _has_stand_in(self, index: int) -> bool:
        return index < len(self.specs) - 1

    def _outcome(self, index: int) -> str | None:
        return self._results[index].outcome if index in self._results else None

    def _provider(self, index: int) -> Provider:
        return self.backends.registry.provider(self.specs[index].provider)

    def _dead_end(self, index: int, error: Exception) -> UortError:
        tried = [found for at, found in sorted(self._results.items()) if at <= index]
        reasons = "; ".join(f"{found.provider}: {found.reason}" for found in tried)
        if tried[-1].provider != CPU:
            ours: UortError = ProviderError(f"the session cannot use {reasons}", tried[-1].fix)
        elif too_new := error_mapping.too_new_for_carried(self._model):  # And no worker served it.
            return too_new
        elif _from_runtime(error):
            ours = ModelError(f"no provider can run the model. {reasons}")
        else:
            ours = ProviderError(f"the session cannot use {reasons}", tried[-1].fix)
        return error_mapping.blend(ours, error.__cause__ or error)


def _from_runtime(error: Exception) -> bool:
    """Whether the runtime raised it, rather than UORT or a pack."""
    return not isinstance(error.__cause__ or error, UortError)
