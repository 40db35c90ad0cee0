"""Compiling the emulator's C, and keeping what was built in the tests' cache folder."""

import hashlib
import platform
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from filelock import FileLock

from tests.support import wheels

HOME = wheels.CACHE / "emulator"
SOURCES = Path(__file__).with_name("c")


def require(*programs):
    """Skip the test unless this is Linux x86-64, with these programs on PATH."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        pytest.skip("hardware is emulated only on Linux x86-64")
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"emulating this hardware needs {program}, which is not on PATH")


def once(name, fill):
    """The cache's folder of this name. The first process to ask calls `fill`, and others wait."""
    HOME.mkdir(parents=True, exist_ok=True)
    with FileLock(HOME / f"{name}.lock"):
        if not (HOME / name).exists():
            partial = Path(tempfile.mkdtemp(dir=HOME))
            fill(partial)
            partial.rename(HOME / name)
    return HOME / name


def digest(script, *settings):
    """A name for a build, which changes with its settings, its Python script and the C sources."""
    texts = [
        file.read_text() for file in (Path(script), Path(__file__), *sorted(SOURCES.glob("*")))
    ]
    return hashlib.sha256(repr((settings, texts)).encode()).hexdigest()[:16]


def linux_library(file, *arguments):
    """Build a shared library. The arguments are GCC's: sources first, then options."""
    shared = ("-shared", "-fPIC", "-O2", f"-Wl,-soname,{file.name}")
    wheels.call("gcc", *shared, "-o", file, *arguments)


def windows_library(file, source, *options):
    """Build a DLL with Linux's own compiler, from one source file that uses no C library."""
    compiled = file.with_suffix(".o")
    bare = (
        "-ffreestanding",
        "-fno-stack-protector",
        "-fno-asynchronous-unwind-tables",
        "-fno-ident",
    )
    wheels.call("gcc", "-c", "-fpie", "-DFOR_WINDOWS", *bare, *options, source, "-o", compiled)
    as_dll = ("-m", "i386pep", "--dll", "--export-all-symbols", "--entry=0", "-s")
    wheels.call("ld", *as_dll, compiled, "-o", file)
