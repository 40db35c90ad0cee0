"""Reads and writes the manifest of a wheelhouse, a bundle or a folder of packs.

It records the platform and Python that the folder is for, and each file's digest.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from uort._errors import UortError
from uort._install.components import Digest, stays_inside
from uort._packs.distributions import MANIFEST
from uort._version import __version__

NAME = MANIFEST
FORMAT = 1
LIMIT = 16_000_000
"""The largest manifest read, in bytes: room for some 80,000 files."""

Kind = Literal["wheelhouse", "bundle", "packs"]

_SHA256 = re.compile(r"[0-9a-fA-F]{64}")


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """The contents of `uort-manifest.json`."""

    kind: Kind
    platform: str
    python: str
    requested: tuple[str, ...]
    """The requirements that a wheelhouse satisfies, or the packs in a bundle or a folder."""
    files: Mapping[str, Digest]
    """By path within the folder, with forward slashes."""
    written_by: str = f"uort {__version__}"

    @property
    def size(self) -> int:
        """The total size of the files, in bytes."""
        return sum(digest.size for digest in self.files.values())

    def write(self, folder: Path) -> None:
        """Save the manifest. The same contents give the same bytes on every system."""
        record = {
            "format": FORMAT,
            "written_by": self.written_by,
            "kind": self.kind,
            "platform": self.platform,
            "python": self.python,
            "requested": self.requested,
            "files": {name: self.files[name]._asdict() for name in sorted(self.files)},
        }
        (folder / NAME).write_bytes(json.dumps(record, indent=1).encode() + b"\n")

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        """Load the folder's manifest, in UTF-8 or UTF-16, with any line ending."""
        path = folder / NAME
        if not path.is_file():
            raise UortError(f"{folder} has no {NAME}, so it is not a wheelhouse or a bundle")
        try:
            with path.open("rb") as file:
                content = file.read(LIMIT + 1)
            if len(content) > LIMIT:
                raise ValueError(f"it is over the limit of {LIMIT // 10**6} MB")
            return _parse(json.loads(content), path)
        except (ValueError, RecursionError) as error:
            fix = "copy it again from where the folder was made"
            raise UortError(f"{path} is not a valid manifest: {error}", fix) from error


def _parse(record: object, path: Path) -> Manifest:
    version = _field(record, "format", int)
    if version != FORMAT:
        reason = f"{path} has format {version}, and uort {__version__} reads format {FORMAT}"
        raise UortError(reason, "use the release of UORT that wrote it, or a later one")
    kind = _field(record, "kind", str)
    if kind not in get_args(Kind):
        raise ValueError(f"its kind is {kind!r}")
    requested = _field(record, "requested", list)
    if not all(isinstance(item, str) for item in requested):
        raise ValueError("'requested' is not a list of names")
    return Manifest(
        kind=kind,
        platform=_field(record, "platform", str),
        python=_field(record, "python", str),
        requested=tuple(requested),
        written_by=str(record.get("written_by")) if isinstance(record, dict) else "",
        files={name: _digest(name, item) for name, item in _field(record, "files", dict).items()},
    )


def _digest(name: str, item: object) -> Digest:
    if not stays_inside(name):
        raise ValueError(f"{name!r} is not a path inside its folder")
    sha256 = _field(item, "sha256", str)
    if not _SHA256.fullmatch(sha256):
        raise ValueError(f"{name!r} has no SHA-256")
    return Digest(sha256.lower(), _field(item, "size", int))


def _field(record: object, key: str, kind: type) -> Any:
    if not isinstance(record, dict) or type(record.get(key)) is not kind:
        raise ValueError(f"{key!r} is missing or of the wrong type")
    return record[key]
