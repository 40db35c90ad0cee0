"""Handles a tensor in any of its forms: an array, nested lists, or an `OrtValue`.

The last is the only one for the types that NumPy lacks, such as bfloat16.
"""

import contextlib
import copy
import ctypes
import math
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from onnxruntime import OrtValue

from uort._backends import scratch
from uort._backends.description import Argument, numpy_name
from uort._errors import ProviderError
from uort._worker.errors import NotSerializable

_RAW = "\0OrtValue"
_NUMPY_LACKS = re.compile(r"tensor\((bfloat16|float[468]\w*|u?int[24])\)")


class Unread(NamedTuple):
    """A tensor that a binding holds on a device, which UORT reads only if it has to."""

    shape: tuple[int, ...]
    fetch: Callable[[], Any]
    """Gives it as an `OrtValue`, or raises ProviderError if that cannot be done."""

    def device_name(self) -> str:
        """Answer as an `OrtValue` outside main memory does, so that guards treat both alike."""
        return "device"


def element_type(argument: Argument) -> str | None:
    """Return NumPy's name for a tensor's element type, or `string`; None for no tensor."""
    match = re.fullmatch(r"tensor\((\w+)\)", argument.type)
    return numpy_name(match[1]) if match else None


def numpy_lacks(type_name: str) -> bool:
    """Say whether NumPy has no type for a tensor of this type, such as `tensor(int4)`."""
    return bool(_NUMPY_LACKS.fullmatch(type_name))


def readable(value: Any) -> bool:
    """Say whether an `OrtValue` is a tensor in main memory."""
    return bool(value.is_tensor() and value.device_name() == "cpu")


def as_arrays(feed: Mapping[str, Any]) -> dict[str, Any]:
    """Return the inputs, with an array for each `OrtValue` that can be one."""
    return {name: _as_array(value) for name, value in feed.items()}


def without_lists(feed: Mapping[str, Any], inputs: Iterable[Argument]) -> dict[str, Any]:
    """Return the inputs, with an array for each numeric tensor that came as nested lists."""
    converted = dict(feed)
    for argument in inputs:
        if isinstance(feed.get(argument.name), list) and (kind := element_type(argument)):
            with contextlib.suppress(TypeError, ValueError, OverflowError):  # The runtime will say.
                converted[argument.name] = np.array(feed[argument.name], kind)
    return converted


def on_device(value: Any) -> bool:
    """Say whether a value is a tensor that is not in main memory."""
    if isinstance(value, OrtValue):
        return bool(value.is_tensor() and value.device_name() != "cpu")
    return isinstance(value, Unread)


def holds_numbers(value: Any) -> bool:
    """Say whether an `OrtValue` is a tensor of numbers, whose memory can be written over."""
    return bool(value.is_tensor() and value.data_type() != "tensor(string)")


def fits_array(value: Any) -> bool:
    """Say whether an `OrtValue` is a tensor of numbers of a type that NumPy has."""
    return holds_numbers(value) and not numpy_lacks(value.data_type())


def to_python(value: Any) -> Any:
    """Return what an `OrtValue` holds, as `run` would give it. An array may share its memory.

    A tensor of a type that NumPy lacks stays an `OrtValue`, and must be in main memory.
    """
    if not value.has_value():
        return None
    if value.is_sparse_tensor():
        return value.as_sparse_tensor()
    if not value.is_tensor():
        return scratch.read_container(value)
    if not numpy_lacks(value.data_type()):
        return value.numpy()
    if on_device(value):
        raise ProviderError(f"a {value.data_type()} cannot be copied from its device")
    return value


def host_copy(value: Any) -> Any:
    """Return a copy of an input in main memory, which nothing that the program does can change."""
    if isinstance(value, Unread):
        value = value.fetch()
    if not isinstance(value, OrtValue):
        return copy.deepcopy(value) if isinstance(value, np.ndarray | list | dict) else value
    if not holds_numbers(value):
        return value  # Python cannot write to these, and cannot make another.
    if numpy_lacks(value.data_type()):
        return _from_bytes(value.shape(), value.element_type(), raw_bytes(to_python(value)))
    return value.numpy() if on_device(value) else value.numpy().copy()


def write(target: Any, value: Any) -> None:
    """Copy a tensor in main memory into an `OrtValue` of the same shape and type, on any device."""
    if not (size := value.tensor_size_in_bytes()):
        return
    if on_device(target):
        target.update_inplace(value.numpy())
    else:
        ctypes.memmove(target.data_ptr(), value.data_ptr(), size)


def shape(value: Any) -> tuple[int, ...]:
    """Return the shape of a tensor in any form. Anything else counts as a scalar."""
    if isinstance(value, list):
        return (len(value), *(shape(value[0]) if value else ()))
    if isinstance(value, OrtValue) and value.is_tensor():
        return tuple(value.shape())
    return value.shape if isinstance(value, np.ndarray | Unread) else ()


def shapes(feed: Mapping[str, Any], names: Iterable[str]) -> tuple[tuple[int, ...], ...]:
    """Return the shapes of these inputs. This runs on every call."""
    return tuple([v.shape if type(v := feed.get(n)) is np.ndarray else shape(v) for n in names])


def elements(feed: Mapping[str, Any]) -> int:
    """Count the elements in all of a call's inputs."""
    return sum([v.size if type(v) is np.ndarray else math.prod(shape(v)) for v in feed.values()])


def as_value(value: Any) -> Any:
    """Wrap an array in an `OrtValue`. Anything else stays as it is."""
    return OrtValue.ortvalue_from_numpy(value) if isinstance(value, np.ndarray) else value


def raw_bytes(value: Any) -> np.ndarray[Any, np.dtype[np.uint8]]:
    """Return a copy of a readable tensor's memory."""
    size = value.tensor_size_in_bytes()
    return np.frombuffer(ctypes.string_at(value.data_ptr(), size) if size else b"", np.uint8)


def packed(value: Any) -> Any:
    """Replace each `OrtValue` in a value by plain data. Raises NotSerializable."""
    if isinstance(value, list | tuple):
        return [packed(item) for item in value]
    if isinstance(value, dict):
        return {key: packed(item) for key, item in value.items()}
    if not isinstance(value, OrtValue):
        return value
    if not holds_numbers(value):
        return to_python(value)
    if on_device(value):
        raise NotSerializable("an OrtValue on a device cannot reach a worker process")
    content = raw_bytes(value) if numpy_lacks(value.data_type()) else value.numpy()
    return {_RAW: [value.shape(), value.element_type(), content, numpy_lacks(value.data_type())]}


def unpacked(value: Any) -> Any:
    """Reverse `packed`. The result shares no memory with the message that it came in."""
    if isinstance(value, list):
        return [unpacked(item) for item in value]
    if isinstance(value, dict) and _RAW not in value:
        return {key: unpacked(item) for key, item in value.items()}
    if not isinstance(value, dict):
        return value.copy() if isinstance(value, np.ndarray) else value
    sizes, kind, content, is_raw = value[_RAW]
    if not is_raw:  # An initializer must borrow its memory, as this one does.
        return as_value(content.copy())
    return _from_bytes(sizes, kind, content)


def _from_bytes(sizes: list[int], element_number: int, content: Any) -> Any:
    made = OrtValue.ortvalue_from_shape_and_type(sizes, element_number)
    if size := min(content.nbytes, made.tensor_size_in_bytes()):
        ctypes.memmove(made.data_ptr(), content.ctypes.data, size)
    return made


def _as_array(value: Any) -> Any:
    is_value = isinstance(value, OrtValue)
    return (
        value.numpy()
        if is_value and readable(value) and not numpy_lacks(value.data_type())
        else value
    )
