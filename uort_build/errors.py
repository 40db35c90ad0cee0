"""The backend's one exception."""


class BuildError(SystemExit):
    """A build that cannot go on. Being an exit, it reaches the user as a sentence, untraced."""
