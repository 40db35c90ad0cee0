"""Combining a pack's candidates into one set of tuned settings."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from uort._packs.contract import Candidate, Shapes
from uort._sessions.records import TuningRecord
from uort._tuning.forms import StoredSetUp

Changes = tuple[Candidate, ...]


def plus(changes: Changes, candidate: Candidate) -> Changes:
    """Add one more change, which replaces any that sets the same thing."""
    return (*(old for old in changes if not _settings(old) & _settings(candidate)), candidate)


def combined(
    provider: str, changes: Changes, shapes: tuple[Shapes, ...], signature: dict[str, Any] | None
) -> TuningRecord:
    """Combine the changes into a record, with `shapes` and `signature` if one needs them."""
    merged: dict[str, Any] = {}
    for change in changes:
        merged = _merged(merged, _parts(change))
    if any(change.fixed_shapes for change in changes):
        merged |= {"shapes": shapes, "signature": signature}
    if bounded := tuple(name for one in changes if one.within_samples for name in one.options):
        merged |= {"bounds": shapes, "bounded_options": bounded}
    for change in filter(lambda one: one.form, changes):
        merged |= {"form": change.form, "signature": signature}
    return TuningRecord(provider, ", ".join(one.label for one in changes) or "defaults", **merged)


def of_record(record: TuningRecord) -> Changes:
    """Return the changes that give a stored record's set-up again, for the present samples."""
    if not (record.options or record.session or record.config or record.shapes or record.form):
        return ()
    everything = StoredSetUp(
        label=record.label,
        options=record.options,
        session=record.session,
        config=record.config,
        fixed_shapes=bool(record.shapes),
        within_samples=bool(record.bounds),
        form=record.form,
        model=record.model,
    )
    return (everything,)


def sets_any(candidate: Candidate, options: Collection[str]) -> bool:
    """Say whether a candidate gives one of these provider options a plain value."""
    return any(("options", name) in _settings(candidate) for name in options)


def _parts(candidate: Candidate) -> dict[str, Any]:
    return {"options": candidate.options, "session": candidate.session, "config": candidate.config}


def _settings(candidate: Candidate) -> set[tuple[str, ...]]:
    return {*_paths(_parts(candidate)), *[("form",)] * bool(candidate.form)}


def _paths(tree: Mapping[str, Any]) -> Iterator[tuple[str, ...]]:
    for key, value in tree.items():
        below = _paths(value) if isinstance(value, Mapping) else [()]
        yield from ((key, *path) for path in below)


def _merged(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(old)
    for key, value in new.items():
        both = isinstance(value, Mapping) and isinstance(old.get(key), Mapping)
        merged[key] = _merged(old[key], value) if both else value
    return merged
