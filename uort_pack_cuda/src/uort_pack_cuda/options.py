"""Provider options as ONNX Runtime's NVIDIA providers read them."""

from typing import Any

import numpy

from uort.packs import UsageError

_TRUTHS = {"1": True, "true": True, "0": False, "false": False}


def text(value: Any) -> str:
    """Any option's value. A boolean becomes a digit, which passes for an integer too."""
    return str(int(value)) if isinstance(value, bool | numpy.bool_) else str(value)


def switch(name: str, value: Any) -> bool:
    """The meaning of an option that is on or off."""
    try:
        return _TRUTHS[text(value).strip().lower()]
    except KeyError:
        raise UsageError(f"{name} is {value!r}", "give True, False, 1 or 0") from None
