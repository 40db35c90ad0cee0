"""Writes wheels: the packs', the core's, placeholders, and installed packages packed up again.

The same files always give the same bytes. The build backend loads this file before the core is
installed, so it imports only the standard library.
"""

import base64
import csv
import hashlib
import io
import itertools
import stat
import struct
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

_LOCAL_HEADER = struct.Struct("<26xHH")
_CHUNK = 1 << 20


@dataclass(frozen=True)
class ZipMember:
    """A file in another wheel. It is copied still compressed, which saves most of the time."""

    archive: ZipFile
    name: str


Content = bytes | Iterator[bytes] | ZipMember


def write(folder: Path, stem: str, tags: str, files: Mapping[str, Content]) -> Path:
    """Write `folder/STEM-TAGS.whl`, with a WHEEL and a RECORD file of its own making.

    `stem` is such as `uort_core-1.0`, and `tags` such as `py3-none-any`.
    """
    record = f"{stem}.dist-info/RECORD"
    members = {**files, f"{stem}.dist-info/WHEEL": _wheel_file(tags)}
    members.pop(record, None)
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{stem}-{tags}.whl"
    with ZipFile(path, "w") as wheel:
        names = sorted(members, key=lambda name: (".dist-info/" in name, name))
        rows = [record_row(name, *_add(wheel, name, members[name])) for name in names]
        _add(wheel, record, record_file([*rows, (record, "", "")]))
    return path


def record_row(name: str, sha256: str, size: int) -> tuple[str, str, str]:
    """Return a file's row in a RECORD, given its digest in hexadecimal."""
    encoded = base64.urlsafe_b64encode(bytes.fromhex(sha256)).rstrip(b"=").decode()
    return name, f"sha256={encoded}", str(size)


def record_file(rows: Iterable[Iterable[str]]) -> bytes:
    """Return the contents of a RECORD with these rows."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def _wheel_file(tags: str) -> bytes:
    pure = "true" if tags.endswith("-any") else "false"
    lines = ["Wheel-Version: 1.0", "Generator: uort", f"Root-Is-Purelib: {pure}"]
    for tag in itertools.product(*(part.split(".") for part in tags.split("-"))):
        lines.append(f"Tag: {'-'.join(tag)}")
    return "".join(f"{line}\n" for line in lines).encode()


def _add(wheel: ZipFile, name: str, content: Content) -> tuple[str, int]:
    """Add a file with no timestamp, and return its SHA-256 and its size."""
    entry = ZipInfo(name)
    entry.compress_type = ZIP_DEFLATED
    entry.create_system = 3  # Unix, wherever it is built.
    entry.external_attr = (stat.S_IFREG | 0o644) << 16
    sha256 = hashlib.sha256()
    if isinstance(content, ZipMember):
        with content.archive.open(content.name) as source:
            while chunk := source.read(_CHUNK):
                sha256.update(chunk)
        _copy_compressed(content, wheel, entry)
    else:
        with wheel.open(entry, "w") as packed:
            for chunk in [content] if isinstance(content, bytes) else content:
                sha256.update(chunk)
                packed.write(chunk)
    return sha256.hexdigest(), entry.file_size


def _copy_compressed(member: ZipMember, wheel: ZipFile, entry: ZipInfo) -> None:
    original, source = member.archive.getinfo(member.name), member.archive.fp
    assert source is not None
    assert wheel.fp is not None
    entry.compress_type, entry.CRC = original.compress_type, original.CRC
    entry.compress_size, entry.file_size = original.compress_size, original.file_size
    entry.header_offset = wheel.fp.tell()
    wheel.fp.write(entry.FileHeader())
    source.seek(original.header_offset)
    source.seek(sum(_LOCAL_HEADER.unpack(source.read(_LOCAL_HEADER.size))), io.SEEK_CUR)
    for left in range(original.compress_size, 0, -_CHUNK):
        wheel.fp.write(source.read(min(left, _CHUNK)))
    wheel.filelist.append(entry)
    wheel.start_dir = wheel.fp.tell()
