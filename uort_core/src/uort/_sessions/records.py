"""Tuning records: what `uort tune` found for a model, and whether it still holds."""

import dataclasses
from typing import TYPE_CHECKING, Any, NamedTuple

from uort._cache import digests
from uort._cache.store import Record
from uort._model.source import Model
from uort._sessions.recipe import Variation

if TYPE_CHECKING:
    from uort._sessions.environment import Environment

_KIND = "tuning"


class Tuned(NamedTuple):
    """The winning set-up."""

    provider: str
    variation: Variation


def save(env: "Environment", model: Model, winner: Tuned, report: Record) -> str | None:
    """Store a record, and return its path if it reached the disk."""
    machine = _machine(env, winner.provider)
    key = f"{model.digest}.{digests.of_value(machine['hardware'])[:12]}"
    record = {
        "model": model.name,
        "digest": model.digest,
        "machine": machine,
        "provider": winner.provider,
        "variation": dataclasses.asdict(winner.variation),
        "report": report,
    }
    env._store.put("models", _by_path(model), {"digest": model.digest})
    saved = env._store.put(_KIND, key, record)
    return str(env._store.folder / _KIND / f"{key}.json") if saved else None


def find(env: "Environment", model: Model) -> Tuned | str | None:
    """The record that holds here, or the reason why the one there is does not, or None."""
    if model.digest is None:
        return None
    reason = None
    for _, record in env._store.records(_KIND, model.digest):
        now = _machine(env, record["provider"])
        changed = [part for part, value in now.items() if record["machine"][part] != value]
        if not changed:
            return Tuned(record["provider"], Variation(**record["variation"]))
        if reason is None or "hardware" not in changed:
            reason = f"it was made with other {' and '.join(changed)}"
    if reason is None and isinstance(model.source, str):
        tuned_before = env._store.get("models", _by_path(model))
        if tuned_before and tuned_before["digest"] != model.digest:
            reason = "the model has changed since"
    return reason and f"A tuning record was set aside: {reason}. Fix: run `uort tune` again"


def _machine(env: "Environment", winner: str) -> dict[str, Any]:
    """A record also lapses when a provider arrives that it did not consider."""
    prints = [env._fingerprint(name) for name in sorted({*env._registry.choosable(), winner})]
    return {
        "hardware": digests.of_value(sorted({str(found.hardware) for found in prints})),
        "libraries": digests.of_value([found.libraries for found in prints]),
    }


def _by_path(model: Model) -> str:
    return digests.of_value("tuned", model.name)
