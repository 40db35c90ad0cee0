"""The places that a call can be sent: on to the provider, to the CPU provider, or into a check."""

import contextlib
from time import perf_counter

from uort._backends.backend import Backend, Feed
from uort._sessions.active import ActiveProvider


class Route:
    """Passes a call to the active provider. One is made for every call, so it is kept small."""

    __slots__ = ("active", "backend", "began")

    def __init__(self, active: ActiveProvider, backend: Backend) -> None:
        self.active, self.backend, self.began = active, backend, perf_counter()


class Diversion(Route):
    """Sends a call to the CPU provider in place of the active one.

    `fault` is what the active provider has just raised on this call, if it is to be left for that.
    It is blamed only once the CPU provider has answered, which shows that the call was sound.
    """

    __slots__ = ("fault",)

    def __init__(
        self, active: ActiveProvider, reference: Backend, fault: Exception | None = None
    ) -> None:
        super().__init__(active, reference)
        self.fault = fault


class Check(Route):
    """Sends a call to the active provider, and watches it. One call at a time has such a route."""

    __slots__ = ("first_run", "inputs", "token")

    def __init__(self, active: ActiveProvider, token: object) -> None:
        super().__init__(active, active.backend)
        self.token = token
        """What the session's state holds while this call has the check."""
        self.inputs: Feed | None = None
        """Copies to compare on. Without them, only the provider's survival is watched."""
        self.first_run = contextlib.ExitStack()
        """Holds the mark by which a later process learns that this one died in the call."""
