"""Does something on another thread while this one is busy."""

import contextlib
import threading
from collections.abc import Callable, Iterator


def try_thread(work: Callable[[], object], name: str) -> threading.Thread | None:
    """Start a daemon thread. Return None if there is no memory for one, or Python is ending."""
    thread = threading.Thread(target=work, name=name, daemon=True)
    try:
        thread.start()
    except RuntimeError:
        return None
    return thread


@contextlib.contextmanager
def meanwhile(seconds: float, action: Callable[[], object], *, repeat: bool) -> Iterator[None]:
    """Call `action` on another thread if the block lasts `seconds`; with `repeat`, that often."""
    done = threading.Event()

    def wait() -> None:
        while not done.wait(seconds):
            action()
            if not repeat:
                return

    try_thread(wait, "uort-timer")
    try:
        yield
    finally:
        done.set()
