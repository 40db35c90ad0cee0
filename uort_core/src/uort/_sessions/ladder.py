"""Going down the list of providers until one takes the model, keeping every reason on the way."""

import contextlib
import dataclasses
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from uort._cache.verdicts import Verdict
from uort._errors import ModelError, ProviderError, UortError, UsageError
from uort._packs import runtimes
from uort._packs.contract import CPU, Provider
from uort._sessions import check, lifetime, local, mistakes, probes, seat
from uort._sessions.backends import Backend
from uort._sessions.explanation import Attempt
from uort._sessions.plan import Choice, Policy
from uort._sessions.recipe import Recipe, Variation
from uort._sessions.reference import Reference
from uort._sessions.reporter import Reporter
from uort._sessions.seat import Seat, StepDown
from uort._verify import guards
from uort._worker.errors import WorkerDied

if TYPE_CHECKING:
    from uort._sessions.environment import Environment

FAILED_FIX = "`uort doctor MODEL` shows which providers take the model"
_CRASHED_FIX = "isolate=True keeps a crash away from the program; `uort cache clear` forgets this"

_TRIES = 2
_TRIES_OF_THE_LAST = 25


class Ladder:
    """The providers that one session may use, and what has become of each."""

    def __init__(
        self,
        env: "Environment",
        base: Recipe,
        choices: Sequence[Choice],
        policy: Policy,
        reporter: Reporter,
    ) -> None:
        self._env, self._base, self._policy, self.reporter = env, base, policy, reporter
        self.model, self.choices = base.keeper.original, list(choices)
        self.isolates = policy.isolate
        self.attempts: dict[int, Attempt] = {}
        self.rematches: dict[int, float] = {}
        """For each provider that was left as slower, the input size at which to try it again."""
        carried = runtimes.loaded().name != runtimes.STOCK
        self.too_new = mistakes.too_new(self.model) if carried else None
        runtime = runtimes.STOCK if self.too_new else None
        self._open = functools.partial(_open, env, runtime, policy.isolate)
        self.reference = Reference(base, self._open)

    def climb_down(self, start: int, *, falls_back: bool = True, elements: int = 0) -> Seat:
        """Seat the first provider from `start` on that will do for an input of that size."""
        last = len(self.choices) - 1
        for at in range(start, last + 1):
            self.rematches.pop(at, None)
            try:
                seated = self._seat(at, elements)
            except UsageError:
                raise
            except Exception as error:
                if self.too_new and self.choices[at].provider == CPU:  # No worker would serve it.
                    raise self.too_new from error
                if at == last or not (falls_back or isinstance(error, StepDown)):
                    raise self.dead_end(at, error) from error
                self.leave(at, error)
            else:
                self.attempts = {i: found for i, found in self.attempts.items() if i < at}
                return seated
        raise AssertionError("a plan has at least one provider")

    def leave(self, at: int, error: Exception) -> None:
        """Record and report why the session does not use a provider."""
        attempt, choice = self._attempt(at, error), self.choices[at]
        repeated = self.attempts.get(at) == attempt
        self.attempts[at] = attempt
        if not repeated:
            surprising = attempt.outcome in ("wrong", "crashed")
            self.reporter.left(self.model, attempt, unexpected=choice.named or surprising)

    def dead_end(self, at: int, error: Exception) -> UortError:
        """The error for a session that may go no further down."""
        last = self._attempt(at, error)
        earlier = [found for i, found in self.attempts.items() if i < at]
        reasons = "; ".join(f"{found.provider}: {found.reason}" for found in (*earlier, last))
        if last.provider == CPU and not isinstance(error, UortError):
            return mistakes.blend(ModelError(f"no provider can run the model. {reasons}"), error)
        return mistakes.blend(ProviderError(f"the session cannot use {reasons}", last.fix), error)

    def remember_loss(self, at: int, verdict: Verdict) -> float:
        """Plan a rematch if the provider has lost a race. Returns the size that it lost up to."""
        size = seat.lost_up_to(self.choices[at], self._policy, verdict)
        dims = [dim for shape in self.model.facts.dims.values() for dim in shape]
        if size and not all(isinstance(dim, int) for dim in dims):
            self.rematches[at] = size
        return size

    def _seat(self, at: int, elements: int) -> Seat:
        choice, registry = self.choices[at], self._env._registry
        found = registry.availability(choice.provider)
        if not found.available:
            raise StepDown("unavailable", found.reason, found.fix)
        provider = registry.provider(choice.provider)
        if self.too_new and provider.runtime == runtimes.loaded().name:
            raise StepDown("failed", self.too_new.reason, self.too_new.fix)
        recipe = dataclasses.replace(
            self._base,
            provider=choice.provider,
            provider_options=choice.options,
            companions=choice.companions,
            variation=choice.variation or Variation(),
        )
        subject = {"model": self.model.name, "provider": choice.provider}
        key = None if choice.provider == CPU else recipe.key(self._env)
        verdict = Verdict(self._env._store, key, subject)
        self._consult(at, provider, verdict, elements)
        proof = probes.prove(self._env, provider.name, recipe.merged_options)
        try:
            backend = self._backend(recipe, verdict, last=at == len(self.choices) - 1)
        except UortError:
            raise
        except Exception as error:
            if not self.too_new and (mistake := mistakes.of_model(self.model, recipe.options)):
                raise mistake from error  # No other provider could load it either.
            if proof.on_cpu:  # Another device may only be out of memory for now.
                verdict.note(refused=self._attempt(at, error).reason)
            raise

        described = backend.description
        if verdict.known.get("refused"):
            verdict.note(refused="")
        if described.operators and provider.name not in described.operators and _computes(provider):
            verdict.note(refused="it took none of the model's nodes")
            raise StepDown("failed", verdict.known["refused"], FAILED_FIX)
        guard = guards.screen(provider, self.model, self._env._store).guard
        facts = self.model.facts
        return Seat(choice, guard, backend, verdict, self._policy, facts, self.reference)

    def _consult(self, at: int, provider: Provider, verdict: Verdict, elements: int) -> None:
        """Raise StepDown if what is already known rules the provider out."""
        choice = self.choices[at]
        if reason := verdict.reason_to_avoid():
            raise StepDown("crashed", reason, _CRASHED_FIX)
        known = verdict.known
        refusal = choice.checked and guards.screen(provider, self.model, self._env._store).refusal
        if refusal:
            raise StepDown("wrong", refusal, seat.WRONG_FIX)
        if choice.checked and known.get("check") == check.WRONG:
            raise StepDown("wrong", known["reason"], seat.WRONG_FIX)
        if known.get("refused") and not choice.named:
            raise StepDown("failed", known["refused"], FAILED_FIX)
        if self.remember_loss(at, verdict) > elements:
            raise StepDown("slower", known["slower"], seat.SLOWER_FIX)
        self.rematches.pop(at, None)

    def _backend(self, recipe: Recipe, verdict: Verdict, *, last: bool) -> Backend:
        # After a death, the provider first has to get through a run in a worker.
        rehearsal = verdict.suspect and self._env._registry.owner(recipe.provider).reaches_workers
        if verdict.known.get("refused"):  # A cache would make it fail twice.
            recipe = dataclasses.replace(recipe, cached=False)
        exposed = not (rehearsal or self._policy.isolate)
        try:
            with verdict.watching("compiling") if exposed else contextlib.nullcontext():
                tries = _TRIES_OF_THE_LAST if last else _TRIES
                return self._open(recipe, away=rehearsal, tries=tries)
        except WorkerDied as error:
            raise crashed(error, verdict) from error

    def _attempt(self, at: int, error: Exception) -> Attempt:
        failure = mistakes.as_provider_error(error, "to load the model", FAILED_FIX)
        outcome = error.outcome if isinstance(error, StepDown) else "failed"
        return Attempt(self.choices[at].provider, outcome, failure.reason, failure.fix)


def crashed(error: WorkerDied, verdict: Verdict) -> StepDown:
    """Remember that a provider took its worker down, and step down."""
    from uort._sessions.remote import NoWorker

    if isinstance(error, NoWorker):
        return StepDown("failed", error.reason, error.fix)
    verdict.note_death(error.reason)
    return StepDown("crashed", error.reason, "`uort cache clear` forgets this")


def _computes(provider: Provider) -> bool:
    """Whether the provider is there to run nodes, unlike one that only adds operators."""
    return provider.automatic and provider.name != CPU


def _open(
    env: "Environment",
    runtime: str | None,
    isolate: bool,
    recipe: Recipe,
    *,
    away: bool = False,
    tries: int = _TRIES_OF_THE_LAST,
) -> Backend:
    """The session, in a worker if it is asked to be or cannot be in this process."""
    runtime = env._registry.provider(recipe.provider).runtime or runtime
    foreign = runtime not in (None, runtimes.loaded().name)
    if isolate or away or foreign or lifetime.lost_in_fork(recipe.provider):
        from uort._sessions.remote import Remote

        return Remote(recipe, env, runtime, tries=tries)
    return local.open_session(recipe, env)
