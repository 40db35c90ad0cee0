"""Assembles what stands behind a session: its model's records, its plan and its first provider."""

from typing import Any

from uort._backends import mistakes
from uort._backends.factory import Backends
from uort._backends.spec import SessionSpec
from uort._sessions import plan, prepared, records
from uort._sessions.chain import FallbackChain
from uort._sessions.ladder import Ladder
from uort._sessions.plan import Policy
from uort._sessions.records import TuningRecord
from uort._sessions.reporter import Reporter
from uort._sessions.routed import RoutedSession


def assemble(
    session: Any, base: SessionSpec, backends: Backends, policy: Policy, reporter: Reporter
) -> RoutedSession:
    """Open the first provider that will do, and return what is to take the session's calls.

    `base` is the plain CPU spec of the model, with the program's options.
    """
    model, store = base.model.original, backends.store
    if model.digest is None and (mistake := mistakes.of_model(model, base.options)):
        raise mistake
    reporter.begin(model)
    record = records.find(backends.registry, store, model)
    if isinstance(record, TuningRecord) and record.accuracy and not _may_reduce(policy, backends):
        record = records.FOR_THOSE_WHO_ASK
    if isinstance(record, str):
        reporter.set_aside(record)
        record = None
    specs = plan.plan(base, backends.registry, policy, record, prepared=store.prepared)
    prepared.expect(backends, specs, reporter)
    chain = FallbackChain(session, Ladder(base, specs, policy, backends, reporter), reporter)
    chain.open_next()
    if store.prepared and (damage := chain.active.description.cache_fault):
        prepared.missed(damage, reporter)
    return RoutedSession(chain)


def _may_reduce(policy: Policy, backends: Backends) -> bool:
    """Say whether the program has asked for what was tuned, even if that is less precise."""
    left_to_uort = policy.chooses and not (policy.offered or policy.prefer)
    return left_to_uort or backends.store.prepared or backends.store.preparing
