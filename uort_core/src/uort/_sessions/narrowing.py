"""Guarding against a provider that computes 64-bit types in 32 bits.

A first input with small numbers would pass the check, and a later one overflow in silence.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from uort._model.facts import Facts
from uort._packs.contract import Provider
from uort._sessions.description import Signature

Guard = Callable[[Mapping[str, Any]], str | None]

_INT32_MAX = 2**31 - 1


def refusal(provider: Provider, facts: Facts, signature: Signature | None = None) -> str | None:
    """Why the provider cannot be trusted with this model on any input."""
    arguments = signature.inputs + signature.outputs if signature else []
    if "float64" in provider.narrows and (
        facts.float64 or any("double" in argument.type for argument in arguments)
    ):
        return "it computes float64 in float32"
    if "int64" in provider.narrows and -1 in facts.integer_limits.values():
        return "it computes int64 in 32 bits, and the model's constants need more"
    return None


def guard(provider: Provider, facts: Facts, signature: Signature) -> Guard | None:
    """A function that names an input too large for the provider. None if there can be none."""
    limits = [
        (argument.name, facts.integer_limits.get(argument.name, _INT32_MAX))
        for argument in signature.inputs
        if argument.type in ("tensor(int64)", "tensor(uint64)")
    ]
    if "int64" not in provider.narrows or not limits:
        return None

    def too_large(feed: Mapping[str, Any]) -> str | None:
        for name, limit in limits:
            values: Any = feed.get(name)
            try:  # `argmax` takes a fifth of the time that `max` does on a small array.
                if values.item(values.argmax()) > limit or values.item(values.argmin()) < -limit:
                    return name
            except (AttributeError, TypeError, ValueError):
                if _beyond(values, limit):
                    return name
        return None

    return too_large


def _beyond(values: Any, limit: int) -> bool:
    """For lists, empty arrays and `OrtValue`s. What is no array is left to the runtime."""
    try:
        array = np.asarray(values.numpy() if hasattr(values, "numpy") else values)
        return bool(array.size and (array.max() > limit or array.min() < -limit))
    except (TypeError, ValueError, RuntimeError):
        return False
