"""A project that uv manages, whose next `uv run` would undo what pyproject.toml does not say."""

import contextlib
import json
import os
import re
import sys
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from packaging.requirements import Requirement

from uort._errors import UortError
from uort._install import tools
from uort._install.plan import Plan, not_at_hand
from uort._install.stand_ins import StandIn
from uort._install.survey import Survey
from uort._install.tools import Tools
from uort._packs import catalog
from uort._packs.catalog import CORE
from uort._packs.distributions import canonical, is_own
from uort._packs.supply import provenance
from uort._packs.supply.provenance import Location

STAND_INS = "uort-stand-ins"

_MARKERS = {
    catalog.LINUX: "(sys_platform == 'linux' and platform_machine == 'x86_64')",
    catalog.LINUX_ARM: "(sys_platform == 'linux' and platform_machine == 'aarch64')",
    catalog.WINDOWS: "(sys_platform == 'win32' and platform_machine == 'AMD64')",
    catalog.WINDOWS_ARM: "(sys_platform == 'win32' and platform_machine == 'ARM64')",
}


class Dependency(NamedTuple):
    """An entry for `project.dependencies`, with its entry for `tool.uv.sources`."""

    requirement: str
    marker: str
    location: Location | None = None
    stand_in: StandIn | None = None

    def text(self, project: Path) -> str:
        """As `uv add` takes it in that folder. It keeps a path relative only if given so."""
        # A stand-in's marker goes on its source, so that the real build serves elsewhere.
        marker = "sys_platform != 'darwin'" if self.stand_in else self.marker
        source = f" @ {self.location}" if self.location else ""
        if self.location and self.location.path:
            with contextlib.suppress(ValueError):  # It is on another drive.
                relative = Path(os.path.relpath(self.location.path, project)).as_posix()
                source = f" @ {relative if relative.startswith('.') else './' + relative}"
        return f"{self.requirement}{source} ; {marker}"


@dataclass(frozen=True)
class Project:
    """What a plan means for the project's pyproject.toml."""

    file: Path
    added: list[Dependency]
    removed: list[str]

    def lines(self) -> list[str]:
        """The requirements that are added."""
        return [dependency.text(self.file.parent) for dependency in self.added]

    def update(self, announce: Callable[[str], None]) -> None:
        """Have uv write the lines, lock and sync. If it cannot, the file stays as it was."""
        uv, before = Tools(announce).uv, self.file.read_bytes()

        def run(*arguments: str) -> None:
            done = tools.run([*uv, *arguments], {"UV_PYTHON": sys.executable}, self.file.parent)
            if done.returncode:
                said = " ".join(done.stderr.split())
                reason = f"the packs are installed, but uv cannot add them to {self.file}: {said}"
                raise UortError(reason, "see to that, and run this again before `uv run`")

        announce(f"Updating {self.file}")
        try:
            if self.removed:
                run("remove", "--frozen", *self.removed)
            for dependency in self.added:
                if dependency.stand_in:
                    dependency.stand_in.write(self.file.with_name(STAND_INS))
                editable = bool(dependency.location and dependency.location.editable)
                run(
                    "add",
                    "--frozen",
                    "--no-workspace",
                    *["--editable"] * editable,
                    dependency.text(self.file.parent),
                )
                if dependency.stand_in:
                    self._limit_source(dependency.stand_in.file, dependency.marker)
            run("sync", "--inexact")
        except BaseException:
            self.file.write_bytes(before)
            raise

    def _limit_source(self, wheel: str, marker: str) -> None:
        """`uv add` has no option for a source's marker."""
        path, limit = f'{wheel}"'.encode(), f", marker = {json.dumps(marker)}".encode()
        self.file.write_bytes(self.file.read_bytes().replace(path + b" }", path + limit + b" }"))


def find() -> Path | None:
    """The pyproject.toml of the project that this environment belongs to, if there is one."""
    file = Path(sys.prefix).with_name("pyproject.toml")
    if chosen := os.environ.get("UV_PROJECT_ENVIRONMENT"):
        file = Path(file.name).absolute() if os.path.abspath(chosen) == sys.prefix else file
    elif Path(sys.prefix).name != ".venv":
        return None
    return file if file.is_file() and file.with_name("uv.lock").is_file() else None


def surveyed(file: Path, survey: Survey, announce: Callable[[str], None]) -> Survey:
    """The survey, with the project's name and what its next `uv sync` installs here."""
    export = [*Tools(announce).uv, "export", "--frozen", "--no-hashes"]
    lines = tools.run(export, cwd=file.parent).stdout.splitlines()
    pins = (Requirement(line) for line in lines if re.match(r"[\w.-]+==", line))
    locked = frozenset(pin.name for pin in pins if not pin.marker or pin.marker.evaluate())
    name = canonical(_settings(file).get("project", {}).get("name", ""))
    return replace(survey, project=name, locked=locked)


def changes(file: Path, plan: Plan, platform: str) -> Project | None:
    """What the plan means for the project, if anything."""
    settings = _settings(file)
    listed = settings.get("project", {}).get("dependencies", ())
    names = {canonical(re.split(r"[^\w.-]", requirement)[0]) for requirement in listed}
    sources = str(settings.get("tool", {}).get("uv", {}).get("sources", {}))
    wanted = _dependencies(plan, platform, file.with_name(STAND_INS), names)
    added = [each for each in wanted if not (each.stand_in and _is_there(each, sources))]
    removed = [step.name for step in plan.steps if step.action == "remove" and step.name in names]
    return Project(file, added, removed) if added or removed else None


def _settings(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise UortError(f"{file} cannot be read: {error}") from error


def _is_there(dependency: Dependency, sources: str) -> bool:
    wheel = dependency.location and dependency.location.wheel
    return bool(wheel and wheel.is_file() and wheel.name in sources)


def _dependencies(plan: Plan, platform: str, folder: Path, listed: set[str]) -> list[Dependency]:
    """uv locks for every Python and platform that the project allows, so each has a marker."""
    found = {}
    for name, extras in [(CORE, ""), *((p.entry.distribution, p.extras) for p in plan.packs)]:
        location = None
        if is_own(name):
            folders = provenance.wheel_folders(plan.sources)
            location = provenance.locate(Requirement(name), plan.sources.folders(), folders)
            if not (location or name in listed or plan.sources.own_from_index):
                raise not_at_hand(name)
        found[name] = Dependency(name + extras, _marker(name, location, platform), location)
    added = [dependency for name, dependency in found.items() if name not in listed]
    for stand_in in plan.stand_ins:
        marker = found.get(stand_in.requires[0], found[CORE]).marker
        added.append(Dependency(stand_in.name, marker, Location(folder / stand_in.file), stand_in))
    return added


def _marker(name: str, location: Location | None, platform: str) -> str:
    entry = catalog.BY_DISTRIBUTION.get(name)
    platforms = list(entry.megabytes) if entry else []
    oldest, newest = catalog.PYTHONS
    python = f"python_version >= '{oldest}' and python_version <= '{newest}'"
    if (
        location and location.wheel
    ):  # It is for this platform alone, and the core's for this Python.
        platforms, python = [platform], "python_version == '{}.{}'".format(*sys.version_info)
    places = " or ".join(_MARKERS[each] for each in platforms if each in _MARKERS)
    return f"{python} and ({places})" if places else python
