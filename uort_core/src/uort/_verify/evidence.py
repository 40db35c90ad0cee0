"""Decides which inputs can show anything about a provider."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from onnxruntime import OrtValue

from uort._backends import tensors
from uort._backends.backend import Feed


class Generated(dict[str, Any]):
    """Marks a call's inputs as made up by UORT."""


class NoEvidence(NamedTuple):
    """Why an input proves nothing."""

    reason: str
    kind: Hashable
    """Equal for inputs that are as good as the same."""


def why_uninformative(feed: Feed) -> NoEvidence | None:
    """Say why a feed can prove nothing about a provider, or return None if it can."""
    given = tensors.as_arrays(feed)
    arrays = [found for value in given.values() if (found := _tensor(value)) is not None]
    if len(arrays) < len(given) or not arrays:
        return None
    if isinstance(feed, Generated):
        reason = "the input was generated"
    elif any(map(_has_no_rows, arrays)):
        return NoEvidence("the input was empty", tuple([array.shape for array in arrays]))
    elif all(map(_is_uniform, arrays)) and not _are_plain_numbers(arrays):
        reason = "the input was blank (one value throughout), which proves nothing"
    else:
        return None
    return NoEvidence(reason, tuple([(array.shape, array.flat[:4].tobytes()) for array in arrays]))


def _tensor(value: Any) -> Any:
    if isinstance(value, OrtValue | tensors.Unread):  # What `as_arrays` could not read.
        return None
    try:
        array = np.asarray(value)
    except ValueError:  # A sequence of tensors.
        return None
    return array if array.dtype.kind in "biuf" else None


def _has_no_rows(array: Any) -> bool:
    """Say whether the first axis is empty. A real input may have a later axis that is."""
    return bool(array.shape[:1] == (0,))


def _are_plain_numbers(arrays: list[Any]) -> bool:
    """Say whether the inputs are single numbers, not all zero. Those are not blank."""
    return all(array.size <= 1 for array in arrays) and any(array.any() for array in arrays)


def _is_uniform(array: Any) -> bool:
    if array.size < 2:
        return True
    first = array.flat[0]
    return bool(first == array.flat[-1] == array.flat[array.size // 2] and (array == first).all())
