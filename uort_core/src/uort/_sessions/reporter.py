"""Tells the user where a session runs, and why it fell back from a provider."""

import contextlib
import dataclasses
import functools
import os
import sys
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING

from uort._errors import FallbackWarning, for_reader
from uort._host import system

if TYPE_CHECKING:
    import logging

    from uort._model.source import Model
    from uort._sessions.explanation import Attempt, Explanation

_INFO, WARNING = 20, 30
"""The levels in `logging`, which is not imported unless a message could reach someone."""


class Reporter:
    """Reports on one session: everything to the logger, and what is unexpected as a warning too.

    `announces` adds a line on standard error for each provider, which only `create_session` wants.
    """

    def __init__(self, logger: "logging.Logger | None", *, quiet: bool, announces: bool) -> None:
        self._given_logger, self.quiet, self._announces = logger, quiet, announces
        self._model = ""
        self.notes: list[str] = []

    def begin(self, model: "Model") -> None:
        """Start afresh for a session that is being created, at first or by `set_providers`."""
        self._model, self.notes = model.name, []

    def note(self, message: str, level: int = _INFO) -> None:
        """Log something that holds for the whole session, and keep it for `explain`."""
        self.notes.append(message)
        self.log(message, level)

    def set_aside(self, message: str) -> None:
        """Report that there is a tuning record, and why it is not used."""
        self.note(message)
        if self._announces:
            self._print(message)

    def log(self, message: str, level: int = _INFO, **data: object) -> None:
        """Log a message. The record has the model's name as `model`, and `data` as attributes."""
        if self._is_heard(level):
            extra = {"model": self._model, **data}
            self._logger.log(level, "%s: %s", self._short, system.printable(message), extra=extra)

    def left(self, attempt: "Attempt", *, unexpected: bool) -> None:
        """Report that the session passed over a provider, or fell back from it."""
        self.log(str(attempt), attempt=dataclasses.asdict(attempt))
        if unexpected:
            self._warn(str(attempt))
        elif attempt.outcome != "unavailable" and self._announces:
            self._print(str(attempt))

    def activated(self, explanation: "Explanation", notes: Iterable[str]) -> None:
        """Report that the session has a provider, for the first time or again."""
        if self._is_heard(_INFO):
            data = {"model": self._model, "explanation": explanation.to_dict()}
            self._logger.info("%s runs on %s", self._short, explanation.place, extra=data)
        for note in notes:
            self.log(note)
        absent = [a.provider for a in explanation.attempts if a.outcome == "unavailable"]
        aside = f"; `uort doctor` says why it cannot use {', '.join(absent)}" if absent else ""
        if self._announces:
            self._print(f"{self._short} runs on {explanation.place}{for_reader(aside, '')}")

    def waiting(self, provider: str, avoidable: bool) -> None:
        """Tell the user that a provider is still compiling, after some seconds."""
        hint = "; with UORT_BACKGROUND=1 another provider would answer meanwhile" * avoidable
        message = f"{provider} is still compiling it{hint}"
        self.log(message)
        self._print(f"{self._short}: {message}")

    def warn(self, message: str) -> None:
        """Log a message, and give it as a warning too."""
        self.log(message)
        self._warn(message)

    def _is_heard(self, level: int) -> bool:
        """A program that has not imported `logging` has no handler, and sees only warnings."""
        return (level >= WARNING or "logging" in sys.modules) and self._logger.isEnabledFor(level)

    @functools.cached_property
    def _logger(self) -> "logging.Logger":
        import logging

        return self._given_logger or logging.getLogger("uort")

    @property
    def _short(self) -> str:
        return system.printable(os.path.basename(self._model))

    def _warn(self, message: str) -> None:
        if not self.quiet:
            warn_program(message)

    def _print(self, message: str) -> None:
        if self.quiet or (stream := sys.stderr) is None:
            return
        line = f"uort: {system.printable(message)}\n"
        with contextlib.suppress(OSError, ValueError):
            if not stream.isatty() and id(stream) == id(sys.__stderr__):
                # What a closed pipe left in the buffer would change the program's exit status.
                os.write(stream.fileno(), line.encode(stream.encoding, "backslashreplace"))
            else:
                stream.write(line)


def warn_program(message: str) -> None:
    """Give a FallbackWarning, from the first line of the stack that is the user's."""
    level, frame = 1, sys._getframe()
    while frame.f_back and _is_library(frame.f_globals.get("__name__", "")):
        level, frame = level + 1, frame.f_back
    warnings.warn(system.printable(message), FallbackWarning, stacklevel=level)


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in ("uort", "onnxruntime")
