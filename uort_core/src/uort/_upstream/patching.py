"""Putting a wrapper in the place of one of upstream's functions or methods."""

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
