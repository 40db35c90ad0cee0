"""The object to which an `InferenceSession` that UORT manages hands its calls."""

import weakref
from collections.abc import Callable
from time import perf_counter
from typing import Any

from uort._backends import faults, scratch
from uort._sessions import asynchronous, checks
from uort._sessions.active import ActiveProvider
from uort._sessions.asynchronous import AsyncCall
from uort._sessions.bindings import BoundCall, BoundValues, DeviceSession
from uort._sessions.calls import ProgramCall, ValuesCall, VectorCall
from uort._sessions.router import Router
from uort._sessions.routes import Check, Route
from uort._sessions.state import SessionState


class RoutedSession(Router):
    """Has upstream's five run methods, by the same names and with the same arguments."""

    def run(self, output_names: Any, input_feed: Any, run_options: Any = None) -> Any:
        """Answer a call of `run`.

        Take the way that `serve` does, but make no object unless the call needs one.

        Nearly every call of nearly every program is one of these, and simply passes.
        """
        usage = self._usage
        usage.calls += 1
        is_plain = run_options is None and type(input_feed) is dict
        if not (is_plain and (active := self.passes(input_feed, output_names))):
            return self.serve(ProgramCall(output_names, input_feed, run_options))
        if active.guard and (reason := active.guard(input_feed)):
            call = ProgramCall(output_names, input_feed, None)
            call.route = self._divert(active, call, reason)
            return self.serve(call)
        began = perf_counter()
        try:
            outputs = active.backend.run(output_names, input_feed, None)
        except faults.FAULTS as fault:
            call = ProgramCall(output_names, input_feed, None)
            call.route = self.recover(Route(active, active.backend), call, fault)
        else:
            usage.seconds += perf_counter() - began
            if usage.seconds >= usage.next_milestone or self.chain.background or self.observer:
                self.note_answer(ProgramCall(output_names, input_feed, None))
            return outputs
        del active  # This frame must not keep alive a provider that is about to be left.
        return self.serve(call)

    def run_with_ort_values(
        self, output_names: Any, input_dict_ort_values: Any, run_options: Any = None
    ) -> Any:
        """Answer a call of `run_with_ort_values`."""
        self._usage.calls += 1
        return self.serve(ValuesCall(output_names, input_dict_ort_values, run_options))

    def run_with_ortvaluevector(
        self,
        run_options: Any,
        feed_names: Any,
        feeds: Any,
        fetch_names: Any,
        fetches: Any,
        fetch_devices: Any,
    ) -> None:
        """Answer a call of `run_with_ortvaluevector`, and put the outputs in `fetches`."""
        self._usage.calls += 1
        call = VectorCall(run_options, feed_names, feeds, fetch_names, fetches, fetch_devices)
        call.deliver(self.serve(call))

    def run_with_iobinding(self, iobinding: Any, run_options: Any = None) -> None:
        """Answer a call of `run_with_iobinding`, and leave the outputs in the binding."""
        bound = getattr(iobinding, "_uort", None)
        if bound is not None and bound.owner() is self:
            self._usage.calls += 1
            self.serve(BoundCall(iobinding, bound, run_options))
        else:  # It is another session's, about which upstream has its own words.
            session = self.chain.active.backend.session()
            if session is None:
                raise ValueError("IOBinding must be used with the session that created it.")
            session.stock.run_with_iobinding(iobinding, run_options)

    def run_async(
        self,
        output_names: Any,
        input_feed: Any,
        callback: Callable[[Any, Any, str], object],
        user_data: Any,
        run_options: Any = None,
    ) -> None:
        """Begin a call of `run_async`. The callback is called later, on another thread."""
        self._usage.calls += 1
        call = AsyncCall(output_names, input_feed, run_options)
        call.route = route = self.decide(call)

        def finish() -> None:
            try:
                outputs, failure = self.serve(call), ""
            except Exception as error:
                outputs, failure = [], asynchronous.error_text(error)
            callback(outputs, user_data, failure)

        threads = self._ladder.base.options.attributes.get("intra_op_num_threads")
        try:
            call.begin(route, finish, program_has_one_thread=threads == 1)
        except BaseException as error:
            if type(route) is Check:
                checks.abandon(self.chain, route, error)
            if not isinstance(error, faults.ProviderFault):
                raise
            raise self.mistake_in(route.active, call, error.error) or error.error from None

    def new_binding(self) -> tuple[BoundValues, Any]:
        """Return what follows a new `IOBinding`, and the stock session that it is to belong to."""
        registry, listed = self._ladder.backends.registry, self._ladder.policy.listed
        first = next((name for name in listed if registry.availability(name).available), None)
        lists_device = first is not None and not registry.provider(first).on_cpu
        if lists_device or not listed:
            self.chain.keep_device()
        active, device = self.chain.active, None
        may_use_device = (lists_device or not listed) and not active.description.on_cpu
        if may_use_device and (session := active.backend.session()):
            device = DeviceSession(active.backend, session, _copy_policy(self._state, active))
        bound = BoundValues(weakref.ref(self), device, lost_its_device=lists_device and not device)
        if device:
            return bound, device.session.stock
        return bound, scratch.binding_owner(active.description.signature)


def _copy_policy(
    state: SessionState, active: ActiveProvider
) -> Callable[[str, tuple[int, ...]], bool]:
    """Copying an input costs about as much as sending it to a device, so it is done sparingly."""

    def wants_copy(name: str, shape: tuple[int, ...]) -> bool:
        has_moved = state.current.active is not active or state.current.phase == "between"
        may_be_checked = active.monitor is not None and active.monitor.may_be_due(name, shape)
        return has_moved or may_be_checked or active.guard is not None

    return wants_copy
