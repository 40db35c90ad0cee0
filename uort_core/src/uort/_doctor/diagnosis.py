"""Runs the doctor: asks a child process, reads the files meanwhile, and combines the two."""

import dataclasses
import os
import platform
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from uort._doctor import advice, copies, distributions, libraries, settings
from uort._doctor.inspection import Inspection, inspect
from uort._doctor.report import Machine, ProviderStatus, Report
from uort._errors import for_reader
from uort._host import binaries, drivers, linker, resources, system
from uort._install import selection
from uort._install.components import Component, Inventory
from uort._install.survey import Survey
from uort._packs import catalog, stock
from uort._packs.catalog import CORE, RUNTIME
from uort._packs.contract import Finding
from uort._packs.supply.commands import install_command, sealed
from uort._version import __version__

_SEVERITIES = ("error", "warning", "advice")
_OF_FILES = ("file-damaged", "file-replaced", "library-missing", "runtime-hollow")


def diagnose(model: str | os.PathLike[str] | None = None) -> Report:
    """Examine this machine and installation, and return the report that `uort doctor` shows.

    Its fields are those of `uort doctor --json`. Given a model's path, it also tells which working
    providers can run that model. Providers are tried in child processes, which takes a few seconds.
    """
    with ThreadPoolExecutor(1) as pool:
        asked = pool.submit(inspect, Path(model) if model else None)
        survey = Survey.here()
        installed, machine = survey.installed, _machine(survey)
        parts = distributions.parts(installed)
        # A frozen app or a bundle has its own layout, which no installer's record describes.
        recorded = not sealed()
        of_runtime = list(copies.check(survey)) if recorded else []
        # Once two builds have shared a folder, the state of its files says nothing more.
        disputed = any(f.code in ("runtime-overwritten", "runtime-hollow") for f in of_runtime)
        checked = [part for part in parts if not (disputed and part.is_build)]
        core = installed.get(CORE)
        checked = [part for part in checked if recorded or (core and part.site != core.site)]
        of_files = list(distributions.check_files(checked))
        others = [
            *(distributions.check_unfinished(survey) if recorded else ()),
            *distributions.check_requirements(installed),
            *distributions.check_versions(installed),
            *(settings.check_hook(installed) if recorded else ()),
            *settings.check_cache(),
        ]
        wanted = [pack.entry for pack in selection.select([], survey).packs.values()]
        obtainable = list(_obtainable())
        inspected = asked.result()

    broken = inspected.runtime.name is None
    explained = broken and any(finding.severity == "error" for finding in of_runtime)
    causes = [] if explained else list(_why_runtimes_failed(inspected, parts))
    causes += libraries.check_cpp_runtime(fatal=broken)
    if broken and not (explained or causes or of_files or inspected.blocked):
        causes.append(_unexplained(inspected))
    causes += _why_providers_failed(inspected, parts)

    names = {status.name for status in inspected.providers}
    present = {status.short_name for status in inspected.providers}
    others += advice.recommend(selection.idle(survey, present), survey.platform)
    findings = _in_order([*of_runtime, *causes, *of_files, *others, *inspected.findings])
    return Report(
        uort=__version__,
        machine=machine,
        runtime=inspected.runtime,
        packages={part.name: part.version for part in _worth_listing(installed, parts)},
        variables=settings.variables(),
        providers=[*inspected.providers, *(s for s in obtainable if s.name not in names)],
        findings=[dataclasses.replace(found, fix=for_reader(found.fix)) for found in findings],
        model=str(model) if model else None,
        placements=inspected.placements,
        stand_ins={stand_in.name: stand_in.version for stand_in in installed.stand_ins()},
        recommended=[entry.name for entry in wanted if entry.distribution not in installed],
    )


def _machine(survey: Survey) -> Machine:
    return Machine(
        system=drivers.operating_system(),
        architecture=system.machine(),
        container=drivers.in_container(),
        processor=resources.processor(),
        cpus=resources.usable_cpus(),
        accelerators=list(survey.accelerators),
        python=platform.python_version(),
        executable=sys.executable,
    )


def _why_runtimes_failed(inspected: Inspection, parts: list[Component]) -> Iterator[Finding]:
    folders = list(inspected.failed_runtimes)
    if inspected.runtime.name is None and not folders:
        folders += filter(None, [copies.imported()])
    for folder in folders:
        bindings = filter(binaries.is_library, folder.glob("capi/onnxruntime_pybind11_state*"))
        yield from libraries.Libraries(parts).check(bindings)


def _why_providers_failed(inspected: Inspection, parts: list[Component]) -> Iterator[Finding]:
    """Walk the libraries of each provider that should work and does not, and give it the cause."""
    for status in inspected.providers:
        if status.name in inspected.libraries and (
            status.state == "available" or "uort doctor" in status.fix
        ):
            roots, folders = inspected.libraries[status.name]
            folders = [*folders, *linker.path_folders()]
            if causes := list(libraries.Libraries(parts).check(roots, folders)):
                status.reason, status.fix = causes[0].problem, causes[0].fix
                yield from causes


def _unexplained(inspected: Inspection) -> Finding:
    folder = next(iter(inspected.failed_runtimes), None)
    if folder is None:
        folder = copies.imported() or Path(RUNTIME)
        owner = stock.built_as(folder) or RUNTIME
    else:
        owner = folder.parents[1].name.replace("_", "-")
    return Finding(
        code="runtime-broken",
        problem=f"`import onnxruntime` fails: {inspected.runtime.reason}",
        fix=install_command(CORE if stock.is_own(folder) else owner, reinstall=True),
        severity="error",
    )


def _obtainable() -> Iterator[ProviderStatus]:
    """Yield every provider that UORT knows of, as it is reported if no pack brings it."""
    for short_name, name in catalog.PROVIDERS.items():
        entry = catalog.find(name)
        assert entry is not None
        yield ProviderStatus(
            name=name,
            short_name=short_name,
            state="not installed",
            reason=f"{entry.distribution} is not installed",
            fix=install_command(entry.distribution),
        )


def _worth_listing(installed: Inventory, parts: list[Component]) -> list[Component]:
    """List the packages that a bug report needs: UORT, the builds, and what packs bring."""
    brought = installed.needed_by(installed.packs(), without=["uort-core"]) if parts else []
    named = (part for name, part in installed.items() if part.own or name.startswith(RUNTIME))
    numpy = filter(None, [installed.get("numpy")])
    return sorted({*brought, *named, *numpy} - {*installed.stand_ins()}, key=lambda part: part.name)


def _in_order(findings: list[Finding]) -> list[Finding]:
    """Sort findings, the gravest first, and keep one of those that the same command mends."""
    kept: list[Finding] = []
    for finding in dict.fromkeys(findings):
        covered = any(earlier.code in _OF_FILES and earlier.fix == finding.fix for earlier in kept)
        if not covered:
            kept.append(finding)
    return sorted(kept, key=lambda finding: _SEVERITIES.index(finding.severity))
