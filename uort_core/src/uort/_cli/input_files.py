"""Reads the files that a model's inputs come in: NumPy's, JSON and ONNX's `TensorProto`."""

import functools
import json
import math
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from uort._errors import InputError
from uort._model import wire
from uort._tuning import arrays
from uort._tuning.arrays import Array

_PARSED_LIMIT = 256 * 2**20

# The fields of a TensorProto.
_DIMS, _DATA_TYPE, _FLOATS, _INT32S, _STRINGS, _INT64S, _NAME, _RAW = 1, 2, 4, 5, 6, 7, 8, 9
_DOUBLES, _UINT64S, _EXTERNAL_DATA = 10, 11, 13
# By ONNX's number for each type: NumPy's name, and the field that is used in place of raw bytes.
_TYPES = {
    1: ("<f4", _FLOATS),
    2: ("<u1", _INT32S),
    3: ("<i1", _INT32S),
    4: ("<u2", _INT32S),
    5: ("<i2", _INT32S),
    6: ("<i4", _INT32S),
    7: ("<i8", _INT64S),
    8: ("O", _STRINGS),
    9: ("?", _INT32S),
    10: ("<f2", _INT32S),
    11: ("<f8", _DOUBLES),
    12: ("<u4", _UINT64S),
    13: ("<u8", _UINT64S),
}


class NamedTensor(NamedTuple):
    """The content of a `TensorProto`. Its name may be empty, or differ from the model's input's."""

    name: str
    array: Array


def read(path: Path) -> Any:
    """Read a file as an array, a NamedTensor, a JSON value or a dict of those.

    Raises InputError if it cannot be read.

    A JSON number that a float would turn into another whole number comes as Decimal.
    """
    try:
        return _content(path)
    except Exception as error:  # On a damaged file, NumPy and zipfile raise a dozen kinds.
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise InputError(f"{path} cannot be read: {cause.splitlines()[0]:.200}") from error


def _content(path: Path) -> Any:
    """Read a file in the format that its first bytes show, whatever it is named."""
    size = path.stat().st_size
    if not path.is_file() or not size:
        raise ValueError("it is empty" if path.is_file() else "it is not a file")
    with path.open("rb") as file:
        start = file.read(6)
        file.seek(0)
        limit = arrays.LIMIT if start == b"\x93NUMPY" or start[:2] == b"PK" else _PARSED_LIMIT
        if size > limit:
            raise ValueError(f"it is over the limit of {limit >> 20:,} MiB")
        if start == b"\x93NUMPY":
            return arrays.read_npy(file, size)
        if start[:2] == b"PK":
            return arrays.read_npz(path)
        # Packed dimensions start with a line feed, as JSON may, so there the name decides.
        if start[0] in (_DIMS << 3, _DATA_TYPE << 3) or (start[0], path.suffix) == (10, ".pb"):
            try:
                return _tensor(wire.Message(file.read()))
            except ValueError as error:
                cause = str(error) or "it is truncated"
                raise ValueError(f"it is not a TensorProto that UORT reads ({cause})") from error
        try:
            return json.loads(
                file.read(), parse_float=_fraction, object_pairs_hook=_without_repeats
            )
        except (json.JSONDecodeError, UnicodeError) as error:
            raise ValueError(
                f"it is not .npy, .npz or valid JSON, nor a TensorProto ({error})"
            ) from error


@functools.lru_cache(maxsize=1024)  # So that a file full of zeros holds one object.
def _fraction(text: str) -> float | Decimal:
    """Read a JSON fraction. A Decimal takes four times the memory, and is seldom needed."""
    value = float(text)
    looks_whole = value.is_integer() or math.isinf(value)
    return Decimal(text) if looks_whole and value != Decimal(text) else value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"it gives {key!r:.40} twice")
        found[key] = value
    return found


def _tensor(message: wire.Message) -> NamedTensor:
    if (number := message.integer(_DATA_TYPE)) not in _TYPES:
        raise ValueError(f"NumPy has no type for ONNX's type {number}")
    if _EXTERNAL_DATA in message:
        raise ValueError("its data is in another file")
    name, field = _TYPES[number]
    dtype, shape = np.dtype(name), list(message.integers(_DIMS))
    if field == _STRINGS:
        values = np.array([blob.decode() for blob in message.blobs(field)], object)
    elif _RAW in message or field in (_FLOATS, _DOUBLES):
        values = np.frombuffer(b"".join(message.blobs(_RAW) or message.blobs(field)), dtype)
    else:  # A float16 is kept there as its bits.
        integers = np.fromiter(message.integers(field), np.int64)
        values = integers.astype(f"<u{dtype.itemsize}").view(dtype)
    if len(values) != math.prod(shape) or min(shape, default=0) < 0:
        raise ValueError(f"it has {len(values)} values for the shape {shape}")
    return NamedTensor(message.text(_NAME), values.reshape(shape))
