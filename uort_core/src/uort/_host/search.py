"""Finds a shared library by its file name, without loading it."""

import ctypes
import os
import sys
from collections.abc import Iterable
from pathlib import Path

from uort._errors import ProviderError
from uort._host import binaries


def find_library(name: str, folders: Iterable[Path] = (), *, system: bool = False) -> Path | None:
    """Find the copy of a shared library that this process should use, or return None.

    That is the copy already loaded, since a process can use only one; else the first in `folders`;
    else, with `system`, the first on the system's search path, the working folder aside.
    Raises ProviderError if that copy is truncated or built for another architecture.
    """
    if in_use := _loaded(name):
        return in_use
    for file in (*(folder / name for folder in folders), *(_on_system(name) if system else ())):
        if os.path.isfile(file):
            if problem := binaries.defect(file):
                raise ProviderError(problem)
            return file
    return None


if sys.platform == "win32":

    def _loaded(name: str) -> Path | None:
        kernel32 = ctypes.WinDLL("kernel32")
        kernel32.GetModuleHandleW.restype = ctypes.c_void_p
        path = ctypes.create_unicode_buffer(32768)
        handle = ctypes.c_void_p(kernel32.GetModuleHandleW(name))
        found = handle and kernel32.GetModuleFileNameW(handle, path, len(path))
        return Path(path.value) if found else None

else:

    class _LinkMap(ctypes.Structure):
        _fields_ = (("address", ctypes.c_void_p), ("name", ctypes.c_char_p))

    def _loaded(name: str) -> Path | None:
        try:
            library = ctypes.CDLL(name, mode=os.RTLD_NOLOAD)
        except OSError:
            return None
        link = ctypes.cast(library._handle, ctypes.POINTER(_LinkMap))  # What a handle is on Linux.
        return Path(os.fsdecode(link.contents.name)) if sys.platform == "linux" else Path(name)


def _on_system(name: str) -> list[Path]:
    from uort._host import linker

    # Python ignores PATH when it loads a library, but that is where Windows users put an SDK.
    path = os.environ.get("PATH", "").replace('"', "").split(";") if sys.platform == "win32" else []
    return [*(Path(entry, name) for entry in path if os.path.isabs(entry)), *linker.on_system(name)]
