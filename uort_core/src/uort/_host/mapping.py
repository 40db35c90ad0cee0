"""Keeps a file's content readable after it is deleted or replaced, without a file descriptor."""

import ctypes
import mmap
import os
import sys
import weakref
from pathlib import Path


class MappedFile:
    """Maps a file through the C library, since Python's `mmap` would keep a descriptor open.

    Raises OSError if it cannot. It never tries on Windows, where that would stop a deletion.
    """

    def __init__(self, path: str) -> None:
        if sys.platform == "win32":
            raise OSError("a mapped file cannot be deleted on Windows")
        else:  # noqa: RET506, since mypy skips only a branch.
            libc, size = ctypes.CDLL(None), ctypes.c_size_t
            libc.mmap.restype = ctypes.c_ssize_t
            with open(path, "rb") as file:
                length, how = os.fstat(file.fileno()).st_size, (mmap.PROT_READ, mmap.MAP_SHARED)
                address = libc.mmap(None, size(length), *how, file.fileno(), size(0))
            if address == -1:
                raise OSError(f"{path} cannot be mapped")
            weakref.finalize(self, libc.munmap, size(address), size(length)).atexit = False
            self._view = (ctypes.c_char * length).from_address(address)

    _view: "ctypes.Array[ctypes.c_char]"

    def save(self, path: Path) -> None:
        """Write the content to a file.

        The system does the copying, so if the original has shrunk, that is OSError and not SIGBUS.
        """
        path.write_bytes(memoryview(self._view))
