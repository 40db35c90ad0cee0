"""Notices that a file has been replaced or written to, without reading it."""

import stat
from pathlib import Path
from typing import NamedTuple


class Stamp(NamedTuple):
    """A file's size, its two times in nanoseconds, and its number in the file system."""

    size: int
    modified: int
    changed: int
    number: int


def stamp_of(path: Path) -> Stamp:
    """Return a file's stamp. Raises OSError for anything but a regular file."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise OSError(f"{path} is not a file")
    return Stamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
