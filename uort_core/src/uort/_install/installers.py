"""pip and uv behind one interface. They resolve, build and unpack, and change no environment."""

import abc
import json
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from uort._errors import UortError
from uort._install import tools
from uort._install.tools import Tools
from uort._packs.distributions import canonical
from uort._packs.supply import pip_command, uv_settings
from uort._packs.supply.provenance import Location
from uort._packs.supply.settings import Sources, without_passwords


class Installer(abc.ABC):
    """Runs pip or uv for a staging folder. What they print goes to standard error."""

    name: str

    def __init__(self, found: Tools, sources: Sources, scratch: Path) -> None:
        self._tools, self._scratch = found, scratch
        self._options = ["--no-index"] if sources.no_index else []
        # A URL can hold a password, which any user could read on a command line.
        links = sources.with_settings().find_links
        extra_indexes = " ".join(sources.extra_index_urls)
        variables = {
            "PIP_INDEX_URL": sources.index_url,
            "PIP_EXTRA_INDEX_URL": extra_indexes,
            "PIP_FIND_LINKS": " ".join(links),
            "UV_DEFAULT_INDEX": sources.index_url,
            "UV_EXTRA_INDEX_URL": extra_indexes,
            "UV_FIND_LINKS": ",".join(links),
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        }
        self._variables = {name: value for name, value in variables.items() if value}

    @abc.abstractmethod
    def resolve(self, requirements: Sequence[str], constraints: Path) -> dict[str, str]:
        """Return the version of each package that meeting the requirements adds or changes."""

    @abc.abstractmethod
    def _unpack_command(self, prefix: Path) -> list[str]:
        """Return the command that installs under `prefix`, whatever the environment has."""

    def unpack(self, requirements: Sequence[str], prefix: Path, *, from_index: bool = True) -> None:
        """Install these, without their dependencies, as if `prefix` were the environment."""
        options = self._options if from_index else ["--no-index"]
        self._run([*self._unpack_command(prefix), "--no-deps", *options, *requirements])

    def build(self, source: Location, folder: Path, settings: Sequence[str]) -> None:
        """Put the wheel of a project or a URL in `folder`."""
        options = [*self._options, *(f"-C{setting}" for setting in settings)]
        self._run([*self._tools.pip, "wheel", "--no-deps", "-w", folder, *options, str(source)])

    def _run(self, command: Sequence[str | Path], *, read: bool = False) -> str:
        """Run a command. With `read`, its messages are returned and not shown."""
        done = subprocess.run(
            command,
            env=tools.environment(self._variables) if read else {**os.environ, **self._variables},
            stdin=subprocess.DEVNULL,
            stdout=2,
            stderr=subprocess.PIPE if read else None,
            encoding="utf-8",
            errors="replace",
        )
        if done.returncode:
            said = " ".join(done.stderr.split()) if read else "its messages are above"
            raise UortError(f"{self.name} failed: {without_passwords(said)}")
        return done.stderr or ""


class Pip(Installer):
    """Installs with pip: this environment's, or else one that uv fetches."""

    name = "pip"

    def resolve(self, requirements: Sequence[str], constraints: Path) -> dict[str, str]:
        """Resolve by a dry run, and read the versions from pip's report."""
        report = self._scratch / "report.json"
        options = [f"--report={report}", f"--constraint={constraints}", *self._options]
        self._run([*self._tools.pip, "install", "--dry-run", *options, *requirements])
        found = (item["metadata"] for item in json.loads(report.read_bytes())["install"])
        return {canonical(fields["name"]): fields["version"] for fields in found}

    def _unpack_command(self, prefix: Path) -> list[str]:
        options = ["--ignore-installed", "--no-user", "--no-warn-script-location"]
        return [*self._tools.pip, "install", f"--prefix={prefix}", *options]


class Uv(Installer):
    """Installs with uv: this environment's, the one on PATH, or else one that pip fetches."""

    name = "uv"

    def resolve(self, requirements: Sequence[str], constraints: Path) -> dict[str, str]:
        """Resolve by a dry run, and read the versions from what uv prints."""
        # The option takes the place of UV_CONSTRAINT, so that is passed on as well.
        files = [constraints.as_uri(), *uv_settings.read(Path.cwd()).constraint_files]
        options = [f"--constraints={file}" for file in files]
        options += ["--dry-run", "--break-system-packages", *self._options]
        said = self._run([*self._install, *options, *requirements], read=True)
        return dict(re.findall(r"^ \+ ([\w.-]+)==(\S+)", said, re.MULTILINE))

    def _unpack_command(self, prefix: Path) -> list[str]:
        return [*self._install, f"--prefix={prefix}"]

    def build(self, source: Location, folder: Path, settings: Sequence[str]) -> None:
        """Build a local project's wheel with uv, and anything else with pip."""
        if source.path is None:  # uv builds no wheel from a URL.
            super().build(source, folder, settings)
            return
        options = [f"--python={sys.executable}", *self._options, *(f"-C{s}" for s in settings)]
        self._run([*self._tools.uv, "build", "--wheel", "-o", folder, *options, source.path])

    @property
    def _install(self) -> list[str]:
        return [*self._tools.uv, "pip", "install", f"--python={sys.executable}"]


def choose(found: Tools, sources: Sources, scratch: Path) -> Installer:
    """Choose the installer that installed the core, or else the one that is there."""
    uv = pip_command.prefers_uv() or not found.has_pip
    return (Uv if uv else Pip)(found, sources, scratch)
