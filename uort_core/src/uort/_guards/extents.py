"""Measures a call's inputs for a guard: their ranges, special values and shapes.

`within` runs on every guarded call, so it is in C++ where the core was built with a compiler.
"""

import contextlib
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from uort._errors import ProviderError

Array = NDArray[Any]


class Extent(NamedTuple):
    """The range and special values that an input holds, or that it may safely hold.

    cpp/extents.hpp reads these fields by position, so their order must not change.
    """

    name: str
    low: float
    high: float
    nan: bool
    masked_row: bool
    """A whole row is minus infinity, along the last axis that is longer than 1."""
    empty: bool
    shape: tuple[int, ...] | None = None
    """None stands for any."""

    @property
    def inf(self) -> bool:
        """Whether it includes plus infinity."""
        return self.high == math.inf

    @property
    def minus_inf(self) -> bool:
        """Whether it includes minus infinity."""
        return self.low == -math.inf

    def hull(self, other: "Extent") -> "Extent":
        """Return the smallest extent that holds the values of both, with the other's shape."""
        return Extent(
            self.name,
            min(self.low, other.low),
            max(self.high, other.high),
            self.nan or other.nan,
            self.masked_row or other.masked_row,
            self.empty or other.empty,
            other.shape,
        )


def array(value: Any, kind: str) -> Array:
    """Return an input of the element type `kind` as an array of numbers. Raises if it is no tensor.

    Of a tensor on a device only ids, lengths and flags are read, since reading more would take the
    very copy that the program avoids by keeping it there. The rest is taken to be ones.
    """
    if hasattr(value, "device_name"):
        value = value.numpy() if value.device_name() == "cpu" else _from_device(value, kind)
    elif isinstance(value, list) and len({getattr(part, "shape", ()) for part in value}) > 1:
        value = np.concatenate(value, None)  # A sequence of tensors.
    elif not isinstance(value, np.ndarray):
        if value is None:
            raise TypeError("an input is None")
        with np.errstate(all="ignore"):
            value = np.asarray(value, kind if kind in np.sctypeDict else None)
    found: Array = np.asarray(value)
    if found.dtype.kind in "biuf":
        return found
    if kind not in ("string", ""):
        raise TypeError(f"an input of {kind} holds {found.dtype}")
    return np.broadcast_to(False, found.shape)  # Only the shape of text matters.


def _from_device(value: Any, kind: str) -> Any:
    """Read an `OrtValue` on a device, or what a binding holds in its place."""
    if kind in ("int32", "int64", "uint32", "uint64", "bool"):
        # What cannot be copied to be read could not be copied for the CPU provider either.
        with contextlib.suppress(ProviderError):
            return (value.fetch() if hasattr(value, "fetch") else value).numpy()
    return np.broadcast_to(np.float32(1), value.shape() if callable(value.shape) else value.shape)


def of(name: str, values: Array) -> Extent:
    """Measure an input's range and special values."""
    if not values.size:
        return Extent(name, 0.0, 0.0, False, False, True)
    values = _distinct(values)
    # `argmax` takes a fifth of the time that `max` does on a small array. It finds a NaN too.
    low, high = float(values.item(values.argmin())), float(values.item(values.argmax()))
    if nan := math.isnan(low):
        numbers = values[~np.isnan(values)]
        low, high = (float(numbers.min()), float(numbers.max())) if numbers.size else (0.0, 0.0)
    masked_row = low == -math.inf and bool(np.isneginf(values.squeeze()).all(-1).any())
    return Extent(name, low, high, nan, masked_row, False)


def _distinct(values: Array) -> Array:
    """Reduce a broadcast array to its one element, since searching it would allocate all of it."""
    return values if any(values.strides) else values.flat[:1]


def within_by_numpy(feed: Mapping[str, Any], box: tuple[Extent, ...]) -> bool:
    """Say whether each input is an array within its extent. This is `within` without C++."""
    for extent in box:
        name, low, high, nan, masked_row, empty, shape = extent
        values = feed.get(name)
        if not isinstance(values, np.ndarray) or values.dtype.kind not in "biuf":
            return False
        if shape is not None and shape != values.shape:
            fits = False
        elif not values.size:
            fits = empty
        elif low == -math.inf:
            free = high == math.inf and nan and masked_row
            fits = free or of(name, values).hull(extent) == extent
        else:
            values = _distinct(values)
            fits = low <= values.item(values.argmin()) and values.item(values.argmax()) <= high
            fits = fits or (nan and of(name, values).hull(extent) == extent)
        if not fits:
            return False
    return True


within: Callable[[Mapping[str, Any], tuple[Extent, ...]], bool] = within_by_numpy
with contextlib.suppress(ImportError):  # The core was built without a compiler.
    from uort._worker._native import within as _within

    within = functools.partial(_within, within_by_numpy)
