"""What a folder from `uort prepare` holds, and why it does not serve a session."""

from collections.abc import Iterable, Sequence

from uort._backends import keys
from uort._backends.factory import Backends
from uort._backends.spec import SessionSpec
from uort._cache import digests
from uort._cache.store import Store
from uort._errors import UortError
from uort._host import system
from uort._model.source import Model
from uort._sessions import records
from uort._sessions.reporter import WARNING, Reporter

_KIND = "prepared"
_REQUIRED = "UORT_REQUIRE_PREPARED"


def key_of_plan(backends: Backends, specs: Sequence[SessionSpec]) -> str | None:
    """Return what tells a session's plan from others: the key of its first usable set-up."""
    registry = backends.registry
    usable = (spec for spec in specs if registry.availability(spec.provider).available)
    return next((keys.of_spec(registry, spec) for spec in usable), None)


def save(
    backends: Backends, model: Model, plans: Iterable[str | None], provider: str, place: str
) -> bool:
    """Note that a model is prepared for these plans too, and say if that reached the disk."""
    machine = records.machine(backends.registry, provider, None)
    key = f"{model.digest}.{digests.of_value(machine)[:12]}"
    earlier = backends.store.get(_KIND, key) or {"specs": []}
    record = {
        "model": model.name,
        "provider": provider,
        "place": place,
        "machine": machine,
        "specs": list(dict.fromkeys([*earlier["specs"], *plans])),
        "relies_on": _records_of(backends.store, model.name),
    }
    return backends.store.put(_KIND, key, record)


def expect(backends: Backends, specs: Sequence[SessionSpec], reporter: Reporter) -> None:
    """Report a plan that was not prepared, before anything is compiled."""
    store = backends.store
    expected = store.prepared or (system.flag(_REQUIRED) and not store.preparing)
    if expected and (cause := _miss(backends, specs)):
        missed(cause, reporter)


def missed(cause: str, reporter: Reporter) -> None:
    """Log a miss, or raise if the user asked for that."""
    miss = UortError(f"The session is not prepared: {cause}", "run `uort prepare` again")
    if system.flag(_REQUIRED):
        raise miss
    reporter.note(str(miss), level=WARNING)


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
            if key_of_plan(backends, specs) in record["specs"]:
                return None
            return "its options or its providers are not the prepared ones"
    return f"the model was prepared with other {' and '.join(changed)}"


def _records_of(store: Store, model: str) -> list[tuple[str, str]]:
    """Return the kind and the key of each record about a model that sessions rely on."""
    found = []
    for kind in ("verdicts", "tuning", "compiled"):
        for key, record in store.records(kind):
            facts = record.get("facts", record)
            if facts.get("model") == model and facts.get("pays", True):
                found.append((kind, key))
    return found
