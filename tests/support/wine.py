"""Real Windows Python, from conda-forge, under Wine.

    @pytest.mark.wine
    def test_something(tmp_path):
        venv = wine.Venv(tmp_path / "venv").install("uort-pack-dml")
        assert "DirectML" in venv.run("-m", "uort", "doctor").stdout

`Venv` has the methods of `wheels.Venv` and installs Windows wheels. Making one skips the test if
Wine or micromamba is absent (in CI, it fails). A `Path` given as an argument or a variable is
translated for Windows; `windows_path` does the same for one that goes inside a string. `install`
makes no `Scripts/*.exe`, so use `-m`, or install with `pip`.

The interpreter and Wine's own folder are made once, in the user's cache folder.
"""

import atexit
import contextlib
import functools
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from filelock import FileLock

from tests.support import wheels

NUMPY = "numpy==2.1.*"
"""Newer ones call C runtime functions that Wine 8 lacks."""

_HOME = wheels.CACHE / f"wine-{wheels.WINDOWS.python}"
_PYTHON = _HOME / "python"
VARIABLES = {
    "WINEDEBUG": "-all",
    # No dialogue that offers Mono or Gecko, and no debugger that waits after a crash.
    "WINEDLLOVERRIDES": "mscoree,mshtml,winedbg.exe,winemenubuilder.exe=",
    "LC_ALL": "C.UTF-8",
}


def windows_path(path):
    """The name that Windows programs know a file by."""
    return "Z:" + str(Path(path).absolute()).replace("/", "\\")


def give_up(reason):
    """Skip the test for want of a tool. In CI, fail it."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require(*programs):
    """Skip the test where Windows Python cannot run."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        pytest.skip("Windows Python runs under Wine only on Linux x86-64")
    for program in programs:
        if not shutil.which(program):
            give_up(f"running Windows Python needs {program}, which is not on PATH")


@contextlib.contextmanager
def unless_done(mark):
    """Say whether a step of the set-up is still to do. Other processes wait until it is done."""
    mark.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(mark.with_name("lock")):
        yield not mark.exists()
        mark.touch()


def interpreter():
    """Windows' `python.exe`."""
    require("micromamba")
    with unless_done(_HOME / "has-python") as wanted:
        if wanted and not (_PYTHON / "python.exe").exists():
            shutil.rmtree(_PYTHON, ignore_errors=True)
            python, windows = f"python={wheels.WINDOWS.python}", {"CONDA_OVERRIDE_WIN": "10"}
            wheels.conda(_PYTHON, "--platform=win-64", python, env=os.environ | windows)
            (_PYTHON / "DLLs" / "_wmi.pyd").unlink()  # It crashes Wine 8; `platform` does without.
            shutil.rmtree(_PYTHON / "lib", ignore_errors=True)  # For Linux, and it hides `Lib`.
    return _PYTHON / "python.exe"


class Wine(NamedTuple):
    """One installation of Wine."""

    command: tuple[str, ...]
    variables: dict[str, str]

    def keep_running(self):
        """Start it now, and hold it open until this process ends: each start takes seconds."""
        nowhere = subprocess.DEVNULL
        unheard = {"stdout": nowhere, "stderr": nowhere, "env": os.environ | self.variables}
        holder = subprocess.Popen([*self.command, "cmd"], stdin=subprocess.PIPE, **unheard)
        atexit.register(holder.communicate, b"exit\n")
        subprocess.run([*self.command, "cmd", "/c", "exit"], check=True, **unheard)
        return self


@functools.cache
def system_wine():
    """The Wine on PATH, running."""
    require("wine", "ld")
    found = Wine(("wine",), VARIABLES | {"WINEPREFIX": str(_HOME / "prefix")})
    with unless_done(_HOME / "ready") as wanted:
        if wanted:
            wheels.call("wine", "winecfg", "-v", "win10", env=os.environ | found.variables)
        _supply_random_numbers()
    return found.keep_running()


def _supply_random_numbers():
    """Rust modules, such as pydantic's, need a library of Windows 10's that Wine 8 lacks.

    It is one function, which an older library has under another name.
    """
    library = _HOME / "prefix/drive_c/windows/system32/bcryptprimitives.dll"
    if not library.exists():
        (_HOME / "exports.def").write_text("EXPORTS\nProcessPrng = advapi32.SystemFunction036\n")
        link = ("ld", "-m", "i386pep", "--dll", "--entry=0", "-s")
        wheels.call(*link, _HOME / "exports.def", "-o", library)


class Venv(wheels.Venv):
    """A new Windows virtual environment, as `python -m venv` lays one out."""

    target = wheels.WINDOWS

    def __init__(self, path, wine=system_wine):
        home = interpreter().parent
        self.wine = wine()
        self.path = Path(path)
        self.scripts = self.path / "Scripts"
        self.python = self.scripts / "python.exe"
        self.site_packages = self.path / "Lib" / "site-packages"
        self.scripts.mkdir(parents=True)
        self.site_packages.mkdir(parents=True)
        shutil.copy(home / "Lib/venv/scripts/nt/python.exe", self.python)
        settings = f"home = {windows_path(home)}\ninclude-system-site-packages = false\n"
        (self.path / "pyvenv.cfg").write_text(settings, encoding="utf-8")
        self.constraints = self.path / "constraints.txt"
        self.constraints.write_text(NUMPY)

    def uninstall(self, *names):
        wheels.uv("pip", "uninstall", "-p", sys.executable, "--target", self.site_packages, *names)
        return self

    def command(self, *command, env=None, **options):
        constraints = self.constraints.as_uri().replace("///", "///Z:/")  # pip splits at spaces.
        variables = {"WINEPATH": _PYTHON / "Library" / "bin", "PIP_CONSTRAINT": constraints}
        if cache := os.environ.get("UORT_CACHE_DIR"):
            variables["UORT_CACHE_DIR"] = Path(cache)
        variables = {name: _translate(value) for name, value in (variables | (env or {})).items()}
        command = [_translate(part) for part in command]
        return super().command(
            *self.wine.command, *command, env=self.wine.variables | variables, **options
        )

    def _destination(self):
        return [
            *("--python", sys.executable, "--target", self.site_packages, "--only-binary=:all:"),
            *("--python-platform=windows", f"--python-version={self.target.python}"),
            *("--constraint", self.constraints.as_uri()),
        ]


def _translate(value):
    return windows_path(value) if isinstance(value, Path) else value
