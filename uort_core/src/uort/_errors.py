"""The errors and the warning that UORT raises. `uort` exports all of them."""

import sys


def for_reader(fix: str, instead: str = "if it matters, tell the application's maker") -> str:
    """Return the fix, or `instead` if it needs the `uort` command, which a frozen app lacks."""
    return instead if getattr(sys, "frozen", False) and "`uort " in fix else fix


class UortError(Exception):
    """The base class of UORT's errors.

    `reason` says what went wrong, and `fix` what to do about it, or is empty. `str()` gives both.
    """

    def __init__(self, reason: str, fix: str = "") -> None:
        fix = for_reader(str(fix))
        super().__init__(reason, fix)
        self.reason = reason
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.reason.rstrip('.')}. Fix: {self.fix}" if self.fix else self.reason


class UsageError(UortError, ValueError):
    """The caller made a mistake, such as misspelling a provider. No other provider would help."""


class ModelError(UsageError):
    """The model cannot be read, or the runtime rejects it."""


class InputError(UsageError):
    """An input's name, type or shape does not fit the model."""


class ProviderError(UortError, RuntimeError):
    """A provider cannot be used here, or cannot run this model. Another provider may be able to."""


class FallbackWarning(UserWarning):
    """Warns that a provider, a pack or a runtime could not be used, so the next best was."""
