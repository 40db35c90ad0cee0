"""Carrying out a plan: everything is built and downloaded before anything is changed."""

import contextlib
import csv
import io
import os
import signal
import sys
import sysconfig
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from packaging.requirements import Requirement

from uort._errors import UortError
from uort._install import installers
from uort._install.components import Component, Inventory
from uort._install.installers import Installer
from uort._install.plan import Plan, PlanStep, unmet
from uort._install.survey import Survey
from uort._install.tools import Tools
from uort._install.workspace import workspace
from uort._packs.catalog import CORE
from uort._packs.distributions import canonical, is_own


def require_changeable() -> None:
    """Raise UortError for a Python that belongs to the system's package manager."""
    marker = Path(sysconfig.get_path("stdlib"), "EXTERNALLY-MANAGED")
    if sys.prefix == sys.base_prefix and marker.exists():
        reason = f"{sys.executable} is externally managed, so UORT leaves it alone"
        raise UortError(reason, "install UORT in a virtual environment, or pass --target")


def apply(plan: Plan, survey: Survey, announce: Callable[[str], None]) -> None:
    """Take the plan's steps. A failure or Ctrl-C before the last download changes nothing."""
    with workspace(survey.installed[CORE].site) as scratch:
        installer = installers.choose(Tools(announce), plan.sources, scratch)
        built = scratch / "built"
        built.mkdir()
        announce("Downloading")
        try:
            wheels = {s: wheel for s in plan.steps if (wheel := _wheel(s, installer, built))}
            versions = _resolve(plan, wheels, survey, installer, scratch)
            if pins := [f"{name}=={version}" for name, version in versions.items()]:
                installer.download(pins)
        except UortError as error:
            raise UortError(f"nothing was changed, because {error.reason}", error.fix) from None

        def install(steps: list[PlanStep]) -> None:
            # A path is recorded as the origin, which a scratch folder must not be.
            named = [s.requirement if wheels[s].parent == built else str(wheels[s]) for s in steps]
            if named:
                installer.install_wheels(named, built)

        announce("Installing")
        stand_ins = [step for step in wheels if step.stand_in]
        removed = [step.name for step in plan.steps if step.action == "remove"]
        with _uninterrupted():
            if pins:
                installer.install(pins, [name for name in versions if name in survey.installed])
            install([step for step in wheels if not step.stand_in])
            _disown([*removed, *(step.name for step in stand_ins)])
            if removed:
                installer.uninstall(removed)
            install(stand_ins)


def _wheel(step: PlanStep, installer: Installer, folder: Path) -> Path | None:
    """The step's wheel on this machine, or None if it is the installer's to find."""
    if step.stand_in:
        return step.stand_in.write(folder)
    if step.location and step.location.wheel:
        return step.location.wheel
    if step.action == "remove" or not (step.location or is_own(step.name)):
        return None
    installer.build(step.location or step.requirement, folder)
    return next(folder.glob(f"{step.name.replace('-', '_')}-*.whl"))


def _resolve(
    plan: Plan, wheels: dict[PlanStep, Path], survey: Survey, installer: Installer, scratch: Path
) -> dict[str, str]:
    """The releases to download. The installer is told what UORT's wheels need, not their names."""
    needed = [r for step, wheel in wheels.items() for r in _requirements(step, wheel)]
    by_name = [step for step in plan.steps if step not in wheels]
    needed += [Requirement(step.requirement) for step in by_name if step.action == "install"]
    provided = {stand_in.name for stand_in in plan.stand_ins} | {step.name for step in wheels}
    needed = [r for r in needed if not (is_own(n := canonical(r.name)) or n in provided)]
    repairs = [step for step in by_name if step.action == "reinstall"]
    versions = {step.name: step.requirement.partition("==")[2] for step in repairs}
    if not (lacking := unmet(needed, survey)):
        return versions

    # An installer heeds only the requirements that it is given, and would break the others.
    changing = {step.name for step in plan.steps}
    held = [
        pin
        for name, pins in survey.pins.items()
        for pin in pins
        if not (is_own(name) or name in provided or pin.holder.name in changing)
        and name in survey.installed
        and pin.allows(survey.installed[name].version)
    ]
    ranges = {f"{r.name}{r.specifier}\n" for r in (*needed, *(pin.requirement for pin in held))}
    (scratch / "constraints.txt").write_text("".join(sorted(ranges)), encoding="utf-8")
    try:
        versions |= installer.resolve(list(map(str, lacking)), scratch / "constraints.txt")
    except UortError as error:
        asked = {canonical(requirement.name): requirement for requirement in lacking}
        for pin in held:
            if wanted := asked.get(canonical(pin.requirement.name)):
                reason = f"{pin}, UORT needs {wanted}, and {error.reason}"
                raise UortError(reason, f"upgrade {pin.holder.name}") from None
        raise
    return {name: version for name, version in versions.items() if name not in provided}


def _requirements(step: PlanStep, wheel: Path) -> list[Requirement]:
    try:
        with zipfile.ZipFile(wheel) as archive:
            if damaged := archive.testzip():
                raise zipfile.BadZipFile(f"{damaged} fails its checksum")
            component = Component.from_wheel(archive)
            extras = Requirement(step.requirement).extras or [""]
            return [needed for extra in extras for needed in component.requires(extra)]
    except (zipfile.BadZipFile, EOFError, zlib.error) as error:
        raise UortError(f"{wheel} is damaged: {error}", "build or copy it again") from error


def _disown(names: Collection[str]) -> None:
    """Strike from these distributions' records the files that another one has too.

    An uninstaller deletes whatever a record lists, which is how a shared folder is left hollow.
    """
    installed = Inventory.installed()
    if not (leaving := [installed[name] for name in names if name in installed]):
        return
    staying = {row[0] for c in installed.values() if c.name not in names for row in _rows(c)}
    for component in leaving:
        rows = _rows(component)
        kept = [row for row in rows if row[0] not in staying]
        if kept != rows:
            text = io.StringIO()
            csv.writer(text).writerows(kept)
            record = component.site / component.info.name / "RECORD"
            record.with_suffix(".new").write_bytes(text.getvalue().encode())
            os.replace(record.with_suffix(".new"), record)


def _rows(component: Component) -> list[list[str]]:
    lines = component.read("RECORD").replace("\\", "/").splitlines()
    return list(filter(None, csv.reader(lines)))


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    """Let the changes finish. They take seconds, and half of them would not work."""
    numbers = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n)]
    before = {number: signal.signal(number, lambda *_: None) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
