"""What a running model offers, in this process or in a worker."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

from uort._backends.description import Description
from uort._backends.stopwatch import Burst

Feed = Mapping[str, Any]


class Call(NamedTuple):
    """The arguments of one `run`."""

    output_names: Any
    feed: Feed
    run_options: Any = None


class Backend(Protocol):
    """One provider's session for one model."""

    description: Description

    @property
    def pid(self) -> int | None:
        """The worker's process id, if it runs in one."""

    @property
    def run(self) -> Callable[[Any, Any, Any], Any]:
        """Takes output names, a feed and run options."""

    def time(self, call: Call, seconds: float) -> Burst:
        """Repeat a call for about that long, where the session is, and so without any channel."""

    def general(self) -> "Backend":
        """The session in this process that takes inputs of any shape."""

    def method(self, name: str) -> Callable[..., Any]:
        """Another method of the runtime's session."""

    def attributes(self) -> dict[str, Any]:
        """What the caller's session object must hold to look like this one."""

    def settle(self) -> None:
        """The first run has succeeded."""
