"""Decides which values and array types may be sent between processes, for both codecs."""

import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from uort._worker.errors import CorruptMessage, NotSerializable

_NUMPY_NAME = re.compile(rb"[biufcSU][1-9][0-9]{0,7}")
_ML_DTYPES_NAME = re.compile(rb"(bfloat|float|u?int|b?complex)[0-9][a-z0-9_]*")


def plain(value: object) -> Any:
    """Convert a value of a type that the codecs do not know to its built-in equivalent."""
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(memoryview(value))
    if isinstance(value, Mapping):
        return dict(value.items())
    kinds: tuple[type, ...] = (int, float, list, tuple)
    for kind in kinds:
        if isinstance(value, kind):
            return kind(value)
    raise NotSerializable(
        f"a value of type {_type_name(value)} cannot be sent to another process",
        "use numpy arrays, numbers, strings or bytes, or lists and dicts of them",
    )


def plain_key(key: object) -> str | int:
    """Convert a dict's key to an exact `str` or `int`."""
    if isinstance(key, str):
        return str.__str__(key)
    if isinstance(key, int | np.integer):
        return int(key)
    raise NotSerializable(
        f"a dict key of type {_type_name(key)} cannot be sent to another process",
        "use str or int keys",
    )


@functools.lru_cache(maxsize=256)
def dtype_name(dtype: np.dtype[Any]) -> bytes:
    """Return the name that an array's type is sent under: empty for Python objects."""
    if dtype.kind in "OT":
        return b""
    if dtype.type.__module__ == "ml_dtypes":
        return dtype.type.__name__.encode()
    name = dtype.str[1:].encode()
    if not _NUMPY_NAME.fullmatch(name):
        raise NotSerializable(
            f"an array of type {dtype} cannot be sent to another process",
            "convert it to a type that ONNX has",
        )
    return name


@functools.lru_cache(maxsize=256)
def named_dtype(name: bytes) -> np.dtype[Any]:
    """Return the type of that name, in this machine's byte order. It never holds pointers."""
    try:
        if _NUMPY_NAME.fullmatch(name):
            return np.dtype(name.decode())
        if _ML_DTYPES_NAME.fullmatch(name):
            import ml_dtypes

            dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name.decode()))
            return dtype
    except (TypeError, ValueError, ImportError, AttributeError):
        pass
    raise CorruptMessage(f"{name[:40]!r} is not an array type")


def flat_items(array: np.ndarray[Any, Any]) -> list[Any]:
    """Return the items of an array that travels as Python objects."""
    items: list[Any] = array.ravel().tolist()
    return items


def object_array(items: list[Any], shape: Sequence[int]) -> np.ndarray[Any, Any]:
    """Rebuild the array that `flat_items` took apart."""
    return np.fromiter(items, object, len(items)).reshape(shape)


def _type_name(value: object) -> str:
    return f"{type(value).__module__}.{type(value).__qualname__}".removeprefix("builtins.")
