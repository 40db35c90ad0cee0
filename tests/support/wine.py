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
import functools
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

from tests.support import wheels

NUMPY = "numpy==2.1.*"
"""Newer ones call C runtime functions that Wine 8 lacks."""

_HOME = wheels.CACHE / f"wine-{wheels.WINDOWS.python}"
_PYTHON = _HOME / "python"
_VARIABLES = {
    "WINEPREFIX": str(_HOME / "prefix"),
    "WINEDEBUG": "-all",
    # No dialogue that offers Mono or Gecko, and no debugger that waits after a crash.
    "WINEDLLOVERRIDES": "mscoree,mshtml,winedbg.exe,winemenubuilder.exe=",
    "LC_ALL": "C.UTF-8",
}


def windows_path(path):
    """The name that Windows programs know a file by."""
    return "Z:" + str(Path(path).absolute()).replace("/", "\\")


@functools.cache
def interpreter():
    """Windows' `python.exe`. Skips the test where it cannot run."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        pytest.skip("Windows Python runs under Wine only on Linux x86-64")
    for program in ("wine", "micromamba", "ld"):
        if not shutil.which(program):
            give_up = pytest.fail if os.environ.get("CI") else pytest.skip
            give_up(f"running Windows Python needs {program}, which is not on PATH")
    _HOME.mkdir(parents=True, exist_ok=True)
    with FileLock(_HOME / "lock"):
        if not (_HOME / "ready").exists():
            _set_up()
            (_HOME / "ready").touch()
        _supply_random_numbers()
    _keep_running()
    return _PYTHON / "python.exe"


def _keep_running():
    """Start Wine now, and hold it open until this process ends, since each start takes seconds."""
    holder = subprocess.Popen(["wine", "cmd"], stdin=subprocess.PIPE, **_unheard())
    atexit.register(holder.communicate, b"exit\n")
    subprocess.run(["wine", "cmd", "/c", "exit"], check=True, **_unheard())


def _unheard():
    nowhere = subprocess.DEVNULL
    return {"stdout": nowhere, "stderr": nowhere, "env": os.environ | _VARIABLES}


def _set_up():
    shutil.rmtree(_PYTHON, ignore_errors=True)
    python = f"python={wheels.WINDOWS.python}"
    wheels.conda(
        _PYTHON, "--platform=win-64", python, env=os.environ | {"CONDA_OVERRIDE_WIN": "10"}
    )
    (_PYTHON / "DLLs" / "_wmi.pyd").unlink()  # It crashes Wine 8, and `platform` does without it.
    shutil.rmtree(_PYTHON / "lib", ignore_errors=True)  # Laid out for Linux, and it hides `Lib`.
    wheels.call("wine", "winecfg", "-v", "win10", env=os.environ | _VARIABLES)


def _supply_random_numbers():
    """Rust modules, such as Typer's pydantic, need a library of Windows 10's that Wine 8 lacks.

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

    def __init__(self, path):
        home = interpreter().parent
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
        return super().command("wine", *command, env=_VARIABLES | variables, **options)

    def _destination(self):
        return [
            *("--python", sys.executable, "--target", self.site_packages, "--only-binary=:all:"),
            *("--python-platform=windows", f"--python-version={self.target.python}"),
            *("--constraint", self.constraints.as_uri()),
        ]


def _translate(value):
    return windows_path(value) if isinstance(value, Path) else value
