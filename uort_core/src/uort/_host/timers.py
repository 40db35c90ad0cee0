"""Does something on another thread while a long call blocks this one."""

import contextlib
import threading
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def meanwhile(seconds: float, action: Callable[[], object], *, repeat: bool) -> Iterator[None]:
    """Call `action` on another thread if the block lasts `seconds`; with `repeat`, that often."""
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
