"""The errors that a call to a worker can raise."""

from collections.abc import Sequence
from typing import Any

from uort._errors import UortError, UsageError


class RemoteError(UortError, RuntimeError):
    """The method raised an exception, and the worker is still alive.

    `kind` is that exception's class, as `module:QualName`.
    """

    def __init__(self, message: str, kind: str, args_: Sequence[str]) -> None:
        super().__init__(message or kind)
        self.message = message
        self.kind = kind
        self.args_ = tuple(args_)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.message, self.kind, self.args_)


class WorkerDied(UortError, RuntimeError):
    """The worker is gone, and every later call to it fails the same way."""


class WorkerTimeout(WorkerDied):
    """The call passed its time limit, so the worker was killed."""


class WorkerCancelled(WorkerDied):
    """The caller no longer wanted the answer, so the worker was killed."""


class NotSerializable(UsageError, TypeError):
    """A value cannot be sent between processes. Nothing was sent."""


class CorruptMessage(UortError):
    """What the other process wrote is not a message. Its memory may be damaged."""
