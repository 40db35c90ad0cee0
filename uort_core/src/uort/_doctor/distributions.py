"""Checks that UORT's packages go together, and have their files and dependencies."""

import os
from collections.abc import Iterator
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from uort._host import binaries
from uort._install import transaction
from uort._install.components import Component, Inventory
from uort._install.survey import Survey
from uort._packs import catalog
from uort._packs.catalog import CORE
from uort._packs.contract import Finding
from uort._packs.distributions import is_own
from uort._packs.supply.commands import install_command, uort_install
from uort._packs.supply.provenance import IN_REPOSITORY


def parts(installed: Inventory) -> list[Component]:
    """Return the core, the runtime, the packs, and all that they need in order to run a model."""
    roots = [component for component in installed.values() if component.name == CORE]
    roots += [component for component in installed.values() if component.is_build]
    return installed.needed_by([*roots, *installed.packs()])


def files(component: Component) -> dict[Path, int]:
    """Return the files that a distribution installed, with their sizes."""
    return {component.site / name: digest.size for name, digest in component.recorded().items()}


def check_unfinished(survey: Survey) -> Iterator[Finding]:
    """Find a change that was killed midway: UORT's own, or an installer's writing of a pack."""
    if transaction.is_unfinished(survey.site):
        problem = "`uort install` or `uort uninstall` was cut short. The next run undoes that."
        fix = uort_install()
        yield Finding(code="change-unfinished", problem=problem, fix=fix, severity="error")
        return
    for name in filter(is_own, catalog.BY_DISTRIBUTION):
        folder, found = survey.site / name.replace("-", "_"), survey.installed.get(name)
        if not folder.is_dir() or (found and found.rows()):
            continue
        if not any(_unrecorded(folder, survey)):
            continue
        problem = f"{folder} is half written: no installer has finished putting {name} there."
        fix = install_command(name)
        yield Finding(code="pack-incomplete", problem=problem, fix=fix, severity="error")


def _unrecorded(folder: Path, survey: Survey) -> Iterator[Path]:
    """Yield the files in a folder that no pack lists, since packs can share a folder."""
    recorded = {path for pack in survey.installed.packs() for path in files(pack)}
    for path in folder.rglob("*"):
        if path.is_file() and path.suffix != ".pyc" and path not in recorded:
            yield path


def check_versions(installed: Inventory) -> Iterator[Finding]:
    """Find UORT's own packs of another release than the core."""
    core = installed.get(CORE)
    for pack in installed.packs():
        if core is None or pack.name not in IN_REPOSITORY or pack.version == core.version:
            continue
        if catalog.why_unsafe(pack.name, pack.version):
            continue  # It is set aside, which is a finding of its own.
        behind = Version(pack.version) < Version(core.version)
        yield Finding(
            code="version-mismatch",
            problem=f"{pack.name} is {pack.version} and {CORE} is {core.version}. "
            "They are released and tested together.",
            fix=install_command(pack.name if behind else f"{CORE}=={pack.version}"),
        )


def check_requirements(installed: Inventory) -> Iterator[Finding]:
    """Find the requirements of packs and placeholders that are not met."""
    for part in [*installed.packs(), *installed.stand_ins()]:
        unmet: dict[str, str] = {}
        for needed in part.requires():
            name = canonicalize_name(needed.name)
            found = installed.get(name)
            if found is None:
                unmet[str(needed)] = f"{needed}, which is not installed"
            elif not needed.specifier.contains(found.version, prereleases=True):
                unmet[str(needed)] = f"{needed}, but {found.version} is installed"
        if unmet:
            yield Finding(
                code="requirement-unmet",
                problem=f"{part.name} {part.version} needs {'; and '.join(unmet.values())}.",
                fix=uort_install() if part.is_stand_in else install_command(*unmet),
                severity="error",
            )


def check_files(components: list[Component]) -> Iterator[Finding]:
    """Find libraries that are missing, truncated or for another processor, and lost modules.

    Hashing every file would take too long: `uort verify` does that.
    """
    for component in components:
        recorded = files(component)
        libraries = [path for path in recorded if binaries.is_library(path)]
        faults = list(filter(None, map(binaries.defect, libraries)))
        if component.own or component.is_build:
            modules = (path for path in recorded if path.suffix == ".py")
            faults += [f"{path} is missing" for path in modules if not os.path.exists(path)]
        if faults:
            more = f" (one of {len(faults)} damaged files)" if faults[1:] else ""
            yield Finding(
                code="file-damaged",
                problem=f"{faults[0]}{more}. It belongs to {component.name} {component.version}.",
                fix=install_command(component.name, reinstall=True),
                severity="error",
            )
        elif component.is_build and (changed := _resized(component, libraries)):
            yield Finding(
                code="file-replaced",
                problem=f"{changed[0]} is not the file that {component.name} {component.version} "
                "installed. Another build may have been copied over it.",
                fix=install_command(component.name, reinstall=True),
            )


def _resized(component: Component, libraries: list[Path]) -> list[Path]:
    if not component.records_exactly:
        return []
    recorded = files(component)
    return [path for path in libraries if path.stat().st_size != recorded[path]]
