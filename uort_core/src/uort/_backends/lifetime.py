"""Keeps `fork` and the interpreter's exit safe for native sessions.

A forked child hangs if it frees a session whose threads it did not inherit. A daemon thread that
returns from native code while the interpreter shuts down aborts the process.

Any thread may call it. It takes no lock.
"""

import atexit
import ctypes
import functools
import os
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from uort._packs.contract import CPU

T = TypeVar("T")

_LONGEST_WAIT_AT_EXIT = 60
_ANY_DEVICE = "*"


class Inherited(Protocol):
    """Something that must be put right in a forked child."""

    def after_fork(self) -> None:
        """Put things right in the child, just after a fork."""


_inherited: "weakref.WeakSet[Inherited]" = weakref.WeakSet()
_started_here: set[str] = set()
_started_by_ancestor: set[str] = set()
_calls: list[None] = []  # One item for each call in progress; cheaper than a locked counter.
_exiting_thread: int | None = None


def watch(item: Inherited) -> None:
    """Call the item's `after_fork` in every forked child, for as long as it lives."""
    _inherited.add(item)


def note_started(provider: str, *, on_cpu: bool) -> None:
    """Note that the provider has threads in this process, or a driver that others may share."""
    _started_here.add(provider if on_cpu else _ANY_DEVICE)


def lost_in_fork(provider: str) -> bool:
    """Say whether the provider was started before a fork, and so cannot be used here."""
    return provider != CPU and not _started_by_ancestor.isdisjoint((provider, _ANY_DEVICE))


def leak(native: object) -> None:
    """Keep an object from ever being freed."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(native))


def guarded(
    function: Callable[..., T], translate: Callable[[Exception], Exception] | None = None
) -> Callable[..., T]:
    """Wrap a native call, so that the exit waits for it and it cannot start during the exit.

    `translate` gives what to raise in place of its exceptions. That is done here, and not in a
    wrapper of its own, because every call of every session comes through.
    """

    def call(*args: Any) -> T:
        _calls.append(None)
        try:
            if _exiting_thread is not None and _exiting_thread != threading.get_ident():
                _calls.pop()
                threading.Event().wait()  # The process ends around this daemon thread.
            return function(*args)
        except Exception as error:
            if translate is None:
                raise
            raise translate(error) from error
        finally:
            _calls.pop()

    return call


def keep_past(callback: object, needed: object) -> None:
    """Keep `needed` until the runtime has let go of a callback, then free it on another thread.

    A session waits for its threads when it is freed. So it must not be freed by one of them, as the
    last thing that a callback refers to, nor while one of them still needs the GIL.
    """
    kept, released = _keeper(os.getpid())
    kept[weakref.ref(callback, released.put)] = needed  # `put` is C, so no thread runs in between.


@functools.lru_cache(maxsize=1)
def _keeper(_process: int) -> tuple[dict[object, object], Any]:
    import queue

    kept: dict[object, object] = {}
    released: queue.SimpleQueue[object] = queue.SimpleQueue()

    def free() -> None:
        while True:
            del kept[released.get()]

    threading.Thread(target=free, name="uort-release", daemon=True).start()
    return kept, released


class _LastAtExit:
    """`atexit` frees its handlers once all have run, so this waits after every one of them."""

    exiting = False

    def __call__(self) -> None:
        self.exiting = True

    def __del__(self) -> None:
        global _exiting_thread
        if self.exiting:
            _exiting_thread = threading.get_ident()
            deadline = time.monotonic() + _LONGEST_WAIT_AT_EXIT
            while _calls and time.monotonic() < deadline:
                time.sleep(0.002)


def _after_fork() -> None:
    _calls.clear()
    _started_by_ancestor.update(_started_here)
    for item in list(_inherited):
        item.after_fork()


atexit.register(_LastAtExit())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
