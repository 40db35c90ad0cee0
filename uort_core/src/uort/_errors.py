"""Every error and warning that UORT raises."""

import sys


def for_reader(fix: str, instead: str = "if it matters, tell the application's maker") -> str:
    """The fix, unless it is a `uort` command and the reader a frozen app's user, who has none."""
    return instead if getattr(sys, "frozen", False) and "`uort " in fix else fix


class UortError(Exception):
    """The root of UORT's errors: what went wrong and, where one exists, the way out."""

    def __init__(self, reason: str, fix: str = "") -> None:
        fix = for_reader(str(fix))
        super().__init__(reason, fix)
        self.reason = reason
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.reason.rstrip('.')}. Fix: {self.fix}" if self.fix else self.reason


class UsageError(UortError, ValueError):
    """The caller's own mistake, such as a misspelt provider. No other provider would help."""


class ModelError(UsageError):
    """The model cannot be read, or the runtime rejects it."""


class InputError(UsageError):
    """An input's name, type or shape does not fit the model."""


class ProviderError(UortError, RuntimeError):
    """A provider cannot be used, or cannot run this model. The next one may."""


class FallbackWarning(UserWarning):
    """A session left a provider, or UORT left a pack or a runtime, for the next best."""
