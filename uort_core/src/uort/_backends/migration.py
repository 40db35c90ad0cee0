"""Reads what earlier releases stored. Nothing else in the core knows their formats.

The first release kept verdicts and compiled models under other keys, and allowed a tuned set-up one
tolerance for all outputs. The second split a tuning record's fields in two. Both tied a record
to the number of like GPUs.
"""

import copy
from typing import Any

from uort._backends import keys
from uort._backends.factory import Backends
from uort._backends.spec import ALL_OUTPUTS, SessionSpec
from uort._cache import digests
from uort._cache.store import Record, Store
from uort._cache.verdicts import Verdict
from uort._host import resources
from uort._packs.registry import Registry

_ABOUT_DEATHS = ("deaths", "death", "avoid_until", "avoided")


def as_released(registry: Registry) -> Registry:
    """Return a view of the registry that gives the keys of the first two releases."""
    earlier = copy.copy(registry)
    earlier.tells_like_devices_apart = True
    return earlier


def registry_for(store: Store, registry: Registry) -> Registry:
    """Return the registry whose keys fit a prepared folder, which cannot be updated."""
    records = [record for _, record in store.records("prepared")]
    is_old = records and not any("relies_on" in record for record in records)
    return as_released(registry) if is_old else registry


def tuning_fields(record: Record) -> dict[str, Any]:
    """Return a stored tuning record's fields as they are today."""
    fields: dict[str, Any] = record["variation"] | record.get("additions", {})
    if fields.get("tolerance") and not fields.get("accuracy"):
        fields["accuracy"] = {ALL_OUTPUTS: ("max", fields["tolerance"])}
    return fields


def carry_over(spec: SessionSpec, verdict: Verdict, backends: Backends) -> None:
    """Bring what the first release stored about a spec under today's keys.

    Of a verdict, only what speaks against the provider is kept. The rest may have come from a blank
    input or a busy moment, and so is found again.
    """
    registry, store, cpus = backends.registry, backends.store, resources.usable_cpus()
    earlier = as_released(registry)
    machine = [keys.fingerprint(earlier, name, cpus) for name in (spec.provider, *spec.companions)]
    providers = [spec.provider, spec.provider_options, list(spec.companions.items())]
    subject = spec.model.original.digest, spec.options.key, spec.keywords, providers, machine

    old = store.get("verdicts", digests.of_value(*subject, ())) or {}
    if deaths := {name: old[name] for name in _ABOUT_DEATHS if old.get(name)}:
        verdict.note(**deaths)
    if old.get("check") == "wrong":
        verdict.note_wrong(old.get("reason", ""))

    threads = spec.options.attributes.get("intra_op_num_threads", resources.thread_limit() or 0)
    for shapes in spec.shapes or [{}]:
        old_key, key = (
            digests.of_value(*subject, (shapes, threads)),
            keys.of_spec(registry, spec, shapes),
        )
        if key and (entry := store.get("compiled", old_key)) and store.put("compiled", key, entry):
            store.delete("compiled", old_key)
