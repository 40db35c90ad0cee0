"""The interface through which long jobs report their progress."""


class Progress:
    """Receives a job's progress and ignores it. The command line has a subclass that shows it."""

    def step(self, text: str) -> None:
        """Note that a step has begun whose size is unknown."""

    def expect(self, size: int) -> None:
        """Note that this many bytes are about to be written."""

    def reach(self, size: int) -> None:
        """Note that this many of those bytes have been written."""

    def finish(self, name: str, size: int, how: str) -> None:
        """Note that a wheel or a component is in place. `how` is a word such as `copied`."""
