"""The backend's one exception."""


class BuildError(SystemExit):
    """A build cannot go on. It is an exit, so the user sees a sentence and no traceback."""
