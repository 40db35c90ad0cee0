"""Works out which files leave an environment and which come in, from distributions' records."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from uort._errors import UortError
from uort._install import environment
from uort._install.components import Component
from uort._install.steps import Plan
from uort._install.survey import Survey
from uort._packs.catalog import CORE
from uort._packs.supply import provenance


class Moves(NamedTuple):
    """The files of one transaction, in the order to move them."""

    leaving: list[Path]
    arriving: dict[Path, Path]
    """Where each file is staged, by its place in the environment."""


def of(plan: Plan, staged: Sequence[Component], survey: Survey) -> Moves:
    """Work out the moves that remove the plan's distributions and put the staged ones in place.

    Metadata leaves first and arrives last, so a distribution is listed only while it is whole.
    """
    site = survey.site
    names = {*plan.names("remove"), *(component.name for component in staged)}
    here = [component for component in survey.installed.values() if survey.holds(component)]
    # The core leaves last, as only the core can undo a change that was cut short.
    going = sorted((c for c in here if c.name in names), key=lambda c: c.name == CORE)
    owners = {path: c for c in here if c.name not in names for path in _files(c, site)}

    # Builds share one folder, and an uninstaller that forgets this leaves the others with no files.
    leaving = [path for c in going for path in _all_files(c, site) if path not in owners]
    beneath = {step.name for step in plan.steps if step.original and step.original.overwritten}
    arriving: dict[Path, Path] = {}
    for component in sorted(staged, key=lambda component: component.name in beneath):
        for path, source in reversed(_files(component, site).items()):
            if component.name not in beneath or not (path in owners or path in arriving):
                arriving[path] = source

    _require_permission([*going, *(owners[path] for path in arriving if path in owners)], survey)
    return Moves(leaving, arriving)


def _files(component: Component, site: Path) -> dict[Path, Path]:
    """Return where each recorded file is, by its place in `site`. The metadata comes first."""
    names = sorted(
        (row[0] for row in component.rows()),
        key=lambda name: not name.startswith(f"{component.info.name}/"),
    )
    places = {_join(site, name): _join(component.site, name) for name in names}
    root = environment.root(site)
    return {place: file for place, file in places.items() if root in place.parents}


def _all_files(component: Component, site: Path) -> Iterator[Path]:
    """Yield a package's recorded files, the rest of its metadata, and a placeholder's wheel."""
    yield from (path for path in (site / component.info.name).rglob("*") if path.is_file())
    yield from (path for path in _files(component, site) if not path.is_dir())
    origin = provenance.origin(component.name) if component.is_stand_in else None
    if origin and origin.wheel and site in origin.wheel.parents:
        yield origin.wheel


def _join(folder: Path, name: str) -> Path:
    return Path(os.path.normpath(folder / name))


def _require_permission(components: Iterable[Component], survey: Survey) -> None:
    for component in dict.fromkeys(components):
        if owner := survey.other_owner(component):
            reason = f"{component.name} belongs to {owner}, and its files would have to change"
            raise UortError(reason, f"remove or upgrade it with {owner}")
