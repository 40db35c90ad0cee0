"""Keeps compiled models in folders: filled by one process, checked on use, evicted by age.

A damaged compiled model can load and give wrong answers, so no file is used unless its digest is
the one recorded when the folder was sealed.
"""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from uort._cache import digests, locks
from uort._cache.store import Record, Store, is_key, last_used, names_in, remove, size_of
from uort._errors import UsageError

_KIND = "compiled"
_DEFAULT_LIMIT = 10 * 10**9
_LONGEST_WAIT = 1800


class CompiledModel(NamedTuple):
    """A folder that holds a compiled model. It is "sealed" once its files' digests are stored."""

    folder: Path
    facts: Record
    """Whatever its maker wanted to know again."""


def size_limit() -> int:
    """Return the bytes that compiled models may take: `UORT_CACHE_SIZE`, or 10 GB."""
    text = os.environ.get("UORT_CACHE_SIZE", "").strip()
    if not text:
        return _DEFAULT_LIMIT
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) *([kmgt]?)i?b?", text.lower())
    if match is None:
        raise UsageError(f"UORT_CACHE_SIZE is {text!r}, not a size", "write it like 500MB or 20GB")
    return int(float(match[1]) * 1000 ** " kmgt".index(match[2] or " "))


def exists(store: Store, key: str) -> bool:
    """Say whether there is a sealed entry for a key, whole or not."""
    return store.get(_KIND, key) is not None


def speeds_up_start(store: Store, key: str) -> bool:
    """Say whether there is a compiled model that loads faster than the original."""
    record = store.get(_KIND, key)
    return bool(record and record["facts"]["pays"])


def find(store: Store, key: str, *, verify: bool = True) -> CompiledModel | None:
    """Return the sealed entry for a key, if every one of its files is whole.

    Without `verify` the files are not read, and the caller must check what it uses.
    """
    record = store.get(_KIND, key)
    if record is None:
        return None
    folder = store.folder / _KIND / record["folder"]
    try:
        if verify and _contents(folder) != record["files"]:
            return None
        if store.prepared and not store.trusts(folder, *folder.rglob("*")):
            return None
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(store.folder / _KIND / f"{key}.json")
    return CompiledModel(folder, record["facts"])


@contextlib.contextmanager
def turn_to_fill(store: Store, key: str, *, waits: bool = True) -> Iterator[Path | None]:
    """Wait for any other process that is compiling, then yield a new, empty folder.

    Yields None if the cache cannot be written, or that process is suspended or not waited for. The
    folder is removed unless it was sealed.
    """
    # A provider may remember a path's content, so no path is ever filled twice.
    folder = store.folder / _KIND / f"{key}.{os.urandom(4).hex()}"
    with locks.in_turn(store, _KIND, key, wait=_LONGEST_WAIT if waits else 0) as ours:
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


def seal(store: Store, key: str, entry: CompiledModel) -> None:
    """Record what the folder now holds, and make room for it."""
    with contextlib.suppress(OSError):
        store.directory(_KIND)
        files = _contents(entry.folder)
        store.put(_KIND, key, {"folder": entry.folder.name, "files": files, "facts": entry.facts})
        _evict(store)
        remove_unsealed(store)


def discard(store: Store, key: str) -> None:
    """Forget an entry and delete its files."""
    record = store.get(_KIND, key)
    store.delete(_KIND, key)
    if record is not None and not store.prepared:
        remove(store.folder / _KIND / record["folder"])


def remove_unsealed(store: Store) -> None:
    """Delete what processes left that died while compiling."""
    root = store.folder / _KIND
    sealed = {record["folder"] for _, record in store.records(_KIND)}
    for name in names_in(root):
        if is_key(name) and name not in sealed and (root / name).is_dir():
            key = name.partition(".")[0]
            with locks.if_free(store, _KIND, key) as abandoned:
                if abandoned and (store.get(_KIND, key) or {}).get("folder") != name:
                    remove(root / name)
                    remove(root / f"{key}.alive")


def _contents(folder: Path) -> dict[str, str]:
    folder.stat()
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    names = {path.relative_to(folder).as_posix(): path for path in files}
    return {n: digests.of_file(path) for n, path in names.items() if not n.startswith("scratch/")}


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
