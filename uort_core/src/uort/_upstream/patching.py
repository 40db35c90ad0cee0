"""Replaces ONNX Runtime's functions and methods with wrappers, and adds new ones."""

import functools
from collections.abc import Callable
from typing import Any


def replace(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Set an attribute of a module or a class to a wrapper, which takes on the original's looks.

    Its address is the new one, since `pickle` finds a function by its module and qualified name.
    """
    functools.update_wrapper(wrapper, getattr(owner, name))
    if isinstance(owner, type):
        wrapper.__module__, wrapper.__qualname__ = owner.__module__, f"{owner.__qualname__}.{name}"
    else:
        wrapper.__module__, wrapper.__qualname__ = owner.__name__, name
    setattr(owner, name, wrapper)


def add_queries(onnxruntime: Any, find: Callable[[str], Callable[[], Any] | None]) -> None:
    """Have the C++ module ask `find` for a `get_available_*` function that this build lacks."""

    def look_up(module: str, name: str) -> Callable[[], Any]:
        if name.startswith("get_available_") and (found := find(name)):
            return found
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

    for module in (onnxruntime.capi._pybind_state, onnxruntime.capi.onnxruntime_pybind11_state):
        module.__getattr__ = functools.partial(look_up, module.__name__)
