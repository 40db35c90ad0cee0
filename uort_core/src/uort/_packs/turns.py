"""One lock for each provider that allows only one call at a time."""

import threading
from contextlib import AbstractContextManager

_locks: dict[str, threading.RLock] = {}


def turn(provider_name: str) -> AbstractContextManager[bool]:
    """Return the re-entrant lock that the core holds during each call into a `serial` provider.

    A pack holds it too while it uses the device outside a session, as in copying a tensor.
    """
    return _locks.setdefault(provider_name, threading.RLock())
