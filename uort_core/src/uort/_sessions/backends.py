"""What every kind of session offers its supervisor, in this process or in a worker."""

from collections.abc import Callable
from typing import Any, Protocol

from uort._sessions.description import Description


class Backend(Protocol):
    """One provider's session for one model."""

    description: Description

    @property
    def pid(self) -> int | None:
        """The worker's process id, if it runs in one."""

    @property
    def run(self) -> Callable[[Any, Any, Any], Any]:
        """Takes output names, a feed and run options."""

    def general(self) -> "Backend":
        """The session in this process that takes inputs of any shape."""

    def method(self, name: str) -> Callable[..., Any]:
        """Another method of the runtime's session."""

    def attributes(self) -> dict[str, Any]:
        """What the caller's session object must hold to look like this one."""

    def settle(self) -> None:
        """The first run has succeeded."""
