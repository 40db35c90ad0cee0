"""Listing what the cache holds, and forgetting what it holds about one model."""

import time
from collections.abc import Collection, Iterator
from typing import NamedTuple

from uort._cache import compiled, forms
from uort._cache.store import Record, Store, size_of
from uort._cache.verdicts import WRONG, Evidence, Timing, Verdict


class Item(NamedTuple):
    """One thing that is remembered."""

    kind: str
    provider: str
    model: str | None
    state: str
    size: int = 0


def items(store: Store) -> Iterator[Item]:
    """Yield the test convolutions, results of checks, tuning records and compiled models."""
    for _, probe in store.records("probes"):
        device = "".join(f" with {key}={value}" for key, value in probe["options"].items())
        yield Item("probes", probe["provider"], None, (probe["reason"] or "works") + device)
    for key, record in store.records("verdicts"):
        if not key.endswith(WRONG):
            known = Verdict(store, key).known
            yield Item("verdicts", known.provider, known.model, _verdict(known, record))
    for _, mark in store.records("running"):
        state = f"a process is {mark['activity']} it, or died doing so"
        yield Item("verdicts", mark["provider"], mark["model"], state)
    for _, record in store.records("tuning"):
        winner = record["report"]["winner"]
        state = f"{winner['speedup']:.2f}x with {winner['label']}, in {_precision(record)}"
        yield Item("tuning", record["provider"], record["model"], state)
    for _, record in store.records("prepared"):
        yield Item("prepared", record["provider"], record["model"], "prepared")
    for _, record in store.records("compiled"):
        facts, size = record["facts"], size_of(store.folder / "compiled" / record["folder"])
        state = "compiled" if facts["pays"] else "not stored: it loads as fast as it is"
        if facts.get("copy"):
            state = "a copy, for sessions that outlive its file"
        yield Item("compiled", facts["provider"], facts["model"], state, size)


def forget(store: Store, names: Collection[str], kinds: Collection[str]) -> None:
    """Delete what is remembered about one model, which went by these names."""
    for key, record in store.records("tuning"):
        if record["model"] in names and "tuning" in kinds:
            forms.keep(store, key, None)
            store.delete("tuning", key)
    for kind in {"verdicts", "running", "prepared"}.intersection(kinds):
        for key, record in store.records(kind):
            if record.get("model") in names:
                store.delete(kind, key)
    for key, record in store.records("compiled") if "compiled" in kinds else ():
        if record["facts"]["model"] in names:
            compiled.discard(store, key)


def _precision(record: Record) -> str:
    """Return a tuning record's precision. Those from before version 0.2.0 only imply it."""
    fields = record["variation"] | record.get("additions", {})
    if fields.get("precision"):
        return str(fields["precision"])
    if fields.get("form"):
        return "float16" if fields["form"] == "float16 model" else "int8"
    return "reduced precision" if fields.get("tolerance") else "the model's own precision"


def _verdict(known: Evidence, record: Record) -> str:
    timings = (Timing(*fields) for fields in known.timings.values())
    until = time.strftime("%Y-%m-%d %H:%M", time.localtime(known.avoid_until))
    ban = f"until {until}" if known.avoid_until > time.time() else "for one start"
    parts = [
        known.refused,
        f"{known.check}: {known.reason}" if known.reason else known.check,
        *(timing.loss for timing in timings if timing.outcome == "slower"),
        record.get("slower"),  # As release 0.1.0 wrote it.
        known.death and f"avoided {ban}: {known.death}",
    ]
    return "; ".join(filter(None, parts)) or "ran, not checked"
