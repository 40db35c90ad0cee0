"""Has uv or Poetry update the pyproject.toml and the lock file of the project that it manages."""

import abc
import contextlib
import json
import os
import re
import sys
import tomllib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from uort._errors import UortError
from uort._install import tools
from uort._install.tools import Tools
from uort._packs.distributions import canonical
from uort._packs.supply.settings import without_passwords

_STAND_IN_MARKER = "sys_platform != 'darwin'"


class ProjectManager(abc.ABC):
    """A tool that manages a project's environment.

    Its next sync would undo any change that the project's pyproject.toml does not record.
    """

    name: str
    syncs: str
    """Its commands that make the environment match the project."""

    def __init__(self, file: Path, command: Sequence[str]) -> None:
        self.file, self._command = file, command
        self.lock_file = file.with_name(f"{self.name.lower()}.lock")

    def settings(self) -> dict[str, Any]:
        """Return the contents of pyproject.toml."""
        try:
            return tomllib.loads(self.file.read_text(encoding="utf-8-sig"))
        except ValueError as error:
            raise UortError(f"{self.file} cannot be read: {error}") from error

    def project_name(self) -> str:
        """Return the canonical name of the project's own distribution."""
        settings = self.settings()
        table = settings.get("project") or settings.get("tool", {}).get("poetry", {})
        return canonical(table.get("name", ""))

    def listed(self) -> dict[str, list[str]]:
        """Return the project's own requirements, by distribution."""
        settings, found = self.settings(), dict[str, list[str]]()
        lines = [*settings.get("project", {}).get("dependencies", ())]
        lines += settings.get("tool", {}).get("poetry", {}).get("dependencies", ())
        for line in lines:
            found.setdefault(canonical(re.split(r"[^\w.-]", line)[0]), []).append(line)
        return found

    def locked(self) -> frozenset[str]:
        """Return what the next sync installs here, where the tool can tell that in advance."""
        return frozenset()

    def path_text(self, path: Path) -> str:
        """Spell a folder or a wheel as it is written in a requirement."""
        return path.as_uri()

    def stand_in_marker(self, marker: str) -> str:
        """Return the marker for a placeholder that is meant for where `marker` holds."""
        return marker

    @abc.abstractmethod
    def remove(self, names: Sequence[str]) -> None:
        """Take these distributions out of the project."""

    @abc.abstractmethod
    def add(self, lines: Sequence[str], editable: bool) -> None:
        """Add these requirements to the project."""

    @abc.abstractmethod
    def finish(self, stand_ins: Mapping[str, str]) -> None:
        """Bring the lock file up to date. `stand_ins` has each new placeholder wheel's marker."""

    @abc.abstractmethod
    def restore(self, name: str, pin: str, listed: list[str], needed_by_others: bool) -> None:
        """Lock the real build as `pin` says. `listed` has its lines as they were before."""

    def _run(self, *arguments: str) -> str:
        variables = {"UV_PYTHON": sys.executable}
        done = tools.run([*self._command, *arguments], variables, self.file.parent)
        if done.returncode:
            said = without_passwords(" ".join(done.stderr.split()))
            reason = f"{self.name} cannot update {self.file}: {said}"
            raise UortError(reason, "correct that, and run this again")
        return done.stdout


class UvManager(ProjectManager):
    """Edits a uv project.

    A placeholder's marker goes on its source, so that the real build is used everywhere else.
    """

    name = "uv"
    syncs = "`uv sync` and `uv run`"

    def locked(self) -> frozenset[str]:
        """Ask `uv export` what the lock file installs here."""
        export = [*self._command, "export", "--frozen", "--no-hashes"]
        lines = tools.run(export, cwd=self.file.parent).stdout.splitlines()
        pins = (Requirement(line) for line in lines if re.match(r"[\w.-]+==", line))
        return frozenset(pin.name for pin in pins if not pin.marker or pin.marker.evaluate())

    def path_text(self, path: Path) -> str:
        """Spell a path relative to the project, so that the project can move."""
        with contextlib.suppress(ValueError):  # It is on another drive.
            relative = Path(os.path.relpath(path, self.file.parent)).as_posix()
            return relative if relative.startswith(".") else f"./{relative}"
        return str(path)

    def stand_in_marker(self, marker: str) -> str:
        """Return the marker by which `restore` later knows a placeholder's line."""
        return _STAND_IN_MARKER

    def remove(self, names: Sequence[str]) -> None:
        """Run `uv remove`, without locking."""
        self._run("remove", "--frozen", *names)

    def add(self, lines: Sequence[str], editable: bool) -> None:
        """Run `uv add`, without locking."""
        self._run("add", "--frozen", "--no-workspace", *["--editable"] * editable, *lines)

    def finish(self, stand_ins: Mapping[str, str]) -> None:
        """Limit each placeholder's source to its marker, and run `uv lock`."""
        text = self.file.read_bytes()
        for wheel, marker in stand_ins.items():  # `uv add` has no option for a source's marker.
            limited = f'{wheel}", marker = {json.dumps(marker)} }}'
            text = text.replace(f'{wheel}" }}'.encode(), limited.encode())
        self.file.write_bytes(text)
        self._run("lock")

    def restore(self, name: str, pin: str, listed: list[str], needed_by_others: bool) -> None:
        """Add the project's own lines for the build again, and lock it at `pin`."""
        if own_lines := [line for line in listed if not line.endswith(_STAND_IN_MARKER)]:
            self.add(own_lines, editable=False)
        self._run("lock", f"--upgrade-package={pin}")


class PoetryManager(ProjectManager):
    """Edits a Poetry project.

    Poetry keeps one line for a name, so a placeholder's line takes the place of the build's.
    """

    name = "Poetry"
    syncs = "`poetry install` and `poetry sync`"

    def remove(self, names: Sequence[str]) -> None:
        """Run `poetry remove`, which also locks."""
        self._run("remove", "--lock", "--no-interaction", *names)

    def add(self, lines: Sequence[str], editable: bool) -> None:
        """Run `poetry add`, which also locks."""
        self._run("add", "--lock", "--no-interaction", *["--editable"] * editable, *lines)

    def finish(self, stand_ins: Mapping[str, str]) -> None:
        """Do nothing, since Poetry has locked at each step."""

    def restore(self, name: str, pin: str, listed: list[str], needed_by_others: bool) -> None:
        """Add the build at `pin`, and drop its line again if another package requires it."""
        self.add([pin], editable=False)
        if needed_by_others:  # The version stays in the lock file.
            self.remove([name])


def find(announce: Callable[[str], None]) -> ProjectManager | None:
    """Return the manager of the project that this environment belongs to, if there is one."""
    beside = Path(sys.prefix).parent if Path(sys.prefix).name == ".venv" else None
    chosen = os.environ.get("UV_PROJECT_ENVIRONMENT")
    for_uv = (Path.cwd() if os.path.abspath(chosen) == sys.prefix else None) if chosen else beside
    if for_uv and _has(for_uv, "uv.lock"):
        return UvManager(for_uv / "pyproject.toml", Tools(announce).uv)

    poetry = tools.on_path("poetry")
    if beside and _has(beside, "poetry.lock"):
        if poetry is None:
            reason = f"Poetry manages {sys.prefix} and would undo the change, but it is not on PATH"
            raise UortError(reason, "put `poetry` on PATH, so that it can update the project")
        return PoetryManager(beside / "pyproject.toml", [poetry])
    # By default, Poetry keeps a project's environment in its own cache.
    folder = next((f for f in (Path.cwd(), *Path.cwd().parents) if _has(f, "poetry.lock")), None)
    if folder and poetry:
        path = tools.run([poetry, "env", "info", "--path"], cwd=folder).stdout.strip()
        if path and os.path.realpath(path) == os.path.realpath(sys.prefix):
            return PoetryManager(folder / "pyproject.toml", [poetry])
    return None


def _has(folder: Path, lock_file: str) -> bool:
    return (folder / "pyproject.toml").is_file() and (folder / lock_file).is_file()
