"""Writing wheels and sdists. The same inputs give the same bytes."""

import base64
import csv
import gzip
import hashlib
import io
import stat
import struct
import tarfile
from collections.abc import Mapping
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

_EPOCH = 315532800  # 1980, the first year that a zip file can record.
_LOCAL_HEADER = struct.Struct("<26xHH")
_CHUNK = 1 << 20


def write_sdist(path: Path, files: Mapping[str, bytes]) -> None:
    """Write a `.tar.gz` of these files."""
    with gzip.GzipFile(path, "wb", mtime=_EPOCH) as raw, tarfile.open(fileobj=raw, mode="w") as tar:
        for name, data in sorted(files.items()):
            entry = tarfile.TarInfo(name)
            entry.size, entry.mtime = len(data), _EPOCH
            tar.addfile(entry, io.BytesIO(data))


def write_wheel(
    path: Path, record: str, files: Mapping[str, bytes], donor: Path, copies: Mapping[str, str]
) -> None:
    """Write a wheel of `files` and of the donor's members that `copies` gives new names to."""
    rows = []
    with ZipFile(donor) as source, ZipFile(path, "w") as wheel:
        for name, member in copies.items():
            with source.open(member) as stream:
                digest = hashlib.file_digest(stream, "sha256").digest()  # type: ignore[call-overload]
            rows.append(_row(name, digest, source.getinfo(member).file_size))
            _transplant(donor, source.getinfo(member), wheel, name)
        for name, data in files.items():
            rows.append(_row(name, hashlib.sha256(data).digest(), len(data)))
            wheel.writestr(_entry(name), data)
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows([*rows, (record, "", "")])
        wheel.writestr(_entry(record), text.getvalue())


def _row(name: str, digest: bytes, size: int) -> tuple[str, str, str]:
    return name, "sha256=" + base64.urlsafe_b64encode(digest).rstrip(b"=").decode(), str(size)


def _entry(name: str) -> ZipInfo:
    entry = ZipInfo(name)
    entry.compress_type = ZIP_DEFLATED
    entry.create_system = 3  # Unix, wherever it is built.
    entry.external_attr = (stat.S_IFREG | 0o644) << 16
    return entry


def _transplant(donor: Path, member: ZipInfo, wheel: ZipFile, name: str) -> None:
    """Copy a member as it lies, compressed. Deflating it anew would be most of a build's time."""
    assert wheel.fp is not None
    entry = _entry(name)
    entry.compress_type, entry.CRC = member.compress_type, member.CRC
    entry.compress_size, entry.file_size = member.compress_size, member.file_size
    entry.header_offset = wheel.fp.tell()
    wheel.fp.write(entry.FileHeader())
    with donor.open("rb") as source:
        source.seek(member.header_offset)
        source.seek(sum(_LOCAL_HEADER.unpack(source.read(_LOCAL_HEADER.size))), io.SEEK_CUR)
        for left in range(member.compress_size, 0, -_CHUNK):
            wheel.fp.write(source.read(min(left, _CHUNK)))
    wheel.filelist.append(entry)
    wheel.start_dir = wheel.fp.tell()
