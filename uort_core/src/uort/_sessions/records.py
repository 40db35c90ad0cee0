"""Tuning records: what `uort tune` found for a model, and whether it still holds."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from uort._backends import keys, migration
from uort._backends.spec import Accuracy, SessionSpec
from uort._cache import digests, forms
from uort._cache.store import Record, Store
from uort._errors import for_reader
from uort._host import resources
from uort._model import source
from uort._model.handle import ModelHandle
from uort._model.source import Model
from uort._packs.contract import Form, Provider, Shapes
from uort._packs.registry import Registry

_KIND = "tuning"
_THREADS = "intra_op_num_threads"

FOR_THOSE_WHO_ASK = (
    "A tuning record was set aside: it reduces precision, which this program did not ask for. "
    "Fix: none is needed; to use it, run the program under `uort exec`"
)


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
    accuracy: Accuracy | None = None
    """What checks allow it, if its precision is reduced."""
    callers: int = 1
    form: Form | None = None
    model: ModelHandle | None = None
    """The model in that form. Its digest is stored."""
    precision: str = ""
    """The lowest that it computes in. Records from before version 0.2.0 do not say."""

    def applied_to(self, spec: SessionSpec, provider: Provider) -> SessionSpec:
        """Return the spec with these settings under the caller's, if the two can be combined."""
        given = spec.provider_options
        overridden = {
            k for k, value in self.options.items() if str(given.get(k, value)) != str(value)
        }
        if not overridden.isdisjoint(provider.device_options):
            return spec
        asked = {k for k, value in given.items() if str(self.options.get(k)) != str(value)}
        if self.form and (spec.options.key is None or asked & set(provider.precision_options)):
            return spec  # The caller has chosen the weights or the precision.
        label = self.label + f", for {self.callers} callers" * (self.callers > 1)
        return spec._replace(
            model=self.model or spec.model,
            form=self.form,
            provider_options={**self.options, **given},
            options=spec.options.under(self.session, self.config),
            shapes=tuple(self.shapes),
            bounds=tuple(self.bounds),
            bounded_options=tuple(name for name in self.bounded_options if name not in given),
            signature=self.signature,
            accuracy=self.accuracy,
            tuned=f"without its {', '.join(sorted(overridden))}" if overridden else label,
            timed=spec.timed and not self.checked and self.callers == 1,
        )


def save(
    registry: Registry, store: Store, model: Model, winner: TuningRecord, report: Record
) -> str | None:
    """Store a record, and return its path if it reached the disk."""
    here = machine(registry, winner.provider, resources.usable_cpus())
    key = f"{model.digest}.{digests.of_value(here['hardware'])[:12]}"
    file = Path(str(winner.model.original.source)) if winner.model else None
    variation = winner._asdict() | {"model": forms.keep(store, key, file)}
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
    """Return the record that holds here, or why the one that exists does not, or None."""
    if model.digest is None:
        return None
    reason, similar = None, None
    for key, record in store.records(_KIND, model.digest):
        now = machine(registry, record["provider"], resources.usable_cpus())
        changed = [part for part, value in now.items() if record["machine"][part] != value]
        earlier = migration.as_released(registry), record["provider"], resources.usable_cpus()
        if not changed or record["machine"] == machine(*earlier):
            return _opened(store, key, record)
        if record.get("kind_of_machine") == machine(registry, record["provider"], None):
            similar, changed = (key, record), ["hardware: the number of processors differs"]
        if reason is None or "hardware" not in changed:
            reason = f"it was made with other {' and '.join(changed)}"
    if similar and store.prepared:  # Every worker must choose alike, whatever its share.
        session = similar[1]["variation"]["session"]
        if _THREADS in session:
            session[_THREADS] = min(session[_THREADS], resources.usable_cpus())
        return _opened(store, *similar)
    if reason is None and isinstance(model.source, str):
        tuned_before = store.get("models", _by_path(model))
        if tuned_before and tuned_before["digest"] != model.digest:
            reason = "the model has changed since"
    return reason and _set_aside(reason)


def machine(registry: Registry, winner: str, cpus: int | None) -> dict[str, Any]:
    """Return digests of the hardware and libraries, which a new provider changes too."""
    names = sorted({*registry.choosable(), winner})
    prints = [keys.fingerprint(registry, name, cpus) for name in names]
    return {
        "hardware": digests.of_value(sorted({str(found.hardware) for found in prints})),
        "libraries": digests.of_value([found.libraries for found in prints]),
    }


def _opened(store: Store, key: str, record: Record) -> TuningRecord | str:
    stored = migration.tuning_fields(record)
    fields = {name: value for name, value in stored.items() if name in TuningRecord._fields}
    if digest := fields.get("model"):
        if (file := forms.find(store, key, digest)) is None:
            return _set_aside("its quantised model is lost or damaged, so the original runs")
        fields["model"] = ModelHandle(source.identify(file, store), store)
    return TuningRecord(record["provider"], **fields)


def _set_aside(reason: str) -> str:
    return f"A tuning record was set aside: {reason}. Fix: {for_reader('run `uort tune` again')}"


def _by_path(model: Model) -> str:
    return digests.of_value("tuned", model.name)
