"""Writes sdists that need nothing else from the repository. The same files give the same bytes."""

import gzip
import io
import tarfile
from collections.abc import Mapping
from pathlib import Path

from uort_build import from_core

_EPOCH = 315532800  # 1980, the first year that a zip file can record.


def write(folder: Path, stem: str, files: Mapping[str, bytes]) -> Path:
    """Write `folder/STEM.tar.gz`, with these files and this backend."""
    backend = [*Path(__file__).resolve().parent.glob("*.py"), *from_core.FILES]
    members = {file.relative_to(from_core.ROOT).as_posix(): file.read_bytes() for file in backend}
    path = folder / f"{stem}.tar.gz"
    with gzip.GzipFile(path, "wb", mtime=_EPOCH) as raw, tarfile.open(fileobj=raw, mode="w") as tar:
        for name, data in sorted({**members, **files}.items()):
            entry = tarfile.TarInfo(f"{stem}/{name}")
            entry.size, entry.mtime = len(data), _EPOCH
            tar.addfile(entry, io.BytesIO(data))
    return path
