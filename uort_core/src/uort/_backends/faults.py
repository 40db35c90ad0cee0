"""Works out what an exception from the runtime means.

It is translated once, where it is raised: `local.py` wraps it in a `ProviderFault`, which holds the
pack's reading of it and travels unchanged out of a worker. Any other exception is UORT's own or the
caller's, and says nothing about the provider.
"""

import builtins
import functools
import re
from typing import Any

from uort._errors import ModelError, ProviderError, UortError
from uort._host import resources
from uort._packs.contract import Failure
from uort._upstream import binding
from uort._worker.errors import WorkerDied

_LONGEST_REASON = 400
_SPARE_MEMORY = 256 * 2**20
_NO_MEMORY = r"bad.alloc|(?:failed to|cannot) allocate|out of memory|too many open files"
_NO_GRAPH_CAPTURE = "This session cannot use the graph capture feature"
_STATUS = re.compile(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ")

# A source position and a C++ signature, which the runtime puts before many of its messages.
_NOISE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : "
    r"|Non-zero status code returned while running \w+ExecutionProvider.*? Status Message: "
    r"|(?:Check '.*?' failed at |Exception from )?\S+\.(?:cc|cpp|hpp|h):\d+:?\s"
    r"(?:onnxruntime::[\w:~]+ (?![\w:]*(?:::|\())"  # On Windows, the function's name alone.
    r"|[^()\n]*?onnxruntime::[^()\n]*\([^\n]*?\)(?: const)? (?:\[with [^]]*\] )?)?"
)


class ProviderFault(Exception):
    """The runtime raised an exception while it created or ran a provider's session.

    The arguments are all text, so that a worker can send them.
    """

    def __init__(self, reason: str, kind: Any, fix: str, error_class: str, error_text: str) -> None:
        super().__init__(reason, kind, fix, error_class, error_text)
        self.failure = Failure(reason, kind, fix)
        self._error_class, self._error_text = error_class, error_text

    @classmethod
    def of(cls, error: Exception, explained: Failure | None) -> "ProviderFault":
        """Wrap an exception. `explained` is what the provider's pack makes of it, if anything."""
        kind: Any = "out of memory" if out_of_memory(error) else "error"
        failure = explained or Failure(summary(error), kind)
        return cls(failure.reason, failure.kind, failure.fix, type(error).__name__, str(error))

    @property
    def error(self) -> Exception:
        """The runtime's own exception, or one like it if that was raised in a worker."""
        if isinstance(self.__cause__, Exception):
            return self.__cause__
        kind = binding.error_class(self._error_class) or getattr(builtins, self._error_class, None)
        takes_text = isinstance(kind, type) and not issubclass(kind, UnicodeError)
        rebuilt: Exception = (kind if takes_text else RuntimeError)(self._error_text)  # type: ignore[operator]
        return rebuilt

    def __str__(self) -> str:
        return self.failure.reason


class DeviceLost(ProviderError):
    """A provider's device has failed for the life of the process. A new process may have it."""


class ShapeNotServed(ProviderError):
    """A provider that was tuned for some input shapes cannot build a session for the others."""


FAULTS = (ProviderFault, ProviderError, WorkerDied)
"""The exceptions by which a backend says that its provider could not do something."""


def original(error: Exception) -> Exception:
    """Return the exception that a program would have seen without UORT in between."""
    return error.error if isinstance(error, ProviderFault) else error


def describe(error: Exception, doing: str) -> Failure:
    """Put any exception from a backend into words. `doing` completes "it failed ..."."""
    if isinstance(error, ProviderFault):
        failure = error.failure
        return Failure(f"it failed {doing}: {failure.reason}", failure.kind, failure.fix)
    return Failure(summary(error), fix=error.fix if isinstance(error, UortError) else "")


def summary(error: BaseException) -> str:
    """Return an exception's message on one line, less what only the runtime's authors need."""
    if isinstance(error, UortError):
        return error.reason
    text = " ".join(_NOISE.sub("", str(error)).split()) or type(error).__name__
    half = _LONGEST_REASON // 2
    return text if len(text) <= _LONGEST_REASON else f"{text[:half]} ... {text[-half:]}"


def refused_graph_capture(error: Exception) -> UortError | None:
    """Return the error to raise if the runtime would not capture a graph as the program asked.

    Programs catch that and try again without the option, so no other provider may take over.
    """
    if _NO_GRAPH_CAPTURE not in str(error):
        return None
    return blend(ModelError(summary(error), "create the session without graph capture"), error)


def status_text(error: BaseException) -> str:
    """Return the runtime's message without its status code, as callbacks and bindings get it."""
    return _STATUS.sub("", str(error))


def out_of_memory(error: Exception) -> bool:
    """Say whether the runtime ran out of memory or files. It has no exception class for that."""
    if isinstance(error, ProviderFault):
        return error.failure.kind == "out of memory"
    return isinstance(error, MemoryError) or bool(re.search(_NO_MEMORY, str(error), re.IGNORECASE))


def memory_is_short(model_size: int) -> bool:
    """Say whether so little memory is free that it could explain any failure to load a model."""
    free = resources.free_memory()
    return free is not None and free < 4 * model_size + _SPARE_MEMORY


def blend(ours: UortError, upstream: BaseException) -> UortError:
    """Return our error as an instance of the runtime's class too, so an `except` still matches."""
    kind = type(upstream)
    if isinstance(upstream, UortError):  # It may have been blended already.
        kind = getattr(kind, "upstream", kind)
    if isinstance(ours, kind) or issubclass(kind, UortError):
        return ours
    try:
        blended = _blended(type(ours), kind, ours.reason, ours.fix)
    except TypeError:  # The two classes cannot be combined.
        blended = ours
    blended.__cause__ = upstream
    return blended


def _blended(ours: Any, theirs: type, reason: str, fix: str) -> UortError:
    return _both(ours, theirs)(reason, fix)


@functools.cache
def _both(ours: type[UortError], theirs: type) -> type[UortError]:
    def reduce(error: UortError) -> tuple[Any, ...]:
        return _blended, (ours, theirs, error.reason, error.fix)

    members = {"__module__": ours.__module__, "__reduce__": reduce, "upstream": theirs}
    return type(ours.__name__, (ours, theirs), members)
