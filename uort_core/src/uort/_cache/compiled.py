"""Folders of compiled models: filled by one process, checked before each use, evicted by age.

A damaged compiled model can load and give wrong answers, so no file is used unless its digest is
the one recorded when the folder was sealed.
"""

import contextlib
import os
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from uort._cache import digests, locks
from uort._cache.store import Record, Store, is_key, last_used, names_in, remove, size_of
from uort._errors import UsageError

_KIND = "compiled"
_DEFAULT_LIMIT = 10 * 10**9
_LONGEST_COMPILE = 3600


@dataclass(frozen=True)
class Entry:
    """One compiled model."""

    folder: Path
    facts: Record
    """Whatever its maker wanted to know again."""


def size_limit() -> int:
    """The most that compiled models may take: `UORT_CACHE_SIZE`, such as `500MB`, or 10 GB."""
    text = os.environ.get("UORT_CACHE_SIZE", "").strip()
    if not text:
        return _DEFAULT_LIMIT
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) *([kmgt]?)i?b?", text.lower())
    if match is None:
        raise UsageError(f"UORT_CACHE_SIZE is {text!r}, not a size", "write it like 500MB or 20GB")
    return int(float(match[1]) * 1000 ** " kmgt".index(match[2] or " "))


def find(store: Store, key: str) -> Entry | None:
    """The sealed entry for a key, if every one of its files is whole."""
    record = store.get(_KIND, key)
    if record is None:
        return None
    folder = store.folder / _KIND / record["folder"]
    try:
        if _contents(folder) != record["files"]:
            return None
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(store.folder / _KIND / f"{key}.json")
    return Entry(folder, record["facts"])


@contextlib.contextmanager
def turn_to_fill(store: Store, key: str, *, wait: float) -> Iterator[Path | None]:
    """Wait for any other process that is compiling, then yield a new, empty folder.

    Yields None if the cache cannot be written. The folder is removed unless it was sealed.
    """
    # A provider may remember a path's content, so no path is ever filled twice.
    folder = store.folder / _KIND / f"{key}.{os.urandom(4).hex()}"
    with locks.held(store, _KIND, key, wait=wait) as ours:
        try:
            if ours:
                folder.mkdir(mode=0o700)
        except OSError:
            ours = False
        try:
            yield folder if ours else None
        finally:
            if (store.get(_KIND, key) or {}).get("folder") != folder.name:
                remove(folder)


def seal(store: Store, key: str, entry: Entry) -> None:
    """Record what the folder now holds, and make room for it."""
    with contextlib.suppress(OSError):
        files = _contents(entry.folder)
        store.put(_KIND, key, {"folder": entry.folder.name, "files": files, "facts": entry.facts})
        _evict(store)


def discard(store: Store, key: str) -> None:
    """Forget an entry and delete its files."""
    record = store.get(_KIND, key)
    store.delete(_KIND, key)
    if record is not None:
        remove(store.folder / _KIND / record["folder"])


def _contents(folder: Path) -> dict[str, str]:
    folder.stat()
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): digests.of_file(path) for path in files}


def _evict(store: Store) -> None:
    root = store.folder / _KIND
    sealed = {record["folder"]: key for key, record in store.records(_KIND)}
    room = size_limit()
    for name in sorted(sealed, key=lambda name: -last_used(root / f"{sealed[name]}.json")):
        size = size_of(root / name)
        if size > room:
            discard(store, sealed[name])
        else:
            room -= size
    for name in names_in(root):  # What a process left when it died while compiling.
        abandoned = time.time() - last_used(root / name) > _LONGEST_COMPILE
        if is_key(name) and name not in sealed and abandoned and (root / name).is_dir():
            remove(root / name)
