"""The cache folder: small JSON records, written atomically, whose loss costs only time.

Any thread or process may use it with no lock, since a record is replaced by one rename.
"""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from uort._cache import digests
from uort._host import ownership, paths

FORMAT = 1
KINDS = ("probes", "verdicts", "tuning", "compiled", "models", "running", "prepared")

_RECORD_LIMIT = 16 << 20
_RECORDS_PER_KIND = 4096
_MADE_BY_THE_USER = ("tuning", "prepared")
"""The kinds of record that only the user removes."""

Record = dict[str, Any]


def default_folder() -> Path:
    """Return `UORT_CACHE_DIR`, or else UORT's folder in the user's cache."""
    return folder_for(os.environ.get("UORT_CACHE_DIR", ""))


def folder_for(chosen: str) -> Path:
    """Return the cache folder that a user has chosen, or the usual one if that is empty."""
    try:
        return Path(chosen).expanduser() if chosen else paths.user_cache("uort")
    except RuntimeError:  # The user has no home, as in some containers, so nothing is kept.
        return Path(os.devnull)


class Store:
    """Stores records by kind and key. If the folder is unusable, they last as long as this object.

    A folder that `uort prepare` has filled is only read, except by a store that is `preparing` it.
    """

    def __init__(self, folder: str | os.PathLike[str] | None = None, *, preparing: bool = False):
        self.folder = (default_folder() if folder is None else Path(folder)).absolute()
        self.preparing = preparing
        self.prepared = not preparing and any(map(is_key, names_in(self.folder / "prepared")))
        self._unsaved: dict[tuple[str, str], Record] = {}

    def trusts(self, *places: Path) -> bool:
        """Say whether nobody else could have changed these paths, since compiled models are code.

        Whoever prepared a folder is trusted, as the user chose to run on their work.
        """
        user = ownership.access(self.folder).owner if self.prepared else ownership.this_user()
        checked = (*places, self.folder) if self.prepared else places
        return all(ownership.only_changed_by(path, user) for path in checked)

    def get(self, kind: str, key: str) -> Record | None:
        """Return the record, or None if it is missing, damaged, of another format or not ours."""
        if unsaved := self._unsaved.get((kind, key)):
            return unsaved
        try:
            path = self.folder / kind / f"{key}.json"
            if not self.trusts(path.parent, path):
                return None
            with path.open("rb") as file:
                record: Record = json.loads(file.read(_RECORD_LIMIT))
            whole = record.pop("checksum") == digests.of_value(record)
            return record if whole and record.pop("format") == FORMAT else None
        except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return None

    def put(self, kind: str, key: str, record: Record) -> bool:
        """Save a record, and say whether it reached the disk."""
        body = json.loads(json.dumps({"format": FORMAT, **record}, default=str))
        draft = self.folder / kind / f"{key}.{os.urandom(6).hex()}.tmp"
        try:
            folder = self.directory(kind)
            with open(draft, "x", opener=lambda name, how: os.open(name, how, 0o600)) as file:
                json.dump({**body, "checksum": digests.of_value(body)}, file, indent=1)
            draft.replace(folder / f"{key}.json")
        except OSError:
            remove(draft)
            self._unsaved[kind, key] = record
            return False
        self._unsaved.pop((kind, key), None)
        if kind not in _MADE_BY_THE_USER:
            _drop_oldest(folder)
        return True

    def delete(self, kind: str, key: str) -> None:
        """Forget a record."""
        self._unsaved.pop((kind, key), None)
        if not self.prepared:
            remove(self.folder / kind / f"{key}.json")

    def records(self, kind: str, prefix: str = "") -> Iterator[tuple[str, Record]]:
        """Yield the records of one kind whose keys start with `prefix`."""
        saved = {
            name.removesuffix(".json")
            for name in names_in(self.folder / kind)
            if name.endswith(".json")
        }
        for key in sorted(saved | {key for of, key in list(self._unsaved) if of == kind}):
            if key.startswith(prefix) and (record := self.get(kind, key)):
                yield key, record

    def directory(self, kind: str) -> Path:
        """Return the folder for one kind, creating it. Raises OSError if it is not this user's."""
        if self.prepared:
            raise PermissionError(f"{self.folder} is a prepared folder")
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder = self.folder / kind
        folder.mkdir(mode=0o700, exist_ok=True)
        if not self.trusts(folder):
            raise PermissionError(f"other users can write to {folder}")
        return folder

    def can_write(self, kind: str) -> bool:
        """Say whether records of one kind reach the disk, and so other processes."""
        with contextlib.suppress(OSError):
            return os.access(self.directory(kind), os.W_OK)
        return False

    def clear(self, kind: str) -> None:
        """Forget everything of one kind. Files that UORT did not name are left alone."""
        self._unsaved = {at: record for at, record in self._unsaved.items() if at[0] != kind}
        for name in names_in(self.folder / kind):
            if is_key(name):
                remove(self.folder / kind / name)


def is_key(name: str) -> bool:
    """Say whether a file's name starts with a digest, as all of the cache's do."""
    return len(name) >= 32 and set(name[:32]) <= set("0123456789abcdef")


def names_in(folder: Path) -> list[str]:
    """Return what a folder holds, or nothing if it cannot be listed."""
    try:
        return os.listdir(folder)
    except OSError:
        return []


def size_of(path: Path) -> int:
    """Count the bytes in a file, or under a folder."""
    try:
        if not path.is_dir():
            return path.stat().st_size
    except OSError:
        return 0
    return sum(size_of(path / name) for name in names_in(path))


def remove(path: Path) -> None:
    """Delete a file or a folder, as far as the system allows."""
    with contextlib.suppress(OSError):
        if path.is_dir():
            import shutil

            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink()


def last_used(path: Path) -> float:
    """Return when a file was last written or touched, or 0 if it is gone."""
    try:
        return path.stat().st_mtime
    except OSError:
        return 0


def _drop_oldest(folder: Path) -> None:
    names = names_in(folder)
    if len(names) > _RECORDS_PER_KIND:
        oldest = sorted((folder / name for name in names if is_key(name)), key=last_used)
        for path in oldest[: len(oldest) // 4]:
            remove(path)
