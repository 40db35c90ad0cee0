"""Locks between processes. The system releases them when their holder dies."""

import contextlib
from collections.abc import Iterator

from uort._cache.store import Store


@contextlib.contextmanager
def held(store: Store, kind: str, key: str, *, wait: float) -> Iterator[bool]:
    """Hold the lock for a key, and yield whether it could be had within `wait` seconds."""
    import filelock

    try:
        lock = filelock.FileLock(store.directory(kind) / f"{key}.lock", mode=0o600)
        lock.acquire(timeout=wait)
    except (OSError, NotImplementedError):
        yield False
        return
    try:
        yield True
    finally:
        lock.release()
