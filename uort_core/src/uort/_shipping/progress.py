"""How long jobs report on themselves."""


class Progress:
    """Hears what a job is doing, and ignores it. The command line has a subclass that shows it."""

    def step(self, text: str) -> None:
        """Something has begun that has no size."""

    def expect(self, size: int) -> None:
        """This many bytes are about to be written."""

    def reach(self, size: int) -> None:
        """This many of them have been."""

    def finish(self, name: str, size: int, how: str) -> None:
        """One wheel or component is in place."""
