"""Tuning records: what `uort tune` found for a model, and whether it still holds."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from uort._backends import keys
from uort._backends.spec import SessionSpec
from uort._cache import digests
from uort._cache.store import Record, Store
from uort._errors import for_reader
from uort._host import resources
from uort._model.source import Model
from uort._packs.contract import Provider, Shapes
from uort._packs.registry import Registry

_KIND = "tuning"
_THREADS = "intra_op_num_threads"


class TuningRecord(NamedTuple):
    """The winner, and what it changed from that provider's defaults, as it is stored."""

    provider: str
    label: str = ""
    options: Mapping[str, Any] = {}
    session: Mapping[str, int | bool | str] = {}
    config: Mapping[str, str] = {}
    shapes: tuple[Shapes, ...] = ()
    signature: dict[str, Any] | None = None
    tolerance: float | None = None
    checked: bool = False
    """Whether it was compared with the CPU provider, and timed, on real inputs."""
    bounds: tuple[Shapes, ...] = ()
    bounded_options: tuple[str, ...] = ()

    def applied_to(self, spec: SessionSpec, provider: Provider) -> SessionSpec:
        """The spec with these settings under the caller's; unchanged if it names another device."""
        given = spec.provider_options
        overridden = {
            k for k, value in self.options.items() if str(given.get(k, value)) != str(value)
        }
        if not overridden.isdisjoint(provider.device_options):
            return spec
        return spec._replace(
            provider_options={**self.options, **given},
            options=spec.options.under(self.session, self.config),
            shapes=tuple(self.shapes),
            bounds=tuple(self.bounds),
            bounded_options=tuple(name for name in self.bounded_options if name not in given),
            signature=self.signature,
            tolerance=self.tolerance,
            tuned=f"without its {', '.join(sorted(overridden))}" if overridden else self.label,
            timed=spec.timed and not self.checked,
        )


def save(
    registry: Registry, store: Store, model: Model, winner: TuningRecord, report: Record
) -> str | None:
    """Store a record, and return its path if it reached the disk."""
    here = machine(registry, winner.provider, resources.usable_cpus())
    key = f"{model.digest}.{digests.of_value(here['hardware'])[:12]}"
    # Release 0.1.0 may share the cache, and knows no bounds.
    variation = {k: v for k, v in winner._asdict().items() if v or not k.startswith("bound")}
    record = {
        "model": model.name,
        "digest": model.digest,
        "machine": here,
        "kind_of_machine": machine(registry, winner.provider, None),
        "provider": variation.pop("provider"),
        "variation": variation,
        "report": report,
    }
    store.put("models", _by_path(model), {"digest": model.digest})
    saved = store.put(_KIND, key, record)
    return str(store.folder / _KIND / f"{key}.json") if saved else None


def find(registry: Registry, store: Store, model: Model) -> TuningRecord | str | None:
    """The record that holds here, or the reason why the one there is does not, or None."""
    if model.digest is None:
        return None
    reason, similar = None, None
    for _, record in store.records(_KIND, model.digest):
        found = TuningRecord(record["provider"], **record["variation"])
        now = machine(registry, found.provider, resources.usable_cpus())
        changed = [part for part, value in now.items() if record["machine"][part] != value]
        if not changed:
            return found
        if record.get("kind_of_machine") == machine(registry, found.provider, None):
            similar, changed = found, ["hardware: the number of processors differs"]
        if reason is None or "hardware" not in changed:
            reason = f"it was made with other {' and '.join(changed)}"
    if similar and store.prepared:  # Every worker must choose alike, whatever its share.
        threads = min(int(similar.session.get(_THREADS, 0)), resources.usable_cpus())
        return similar._replace(
            session={**similar.session, **({_THREADS: threads} if threads else {})}
        )
    if reason is None and isinstance(model.source, str):
        tuned_before = store.get("models", _by_path(model))
        if tuned_before and tuned_before["digest"] != model.digest:
            reason = "the model has changed since"
    fix = for_reader("run `uort tune` again")
    return reason and f"A tuning record was set aside: {reason}. Fix: {fix}"


def machine(registry: Registry, winner: str, cpus: int | None) -> dict[str, Any]:
    """Digests of what a choice holds for. It also lapses when a new provider arrives."""
    names = sorted({*registry.choosable(), winner})
    prints = [keys.fingerprint(registry, name, cpus) for name in names]
    return {
        "hardware": digests.of_value(sorted({str(found.hardware) for found in prints})),
        "libraries": digests.of_value([found.libraries for found in prints]),
    }


def _by_path(model: Model) -> str:
    return digests.of_value("tuned", model.name)
