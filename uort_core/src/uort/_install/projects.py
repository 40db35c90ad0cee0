"""Works out what a plan means for a project that uv or Poetry manages, and has that written."""

import contextlib
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from packaging.requirements import Requirement

from uort._install.plan import not_at_hand
from uort._install.project_managers import ProjectManager
from uort._install.stand_ins import StandIn
from uort._install.steps import Plan
from uort._install.survey import STAND_IN_FOLDER, Survey
from uort._packs import catalog
from uort._packs.catalog import CORE
from uort._packs.distributions import STAND_IN_LABEL, is_own
from uort._packs.supply import provenance
from uort._packs.supply.provenance import Location
from uort._version import __version__

_MARKERS = {
    catalog.LINUX: "(sys_platform == 'linux' and platform_machine == 'x86_64')",
    catalog.LINUX_ARM: "(sys_platform == 'linux' and platform_machine == 'aarch64')",
    catalog.WINDOWS: "(sys_platform == 'win32' and platform_machine == 'AMD64')",
    catalog.WINDOWS_ARM: "(sys_platform == 'win32' and platform_machine == 'ARM64')",
}


class Dependency(NamedTuple):
    """A requirement to add to the project, with where it comes from."""

    requirement: str
    marker: str
    location: Location | None = None
    stand_in: StandIn | None = None


class RestoredBuild(NamedTuple):
    """A build of `onnxruntime` that takes its placeholder's place in the project."""

    name: str
    pin: str
    needed_by_others: bool


@dataclass(frozen=True)
class ProjectChange:
    """The changes to a project's pyproject.toml."""

    manager: ProjectManager
    removed: list[str]
    added: list[Dependency] = field(default_factory=list)
    restored: list[RestoredBuild] = field(default_factory=list)

    def lines(self) -> list[str]:
        """List the requirements that are added, as the manager takes them."""
        return [*map(self._line, self.added), *(build.pin for build in self.restored)]

    def write(self) -> None:
        """Have the manager edit and lock the project. If it cannot, its files are unchanged."""
        manager, listed = self.manager, self.manager.listed()
        with _restored_on_failure(manager.file), _restored_on_failure(manager.lock_file):
            if self.removed:
                manager.remove(self.removed)
            markers = {}
            for dependency in self.added:
                wheel = dependency.location and dependency.location.wheel
                if dependency.stand_in and wheel:
                    markers[wheel.name] = dependency.marker
                    if not wheel.exists():
                        dependency.stand_in.write(wheel.parent)
            for editable in (True, False):
                group = [each for each in self.added if _is_editable(each) == editable]
                if group:
                    manager.add(list(map(self._line, group)), editable)
            for name, pin, needed_by_others in self.restored:
                manager.restore(name, pin, listed.get(name, []), needed_by_others)
            manager.finish(markers)
        self._delete_unused_stand_ins()

    def _delete_unused_stand_ins(self) -> None:
        folder = self.manager.file.with_name(STAND_IN_FOLDER)
        for wheel in folder.glob(f"*{STAND_IN_LABEL}-*.whl"):
            if not _is_named(wheel, self.manager):
                wheel.unlink()
        with contextlib.suppress(OSError):
            folder.rmdir()

    def _line(self, dependency: Dependency) -> str:
        """Return the requirement as the manager takes it."""
        requirement, marker, location, stand_in = dependency
        source = f" @ {location}" if location else ""
        if location and location.path:
            source = f" @ {self.manager.path_text(location.path)}"
        if stand_in:
            marker = self.manager.stand_in_marker(marker)
        return f"{requirement}{source} ; {marker}"


def surveyed(manager: ProjectManager, survey: Survey) -> Survey:
    """Return the survey, with the project's name, its folder and what its next sync installs."""
    folder = manager.file.parent
    return replace(survey, project=manager.project_name(), locked=manager.locked(), home=folder)


def change_for(manager: ProjectManager, plan: Plan, survey: Survey) -> ProjectChange | None:
    """Work out how the plan changes the project, or return None if it does not."""
    listed = manager.listed()
    removed = [name for name in plan.names("remove") if name in listed]
    if plan.uninstalls:
        restored = [
            RestoredBuild(step.name, step.requirement, _needed_by_others(step.name, survey))
            for step in plan.steps
            if step.action == "restore" and step.name in listed and _is_stood_in(step.name, survey)
        ]
        removed += [build.name for build in restored]
        return ProjectChange(manager, removed, restored=restored) if removed else None

    added = [each for each in _dependencies(plan, survey, listed) if not _is_there(each, manager)]
    return ProjectChange(manager, removed, added) if added or removed else None


def _is_stood_in(name: str, survey: Survey) -> bool:
    return name in survey.installed and survey.installed[name].is_stand_in


def _needed_by_others(name: str, survey: Survey) -> bool:
    return any(pin.holder.name != survey.project for pin in survey.pins[name])


def _is_editable(dependency: Dependency) -> bool:
    return bool(dependency.location and dependency.location.editable)


def _is_there(dependency: Dependency, manager: ProjectManager) -> bool:
    wheel = dependency.stand_in and dependency.location and dependency.location.wheel
    return bool(wheel and wheel.is_file() and _is_named(wheel, manager))


def _is_named(wheel: Path, manager: ProjectManager) -> bool:
    return wheel.name in unquote(manager.file.read_text(encoding="utf-8-sig"))


def _dependencies(plan: Plan, survey: Survey, listed: dict[str, list[str]]) -> list[Dependency]:
    """List what to add. Each has a marker, as a lock covers every Python and platform."""
    found = {}
    for name, extras in [(CORE, ""), *((p.entry.distribution, p.extras) for p in plan.packs)]:
        location = None
        if is_own(name):
            folders = provenance.wheel_folders(plan.sources)
            wanted = Requirement(f"{name}=={__version__}")
            location = provenance.locate(wanted, plan.sources.folders(), folders)
            if not (location or name in listed or plan.sources.own_from_index):
                raise not_at_hand(name)
        found[name] = Dependency(name + extras, _marker(name, location, survey.platform), location)
    changing = plan.names("install")
    added = [each for name, each in found.items() if name not in listed or name in changing]
    for stand_in in plan.stand_ins:
        marker = found.get(stand_in.requires[0], found[CORE]).marker
        location = Location(survey.stand_in_folder / stand_in.file)
        added.append(Dependency(stand_in.name, marker, location, stand_in))
    return added


def _marker(name: str, location: Location | None, platform: str) -> str:
    entry = catalog.BY_DISTRIBUTION.get(name)
    platforms = list(entry.megabytes) if entry else []
    oldest, newest = catalog.PYTHONS
    python = f"python_version >= '{oldest}' and python_version <= '{newest}'"
    if location and location.wheel:  # A wheel is for this platform and this Python alone.
        platforms, python = [platform], "python_version == '{}.{}'".format(*sys.version_info)
    places = " or ".join(_MARKERS[each] for each in platforms if each in _MARKERS)
    return f"{python} and ({places})" if places else python


@contextlib.contextmanager
def _restored_on_failure(file: Path) -> Iterator[None]:
    before = file.read_bytes()
    try:
        yield
    except BaseException:
        if file.read_bytes() != before:
            file.write_bytes(before)
        raise
