"""Doing something on another thread while a long call blocks this one."""

import contextlib
import threading
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def meanwhile(seconds: float, action: Callable[[], object], *, repeat: bool) -> Iterator[None]:
    """Call `action` if the block lasts that long, and with `repeat` again as often."""
    done = threading.Event()

    def wait() -> None:
        while not done.wait(seconds):
            action()
            if not repeat:
                return

    with contextlib.suppress(RuntimeError):  # There is no memory for a thread.
        threading.Thread(target=wait, name="uort-timer", daemon=True).start()
    try:
        yield
    finally:
        done.set()
