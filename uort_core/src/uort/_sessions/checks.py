"""Checks one call against the CPU provider: claims the check, watches the call, and lets go.

These run on the thread that has the call, with no lock held. The claim in the session's state keeps
every other thread out of the monitor meanwhile.
"""

import contextlib
from typing import Any

from uort._backends import faults
from uort._backends.backend import Call
from uort._errors import ProviderError
from uort._sessions.active import ActiveProvider
from uort._sessions.calls import ProgramCall
from uort._sessions.chain import FallbackChain
from uort._sessions.routes import Check
from uort._sessions.state import Claimed, Cleared, Noted, Released
from uort._verify.monitor import Observation

_UNREADABLE = "UORT cannot read this call's inputs or outputs"


def claim(
    chain: FallbackChain, active: ActiveProvider, call: ProgramCall, *, is_due: bool
) -> Check | None:
    """Give a call the check and copy its inputs, or return None if another call has the check."""
    token = object()
    if chain.apply(Claimed(active, token)).claim is not token:
        return None
    check, monitor = Check(active, token), active.monitor
    try:
        if monitor and (is_due or not monitor.is_settled(may_time=_may_time(chain, active))):
            check.inputs = call.try_copy_inputs()
            if check.inputs is None:
                monitor.give_up(_UNREADABLE)
        in_worker = active.backend.pid is not None
        check.first_run.enter_context(active.verdict.first_run(in_worker=in_worker))
    except BaseException as error:
        abandon(chain, check, error)
        raise
    return check


def abandon(chain: FallbackChain, check: Check, error: BaseException) -> None:
    """Let go of the check, because its call raised an error."""
    try:
        check.first_run.__exit__(type(error), error, error.__traceback__)
    finally:
        chain.apply(Released(check.token))


def conclude(chain: FallbackChain, check: Check, call: ProgramCall, result: Any) -> Observation:
    """Judge a call that the provider has answered, and apply what follows from that.

    If the answer does not stand, the call is left ready to run again on the copies of its inputs,
    since it may have written over the originals.
    """
    active, observed, settled = check.active, Observation(), False
    try:
        check.first_run.close()
        if chain.state.current.phase != "running":
            with contextlib.suppress(*faults.FAULTS):  # That only fills the cache.
                active.backend.settle()
        observed = _observe(chain, check, call, result)
        settled = not active.monitor or active.monitor.is_settled(may_time=_may_time(chain, active))
        if observed.rejection:
            chain.leave(active, observed.rejection)
        elif active.quarantined:
            chain.apply(Cleared(active))
    finally:
        chain.apply(Released(check.token, settled, observed.is_evidence))
    if check.inputs is not None and (observed.rejection or not observed.trusted):
        call.relay(check.inputs)
    return observed


def _observe(chain: FallbackChain, check: Check, call: ProgramCall, result: Any) -> Observation:
    active, monitor = check.active, check.active.monitor
    if monitor is None or check.inputs is None:
        return Observation()
    signature = active.description.signature
    try:
        got = call.outputs(result, signature)
        copy = Call(call.asked(signature), check.inputs, call.run_options)
        return monitor.check(active.backend, copy, got, may_time=_may_time(chain, active))
    except ProviderError:
        monitor.give_up(_UNREADABLE)
        return Observation()
    except Exception as error:  # UORT's own fault. The provider is neither blamed nor believed.
        chain.apply(Noted("check", f"A check could not be made: {faults.summary(error)}"))
        return Observation(trusted=chain.ladder.reference.find() is None)


def _may_time(chain: FallbackChain, active: ActiveProvider) -> bool:
    """Say whether speed could be a reason to leave. It is none for a device with bound memory.

    Such a session is also spared UORT's own runs, which would disturb a graph that it has captured.
    """
    return active.description.on_cpu or not chain.state.current.binds_memory
