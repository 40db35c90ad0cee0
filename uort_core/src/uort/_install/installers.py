"""pip and uv behind one interface, which keeps downloading apart from changing the environment."""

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
from uort._packs.supply import pip_command
from uort._packs.supply.provenance import Location
from uort._packs.supply.settings import Sources


class Installer(abc.ABC):
    """This environment's installer. What it prints goes to standard error."""

    name: str

    def __init__(self, found: Tools, sources: Sources, scratch: Path) -> None:
        self._tools, self._sources, self._scratch = found, sources, scratch
        self._variables: dict[str, str] = {}

    @abc.abstractmethod
    def resolve(self, requirements: Sequence[str], constraints: Path) -> dict[str, str]:
        """The version of each distribution that meeting the requirements would add or change."""

    @abc.abstractmethod
    def download(self, pins: Sequence[str]) -> None:
        """Fetch these releases, and change nothing."""

    @abc.abstractmethod
    def install(self, pins: Sequence[str], replaced: Sequence[str]) -> None:
        """Install what was downloaded. `replaced` names those that are there already."""

    @abc.abstractmethod
    def install_wheels(self, wheels: Sequence[str], folder: Path) -> None:
        """Install wheels, by path or as pins on those in `folder`, with no index in sight."""

    @abc.abstractmethod
    def uninstall(self, names: Sequence[str]) -> None:
        """Remove these distributions."""

    def build(self, what: Location | str, folder: Path, settings: Sequence[str] = ()) -> None:
        """Put the wheel of a project, a URL or a requirement in `folder`."""
        own = isinstance(what, str) and not self._sources.own_from_index
        options = [*self._options(), *["--no-index"] * own, *(f"-C{each}" for each in settings)]
        self.run([*self._tools.pip, "wheel", "--no-deps", "-w", str(folder), *options, str(what)])

    def run(self, command: Sequence[str], *, shielded: bool = False, read: bool = False) -> str:
        """Run a command. Ctrl-C does not reach a `shielded` one; `read` returns its messages."""
        sources = self._sources  # Index URLs can hold passwords, so they stay off the command line.
        urls = {
            "INDEX_URL": sources.index_url,
            "EXTRA_INDEX_URL": " ".join(sources.extra_index_urls),
        }
        indexes = {
            f"{tool}_{name}": url for tool in ("PIP", "UV") for name, url in urls.items() if url
        }
        variables = {"PIP_DISABLE_PIP_VERSION_CHECK": "1", **indexes, **self._variables}
        done = subprocess.run(
            command,
            env=tools.environment(variables) if read else {**os.environ, **variables},
            stdin=subprocess.DEVNULL,
            stdout=2,
            stderr=subprocess.PIPE if read else None,
            encoding="utf-8",
            errors="replace",
            start_new_session=shielded,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0) * shielded,
        )
        if done.returncode:
            said = " ".join(done.stderr.split()) if read else "its messages are above"
            raise UortError(f"{self.name} failed: {said}")
        return done.stderr or ""

    def _options(self) -> list[str]:
        links = [f"--find-links={link}" for link in self._sources.find_links]
        return [*links, *["--no-index"] * self._sources.no_index]


class Pip(Installer):
    """Downloads into a folder."""

    name = "pip"

    def resolve(self, requirements: Sequence[str], constraints: Path) -> dict[str, str]:
        report = self._scratch / "report.json"
        options = [f"--report={report}", f"--constraint={constraints}", *self._options()]
        self.run([*self._tools.pip, "install", "--dry-run", *options, *requirements])
        found = (item["metadata"] for item in json.loads(report.read_bytes())["install"])
        return {canonical(fields["name"]): fields["version"] for fields in found}

    def download(self, pins: Sequence[str]) -> None:
        options = [f"--wheel-dir={self._scratch}", *self._options()]
        self.run([*self._tools.pip, "wheel", "--no-deps", *options, *pins])

    def install(self, pins: Sequence[str], replaced: Sequence[str]) -> None:
        self.install_wheels(pins, self._scratch)

    def install_wheels(self, wheels: Sequence[str], folder: Path) -> None:
        options = [
            "--no-deps",
            "--force-reinstall",
            "--no-index",
            f"--find-links={folder.as_uri()}",
        ]
        self.run([*self._tools.pip, "install", *options, *wheels], shielded=True)

    def uninstall(self, names: Sequence[str]) -> None:
        self.run([*self._tools.pip, "uninstall", "--yes", *names], shielded=True)


class Uv(Installer):
    """Downloads into its cache, by installing into a folder that is thrown away."""

    name = "uv"

    def __init__(self, found: Tools, sources: Sources, scratch: Path) -> None:
        super().__init__(found, sources, scratch)
        if "UV_NO_CACHE" in os.environ:
            self._variables = {"UV_NO_CACHE": "0", "UV_CACHE_DIR": str(scratch / "cache")}

    def resolve(self, requirements: Sequence[str], constraints: Path) -> dict[str, str]:
        options = ["--dry-run", f"--constraints={constraints.as_uri()}", *self._options()]
        said = self.run(self._pip("install", *options, *requirements), read=True)
        return dict(re.findall(r"^ \+ ([\w.-]+)==(\S+)", said, re.MULTILINE))

    def download(self, pins: Sequence[str]) -> None:
        options = ["--no-deps", f"--target={self._scratch / 'unpacked'}", *self._options()]
        self.run(self._pip("install", *options, *pins))

    def install(self, pins: Sequence[str], replaced: Sequence[str]) -> None:
        options = [*(f"--reinstall-package={name}" for name in replaced), *self._options()]
        self.run(self._pip("install", "--no-deps", *options, *pins), shielded=True)

    def install_wheels(self, wheels: Sequence[str], folder: Path) -> None:
        options = ["--no-deps", "--reinstall", "--no-index", f"--find-links={folder.as_uri()}"]
        self.run(self._pip("install", *options, *wheels), shielded=True)

    def uninstall(self, names: Sequence[str]) -> None:
        self.run(self._pip("uninstall", *names), shielded=True)

    def build(self, what: Location | str, folder: Path, settings: Sequence[str] = ()) -> None:
        if isinstance(what, str) or what.path is None:  # uv builds no wheel from a URL.
            super().build(what, folder, settings)
            return
        options = [f"--python={sys.executable}", *self._options(), *(f"-C{s}" for s in settings)]
        self.run([*self._tools.uv, "build", "--wheel", "-o", str(folder), *options, str(what)])

    def _pip(self, verb: str, *arguments: str) -> list[str]:
        return [*self._tools.uv, "pip", verb, f"--python={sys.executable}", *arguments]


def choose(found: Tools, sources: Sources, scratch: Path) -> Installer:
    """The one that installed the core, or else the one that is there."""
    uv = pip_command.prefers_uv() or not found.has_pip
    return (Uv if uv else Pip)(found, sources, scratch)
