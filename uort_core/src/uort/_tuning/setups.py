"""A provider with some of its pack's candidates combined."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from uort._packs.contract import Candidate, Shapes
from uort._sessions.recipe import Variation

DEFAULT = "defaults"


@dataclass(frozen=True)
class SetUp:
    """The fewer its changes, the simpler it counts as."""

    provider: str
    changes: tuple[Candidate, ...] = ()

    @property
    def label(self) -> str:
        """Its changes, for people."""
        return ", ".join(change.label for change in self.changes) or DEFAULT

    def plus(self, candidate: Candidate) -> "SetUp":
        """With one more change, which replaces any that sets the same thing."""
        kept = [old for old in self.changes if not _settings(old) & _settings(candidate)]
        return SetUp(self.provider, (*kept, candidate))

    def variation(self, shapes: tuple[Shapes, ...], signature: dict[str, Any] | None) -> Variation:
        """The changes as one. `shapes` and `signature` are used if it fixes shapes."""
        merged: dict[str, Any] = {}
        for change in self.changes:
            merged = _merged(merged, _parts(change))
        fixed = any(change.fixed_shapes for change in self.changes)
        return Variation(
            label=self.label,
            shapes=shapes if fixed else (),
            signature=signature if fixed else None,
            **merged,
        )


def _parts(candidate: Candidate) -> dict[str, Any]:
    return {"options": candidate.options, "session": candidate.session, "config": candidate.config}


def _settings(candidate: Candidate) -> set[tuple[str, ...]]:
    return set(_paths(_parts(candidate)))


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
