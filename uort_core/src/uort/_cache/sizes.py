"""Remembers the sizes of the models seen so far, to tell a new model without reading it.

This is only a hint. Nothing that is known about a model is ever found by its size.
"""

import os

from uort._cache import digests
from uort._cache.store import Store


def is_new(store: Store, model: str | bytes) -> bool:
    """Say whether a model, given by its path or its bytes, is there and has a size not yet met."""
    key = _key(model)
    return key is not None and store.get("models", key) is None


def note(store: Store, model: str | bytes) -> None:
    """Record that the cache has met a model of this size."""
    if (key := _key(model)) and store.get("models", key) is None:
        store.put("models", key, {"met": True})


def _key(model: str | bytes) -> str | None:
    try:
        size = len(model) if isinstance(model, bytes) else os.path.getsize(model)
    except (OSError, ValueError):
        return None
    return digests.of_value("size", size)
