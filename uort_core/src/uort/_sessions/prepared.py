"""What a folder from `uort prepare` holds, and why it does not serve a session."""

import logging
from collections.abc import Sequence

from uort._backends import keys
from uort._backends.factory import Backends
from uort._backends.spec import SessionSpec
from uort._cache import digests
from uort._cache.store import Store
from uort._errors import UortError
from uort._host import system
from uort._sessions import records
from uort._sessions.explanation import Explanation
from uort._sessions.reporter import Reporter

_KIND = "prepared"
_REQUIRED = "UORT_REQUIRE_PREPARED"


def save(backends: Backends, tried: Sequence[SessionSpec], result: Explanation) -> bool:
    """Note that a model is prepared. The last spec is the one that it runs on."""
    registry, model = backends.registry, tried[-1].reference.original
    machine = records.machine(registry, result.provider, None)
    record = {
        "model": model.name,
        "provider": result.provider,
        "place": result.place,
        "machine": machine,
        "specs": [keys.of_spec(registry, spec) for spec in _available(backends, tried)],
        "relies_on": _records_of(backends.store, model.name),
    }
    return backends.store.put(_KIND, f"{model.digest}.{digests.of_value(machine)[:12]}", record)


def expect(backends: Backends, specs: Sequence[SessionSpec], reporter: Reporter) -> None:
    """Before anything is compiled: report if the plan is not one that was prepared."""
    store = backends.store
    expected = store.prepared or (system.flag(_REQUIRED) and not store.preparing)
    if expected and (cause := _miss(backends, specs)):
        missed(cause, reporter)


def missed(cause: str, reporter: Reporter) -> None:
    """Log a miss, or raise if the user asked for that."""
    miss = UortError(f"The session is not prepared: {cause}", "run `uort prepare` again")
    if system.flag(_REQUIRED):
        raise miss
    reporter.note(str(miss), level=logging.WARNING)


def _miss(backends: Backends, specs: Sequence[SessionSpec]) -> str | None:
    registry, store, model = backends.registry, backends.store, specs[0].reference.original
    if not store.prepared:
        return f"{store.folder} is not a readable folder from `uort prepare`"
    found = [record for _, record in store.records(_KIND, model.digest or "-")]
    if not found and not any(store.records(_KIND)):
        return f"{store.folder} is refused: it is damaged, or others can write to it"
    if not found:
        return f"{store.folder} does not hold this model, or holds another version of it"
    changed: list[str] = []
    for record in found:
        now = records.machine(registry, record["provider"], None)
        if not (changed := [part for part in now if record["machine"][part] != now[part]]):
            if any(store.get(kind, key) is None for kind, key in record.get("relies_on", ())):
                return f"{store.folder} has lost some of its files"
            first = _available(backends, specs)[:1]
            same = all(keys.of_spec(registry, spec) in record["specs"] for spec in first)
            return None if same else "its options or its providers are not the prepared ones"
    return f"the model was prepared with other {' and '.join(changed)}"


def _records_of(store: Store, model: str) -> list[tuple[str, str]]:
    """The kind and the key of each verdict, tuning record and compiled form of a model."""
    found = []
    for kind in ("verdicts", "tuning", "compiled"):
        for key, record in store.records(kind):
            facts = record.get("facts", record)
            if facts.get("model") == model and facts.get("pays", True):
                found.append((kind, key))
    return found


def _available(backends: Backends, specs: Sequence[SessionSpec]) -> list[SessionSpec]:
    return [spec for spec in specs if backends.registry.availability(spec.provider).available]
