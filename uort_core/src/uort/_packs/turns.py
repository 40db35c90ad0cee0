"""The locks of the providers that allow one call at a time."""

import threading
from contextlib import AbstractContextManager

_locks: dict[str, threading.RLock] = {}


def turn(provider_name: str) -> AbstractContextManager[bool]:
    """The lock that the core holds during each call into a `serial` provider. It is re-entrant.

    A pack holds it too while it uses the device outside a session, as in copying a tensor.
    """
    return _locks.setdefault(provider_name, threading.RLock())
