"""Finds and runs uv and pip. Nearly every environment has one, which can fetch the other.

Neither is a dependency of the core: uv alone would add half again to a DirectML installation.
"""

import functools
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from packaging.version import InvalidVersion, Version

from uort._cache import store
from uort._errors import UortError
from uort._packs.supply.settings import without_passwords

CACHE_FOLDER = "tools"
"""Where in UORT's cache a uv is kept that had to be fetched."""

_OLDEST_UV = "0.9"
_UV = f"uv>={_OLDEST_UV}"


class Tools:
    """Finds the commands that start uv and pip, when each is first needed."""

    def __init__(self, announce: Callable[[str], None]) -> None:
        self._announce = announce
        self.has_pip = importlib.util.find_spec("pip") is not None

    @functools.cached_property
    def pip(self) -> list[str]:
        """This environment's pip, or else one that uv fetches into its cache."""
        if self.has_pip:
            return [sys.executable, "-P", "-m", "pip"]
        return [*self.uv, "tool", "run", "--quiet", f"--python={sys.executable}", "pip"]

    @functools.cached_property
    def uv(self) -> list[str]:
        """This environment's uv, the one on PATH, or else one that pip fetches into the cache."""
        folder = store.default_folder().absolute() / CACHE_FOLDER / "uv"
        here = Path(sys.executable).parent
        searched = [here, here / "Scripts", *map(Path, os.get_exec_path()), folder / "bin"]
        for place in filter(Path.is_absolute, searched):
            if (found := shutil.which(str(place / "uv")) or _exe(place)) and _recent(found):
                return [found]
        self._fetch_uv(folder)
        return [_exe(folder / "bin") or str(folder / "bin" / "uv")]

    def _fetch_uv(self, folder: Path) -> None:
        fix = f"install `{_UV}` in this environment or on PATH"
        if not self.has_pip:
            raise UortError("this needs uv or pip, and neither is here", fix)
        self._announce(f"Fetching uv, the resolver, into {folder}")
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            fetched = Path(scratch, "uv")
            options = ["--no-user", "--only-binary=:all:", f"--target={fetched}"]
            done = run([*self.pip, "install", "--quiet", *options, _UV])
            if done.returncode:
                raise UortError(f"pip could not fetch uv: {last_error(done.stderr)}", fix)
            shutil.rmtree(folder, ignore_errors=True)
            fetched.rename(folder)


def run(
    command: Sequence[str],
    variables: Mapping[str, str] = {},
    cwd: Path | None = None,
    timeout: float | None = None,
) -> subprocess.CompletedProcess[str]:
    """Run a tool to its end and collect what it printed."""
    return subprocess.run(
        command,
        env=environment(variables),
        cwd=cwd,
        timeout=timeout,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )


def on_path(name: str) -> str | None:
    """Find a program on PATH. It never searches the working folder, as Windows would."""
    folders = filter(os.path.isabs, os.get_exec_path())
    files = (os.path.join(folder, name + suffix) for folder in folders for suffix in ("", ".exe"))
    return next(filter(None, map(shutil.which, files)), None)


def environment(variables: Mapping[str, str]) -> dict[str, str]:
    """Return the environment variables for a tool whose output is read and not shown."""
    quiet = {"NO_COLOR": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1", "PYTHONIOENCODING": "utf-8"}
    return {**os.environ, **quiet, **variables}


def last_error(output: str) -> str:
    """Return the part of pip's output that says why it failed, on one line."""
    lines = output.strip().splitlines() or ["it printed nothing"]
    starts = [i for i, line in enumerate(lines) if line.lower().startswith("error")]
    return without_passwords(" ".join(" ".join(lines[starts[-1] if starts else -1 :]).split()))


def _exe(folder: Path) -> str | None:
    return str(folder / "uv.exe") if (folder / "uv.exe").is_file() else None


def _recent(uv: str) -> bool:
    try:
        return Version(run([uv, "--version"]).stdout.split()[1]) >= Version(_OLDEST_UV)
    except (OSError, IndexError, InvalidVersion):
        return False
