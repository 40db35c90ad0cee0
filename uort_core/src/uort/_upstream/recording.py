"""Records the calls made on options objects, which ONNX Runtime can neither copy nor list.

The wrappers run on the program's threads, with no lock: each appends to its own object's list.
"""

import weakref
from collections.abc import Callable
from typing import Any

from uort._upstream.patching import replace

Invocation = tuple[str, tuple[Any, ...], dict[str, Any]]

_calls: "weakref.WeakKeyDictionary[Any, list[Invocation]]" = weakref.WeakKeyDictionary()
_watched: set[type] = set()
_default_log_level = 2


def watch(onnxruntime: Any) -> None:
    """From now on, note what is done to options objects and to the process's log level."""
    if onnxruntime.SessionOptions not in _watched:
        name = "set_default_logger_severity"
        replace(onnxruntime, name, _following_level(getattr(onnxruntime, name)))
    for kind in {onnxruntime.SessionOptions, onnxruntime.RunOptions} - _watched:
        _watched.add(kind)
        for name, member in list(vars(kind).items()):
            if callable(member) and not name.startswith(("_", "get_", "has_")):
                replace(kind, name, _noting(name, getattr(kind, name)))
        replace(kind, "__init__", _starting(kind.__init__))


def calls(options: object) -> list[Invocation] | None:
    """List every call made on an options object, or return None if UORT did not see it made."""
    noted = _calls.get(options)
    return None if noted is None else list(noted)


def provider_choices(options: object) -> list[Invocation]:
    """Return the calls by which a program has put providers in a `SessionOptions`."""
    noted = _calls.get(options, []) if isinstance(options, tuple(_watched)) else []
    return [call for call in noted if chooses_provider(call)]


def chooses_provider(call: Invocation) -> bool:
    """Say whether a call adds a provider, or sets a policy that picks one."""
    return call[0].startswith(("add_provider", "set_provider_selection_policy"))


def default_log_level() -> int:
    """Return the level that the program has set for the runtime's log, which cannot be read."""
    return _default_log_level


def _following_level(set_level: Callable[[int], None]) -> Callable[[int], None]:
    def follow(level: int) -> None:
        global _default_log_level
        set_level(level)
        _default_log_level = int(level)

    return follow


def _starting(construct: Callable[..., None]) -> Callable[..., None]:
    def start(self: object, *args: Any, **kwargs: Any) -> None:
        construct(self, *args, **kwargs)
        _calls[self] = []

    return start


def _noting(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    def note(self: object, *args: Any, **kwargs: Any) -> Any:
        result = method(self, *args, **kwargs)
        _calls.get(self, []).append((name, args, kwargs))
        return result

    return note
