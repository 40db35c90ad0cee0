"""Takes each call to the provider that should answer it. All five run methods come this way.

    decide      pass, divert or check
    send        upstream's own method; nothing else is inside the `try` that blames a provider
    apply       what the call showed goes to the session's state, as an event

It runs on the program's own threads, any number at once, and holds no lock.
"""

import contextlib
from collections.abc import Callable
from time import perf_counter
from typing import Any

from uort._backends import faults, local, logs, mistakes, tensors
from uort._backends.backend import Feed
from uort._errors import ProviderError
from uort._sessions import checks, history
from uort._sessions.active import ActiveProvider
from uort._sessions.calls import ProgramCall
from uort._sessions.chain import FallbackChain
from uort._sessions.routes import Check, Diversion, Route
from uort._sessions.state import Diverted
from uort._verify.rejection import Rejection
from uort._worker.errors import WorkerDied


class Router:
    """Takes each of a session's calls to the provider that should answer it."""

    def __init__(self, chain: FallbackChain) -> None:
        self.chain, self._state, self._ladder = chain, chain.state, chain.ladder
        self._usage = chain.ladder.usage
        self.observer: Callable[[ProgramCall], None] | None = None
        """Is shown every call that has been answered."""

    def serve(self, call: ProgramCall) -> Any:
        """Answer a call that has been counted."""
        route, call.route = call.route, None
        while not isinstance(route, Exception):
            route = route or self.decide(call)
            try:
                result = call.send(route.backend)
                if call.run_options is not None and call.run_options.terminate:
                    # Some providers cannot be interrupted. Sent again, it raises upstream's error.
                    result = call.send(route.backend)
            except BaseException as error:
                if type(route) is Check:
                    checks.abandon(self.chain, route, error)
                if not isinstance(error, faults.FAULTS):
                    raise
                route = self.recover(route, call, error)
                continue
            self._usage.seconds += perf_counter() - route.began
            if type(route) is Check:
                observed = checks.conclude(self.chain, route, call, result)
                if observed.rejection or not observed.trusted:
                    route = None if observed.rejection else self._to_cpu(route.active, call)
                    continue
            elif type(route) is Diversion and route.fault:
                self.chain.leave(route.active, route.fault)
            del route  # So that a provider that was left is freed before the next is opened.
            self.chain.move_on(call.feed)
            self.note_answer(call)
            return result
        try:
            raise route
        finally:
            del route  # Or the error and this frame would keep each other, and the session, alive.

    def note_answer(self, call: ProgramCall) -> None:
        """Show a call that has been answered to all that keep track of such."""
        if self._usage.seconds >= self._usage.next_milestone:
            self.chain.pass_milestone()
        if background := self.chain.background:
            background.offer(call)
        if self.observer:
            self.observer(call)

    def passes(self, feed: Feed, output_names: Any) -> ActiveProvider | None:
        """Return the active provider if only its guard could stop a call. It changes nothing.

        This is `run`'s short cut, for the calls that `decide` would leave to the guard alone.
        """
        state = self._state.current
        active = state.active
        if state.phase != "running" or not active or active.needs_host_inputs:
            return None
        if state.retime_sizes and tensors.elements(feed) >= min(state.retime_sizes.values()):
            return None
        monitor = active.monitor
        if monitor and (monitor.looks_at_every_call or monitor.schedule.due(feed, output_names)):
            return None
        return active

    def decide(self, call: ProgramCall) -> Route:
        """Choose a call's route. If that is a `Check`, it must be concluded or abandoned."""
        state = self._state.current
        if state.phase == "between" or state.retime_sizes:
            del state  # It holds the provider that was left, which may have to be freed.
            state = self.chain.provide_for(call.feed)
        active: ActiveProvider = state.active  # type: ignore[assignment]
        if state.phase == "between":  # The next provider is being opened on another thread.
            return self._to_cpu(active, call)
        if active.needs_host_inputs and call.uses_device():
            self._relay(call)
        if active.guard and (reason := active.guard(call.feed)):
            return self._divert(active, call, reason)
        monitor = active.monitor
        is_due = monitor is not None and monitor.due(call.feed, call.output_names)
        if state.phase == "running" and not is_due:
            return Route(active, active.backend)
        if monitor and state.phase == "on trial" and monitor.has_seen_blank(call.feed):
            return Route(active, active.backend)
        if check := checks.claim(self.chain, active, call, is_due=is_due):
            return check
        if monitor and (monitor.status == "pending" or monitor.always):
            with contextlib.suppress(ProviderError):  # There may be no CPU session to take it.
                diversion = self._to_cpu(active, call)
                self.chain.apply(Diverted("another call was being checked"))
                return diversion
        return Route(active, active.backend)

    def recover(
        self, route: Route, call: ProgramCall, fault: Exception
    ) -> Route | Exception | None:
        """Deal with a fault. Return the next route, an error to raise, or None to decide afresh."""
        active, policy = route.active, self._ladder.policy
        if isinstance(fault, WorkerDied) and type(route) is not Diversion:
            self.chain.leave(active, fault)
            return None
        error = call.as_raised(faults.original(fault))
        if mistake := self.mistake_in(active, call, error):
            return mistake
        is_cancelled = getattr(call.run_options, "terminate", False)
        came_from_cpu = type(route) is Diversion or active.spec.is_reference
        if is_cancelled or came_from_cpu or not self.chain.falls_back:
            if type(route) is Diversion or logs.is_muted(
                active.spec, self._ladder.backends.registry
            ):
                logs.repeat(error, self._ladder.base.options, call.run_options)
            return error

        failure = faults.describe(fault, history.RUNNING)
        lacks_memory = failure.kind == "out of memory"
        if lacks_memory and (policy.strict or (policy.listed and active.spec.named)):
            return error  # Such a program catches it, and shrinks its batch.
        is_about_call = lacks_memory or isinstance(fault, faults.ShapeNotServed)
        if not self._can_leave_device(call):
            # Nothing can show whether the call was sound, so only a lost device is left.
            if not (is_about_call or isinstance(fault, faults.ProviderFault)):
                self.chain.leave(active, fault)
            return error
        if not (reference := self._ladder.reference.find()):
            self.chain.leave(active, fault)
            return None
        if not is_about_call:
            return Diversion(active, reference, fault)
        if lacks_memory:
            left = f"{active.spec.provider} could not run one call, so the CPU provider did"
            self.chain.reporter.warn(f"{left}: {failure.reason}")
        return self._divert(active, call, failure.reason)

    def mistake_in(
        self, active: ActiveProvider, call: ProgramCall, error: Exception
    ) -> Exception | None:
        """If the call does not fit the model, return an error of `error`'s class that says how."""
        mistake = mistakes.of_call(active.description.signature, call.output_names, call.given)
        if mistake is None:
            return None
        mistake.__cause__ = error
        return faults.blend(mistake, error)

    def _divert(self, active: ActiveProvider, call: ProgramCall, reason: str) -> Diversion:
        """Give the CPU provider a call that the active one must not answer."""
        if self._ladder.policy.strict or not self._ladder.reference.find(keep=True):
            signature = active.description.signature
            raise mistakes.of_call(signature, call.output_names, call.given) or Rejection(
                "wrong", reason
            )
        diversion = self._to_cpu(active, call)
        self.chain.apply(Diverted(reason))
        return diversion

    def _to_cpu(self, active: ActiveProvider, call: ProgramCall) -> Diversion:
        """Route a call to the CPU provider. Raises ProviderError if it cannot load the model."""
        reference = self._ladder.reference.get()
        if call.uses_device():
            self._relay(call)
        return Diversion(active, reference)

    def _can_leave_device(self, call: ProgramCall) -> bool:
        """Bring a call's inputs to main memory if they are elsewhere, and say if that worked."""
        try:
            if call.uses_device():
                self._relay(call)
        except Exception:
            return False
        return True

    def _relay(self, call: ProgramCall) -> None:
        """Run a call that uses a device on copies in main memory. Raises if the device is lost."""
        for spec in self._ladder.specs:
            local.require_device(spec.provider)
        call.relay(call.copy_inputs())
