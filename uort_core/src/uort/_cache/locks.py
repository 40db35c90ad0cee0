"""Locks between processes. The system releases them when their holder dies."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

from uort._cache.store import Store, last_used, remove
from uort._host import timers

_HEARTBEAT = 1
_LONGEST_SILENCE = 10


@contextlib.contextmanager
def if_free(store: Store, kind: str, key: str) -> Iterator[bool]:
    """Hold the lock for a key, and yield whether it could be had at once."""
    with _held(store, kind, key, wait=0) as ours:
        yield ours


@contextlib.contextmanager
def in_turn(store: Store, kind: str, key: str, *, wait: float) -> Iterator[bool]:
    """Hold the lock for a key, waiting up to `wait` seconds, and yield whether it was had.

    It does not wait long for a holder that is suspended, which a missing heartbeat shows.
    """
    heartbeat = _heartbeat(store, kind, key)

    def beat() -> None:
        with contextlib.suppress(OSError):
            heartbeat.touch(0o600)

    with _held(store, kind, key, wait) as ours:
        if not ours:
            yield False
            return
        try:
            with timers.meanwhile(_HEARTBEAT, beat, repeat=True):
                yield True
        finally:
            remove(heartbeat)


def _heartbeat(store: Store, kind: str, key: str) -> Path:
    return store.folder / kind / f"{key}.alive"


@contextlib.contextmanager
def _held(store: Store, kind: str, key: str, wait: float) -> Iterator[bool]:
    deadline, ours = time.monotonic() + wait, False
    with contextlib.suppress(OSError, NotImplementedError):
        path = store.directory(kind) / f"{key}.lock"
        import filelock

        lock = filelock.FileLock(path, mode=0o600, thread_local=False)
        while not ours:
            heard = last_used(_heartbeat(store, kind, key))
            with contextlib.suppress(filelock.Timeout):
                ours = bool(lock.acquire(timeout=min(wait, _LONGEST_SILENCE)))
            if time.monotonic() >= deadline or heard == last_used(_heartbeat(store, kind, key)):
                break
    try:
        yield ours
    finally:
        if ours:
            lock.release()
