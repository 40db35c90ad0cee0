"""Converts values from an input file to the type that the model takes.

A fraction may be rounded to the nearest float. Any other change of value is refused.
"""

import math
from decimal import Decimal
from typing import Any

import numpy as np

from uort._tuning.arrays import Array

_PART = 2**16


def cast(value: Any, dtype: np.dtype[Any]) -> Array:
    """Convert an array or a JSON value to an array of that type.

    Raises ValueError if a value would change. Its text completes "the input must be an array of
    TYPE, ...".
    """
    with np.errstate(all="ignore"):
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return _from_array(value, dtype)
        # Left to choose a type, NumPy would round large integers and turn numbers into strings.
        return _from_objects(np.array(value, object), dtype)


def _from_array(array: Array, dtype: np.dtype[Any]) -> Array:
    if array.dtype.kind not in ("SU" if dtype.hasobject else "biuf"):
        if array.size:
            raise ValueError(f"but it holds {array.ravel()[:1].tolist()[0]!r:.40}")
        return np.empty(array.shape, dtype)
    if dtype.hasobject:
        return np.array(np.char.decode(array) if array.dtype.kind == "S" else array, object)
    result = array.astype(dtype, order="C")
    kept = np.isinf(result) == np.isinf(array) if dtype.kind == "f" else result == array
    if not np.all(kept):
        raise ValueError(f"which cannot hold {array[~kept].flat[0]}")
    return result


def _from_objects(array: Array, dtype: np.dtype[Any]) -> Array:
    """Convert a part at a time, since looking at an item makes a Python object of its result."""
    flat, result = array.reshape(-1), np.empty(array.size, dtype)
    for start in range(0, array.size, _PART):
        result[start : start + _PART] = _from_items(flat[start : start + _PART], dtype)
    return result.reshape(array.shape)


def _from_items(part: Array, dtype: np.dtype[Any]) -> Array:
    items = part.tolist()
    wanted = str if dtype.hasobject else int | float | Decimal
    for item in items:
        if isinstance(item, list):
            raise ValueError("with rows of equal length")
        if not isinstance(item, wanted):
            raise ValueError(f"but it holds {_shown(item)}")
    if dtype.hasobject:
        return part
    least, most = _bounds(dtype)
    for item in items:
        if not ((dtype.kind == "f" and isinstance(item, float)) or least <= item <= most):
            raise ValueError(f"which cannot hold {_shown(item)}")
    result = part.astype(dtype)
    for item, held in zip(items, result.tolist(), strict=True):
        rounded = dtype.kind == "f" and not isinstance(item, int) and math.isfinite(held)
        if not (rounded or item == held or math.isnan(held)):
            raise ValueError(f"which cannot hold {_shown(item)}")
    return result


def _bounds(dtype: np.dtype[Any]) -> tuple[int | Decimal, int | Decimal]:
    """Return the values that NumPy can cast to this type without an exception."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    largest = Decimal("1.7976931348623158e308")  # The last that rounds to a finite float64.
    return (0, 1) if dtype.kind == "b" else (-largest, largest)


def _shown(item: object) -> str:
    return f"{str(item).lower() if isinstance(item, Decimal) else repr(item):.40}"
