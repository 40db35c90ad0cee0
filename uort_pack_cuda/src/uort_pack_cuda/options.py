"""Converts provider options to the text that ONNX Runtime's NVIDIA providers read."""

from typing import Any

import numpy

from uort.packs import UsageError

_TRUTHS = {"1": True, "true": True, "0": False, "false": False}


def text(value: Any) -> str:
    """Convert an option's value to text. A boolean becomes a digit, which is an integer too."""
    return str(int(value)) if isinstance(value, bool | numpy.bool_) else str(value)


def switch(name: str, value: Any) -> bool:
    """Read an option that is on or off. Raises UsageError for any other value."""
    try:
        return _TRUTHS[text(value).strip().lower()]
    except KeyError:
        raise UsageError(f"{name} is {value!r}", "give True, False, 1 or 0") from None
