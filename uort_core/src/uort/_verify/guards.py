"""Guarding against a provider that computes 64-bit types in 32 bits.

A first input with small numbers would pass the check, and a later one overflow in silence.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from uort._cache.store import Store
from uort._model.source import Model
from uort._packs.contract import Provider

Guard = Callable[[Mapping[str, Any]], str | None]

_TOO_LARGE = "it computes int64 in 32 bits, and the input {!r} needs more"


class Screening(NamedTuple):
    """What a provider's weaknesses mean for one model."""

    refusal: str | None = None
    """Why the provider cannot be trusted with the model on any input."""
    guard: Guard | None = None
    """Says why a call must go to the CPU provider, or gives None."""


def screen(provider: Provider, model: Model, store: Store) -> Screening:
    """Hold the provider's weaknesses against the model."""
    limits = list(model.facts.integer_limits.items()) if "int64" in provider.narrows else []
    if "float64" in provider.narrows and model.facts.float64:
        return Screening("it computes float64 in float32")
    if any(limit < 0 for _, limit in limits):
        return Screening("it computes int64 in 32 bits, and the model's constants need more")

    def too_large(feed: Mapping[str, Any]) -> str | None:
        for name, limit in limits:
            values: Any = feed.get(name)
            try:  # `argmax` takes a fifth of the time that `max` does on a small array.
                if values.item(values.argmax()) > limit or values.item(values.argmin()) < -limit:
                    return _TOO_LARGE.format(name)
            except (AttributeError, TypeError, ValueError):
                if _beyond(values, limit):
                    return _TOO_LARGE.format(name)
        return None

    return Screening(guard=too_large if limits else None)


def _beyond(values: Any, limit: int) -> bool:
    """For lists, empty arrays and `OrtValue`s. What is no array is left to the runtime."""
    try:
        array = np.asarray(values.numpy() if hasattr(values, "numpy") else values)
        return bool(array.size and (array.max() > limit or array.min() < -limit))
    except (TypeError, ValueError, RuntimeError):
        return False
