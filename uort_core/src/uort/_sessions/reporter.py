"""Telling the user where a session runs, and why it left a provider."""

import logging
import os
import sys
import warnings

from uort._errors import FallbackWarning
from uort._host import system
from uort._model.source import Model
from uort._sessions.explanation import Attempt, Explanation


class Reporter:
    """Everything goes to the logger. What the user would not expect is a warning as well."""

    def __init__(self, logger: logging.Logger, *, quiet: bool, announces: bool) -> None:
        self._logger, self.quiet, self._announces = logger, quiet, announces and not quiet

    def left(self, model: Model, attempt: Attempt, *, unexpected: bool) -> None:
        """The session passed over a provider, or stepped down from it."""
        self._logger.info("%s: %s", _short(model), attempt)
        if unexpected:
            self.warn(str(attempt))
        elif attempt.outcome != "unavailable":
            self._announce(str(attempt))

    def seated(self, model: Model, explanation: Explanation) -> None:
        """The session has a provider, for the first time or again."""
        self._logger.info("%s runs on %s", _short(model), explanation.place)
        absent = [a.provider for a in explanation.attempts if a.outcome == "unavailable"]
        aside = f"; `uort doctor` says why not on {', '.join(absent)}" if absent else ""
        self._announce(f"{_short(model)} runs on {explanation.place}{aside}")

    def warn(self, message: str) -> None:
        """Warn, from the first line of the stack that is the user's."""
        if self.quiet:
            return
        level, frame = 1, sys._getframe()
        while frame.f_back and _is_library(frame.f_globals.get("__name__", "")):
            level, frame = level + 1, frame.f_back
        warnings.warn(system.printable(message), FallbackWarning, stacklevel=level)

    def _announce(self, message: str) -> None:
        if self._announces and sys.stderr is not None:
            print(f"uort: {system.printable(message)}", file=sys.stderr)


def _short(model: Model) -> str:
    return system.printable(os.path.basename(model.name))


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in ("uort", "onnxruntime")
