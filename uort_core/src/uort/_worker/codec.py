"""Encodes values as bytes and back, in plain Python. The C++ module has the same format.

A value is a one-byte tag and what follows it. A count is eight bytes, in native byte order.

    N T F   None, True, False
    i f     an int or a float, in eight bytes
    I       a larger int: a count, then that many hexadecimal digits
    s b     a str (UTF-8, lone surrogates allowed) or bytes: a count, then that many bytes
    l t d   a list, tuple or dict: a count, then that many values, or keys and values in turn
    a g     an array or a numpy scalar: its type's name (as for bytes), its rank and dimensions
            (counts), then its items in C order, from the next multiple of 64 bytes. An array of
            objects has an empty name, and its items are values.

There are two codecs because C++ is optional. On a tiny call and its reply, the C++ one takes 4 µs
of processor time and this one 65 µs. `channel.NATIVE` says which is installed.
"""

import math
import struct
from typing import Any

import numpy as np

from uort._worker import values
from uort._worker.errors import CorruptMessage, NotSerializable

MAX_DEPTH = 32
MAX_RANK = 64
ALIGNMENT = 64

_COUNT = struct.Struct("=Q")
_HEAD = struct.Struct("=cQ")
_INT = struct.Struct("=q")
_FLOAT = struct.Struct("=d")
_CONSTANTS = {b"N": None, b"T": True, b"F": False}


def encode(value: object, memory: memoryview) -> int:
    """Write a value and return its size. If that exceeds the memory, call again with more."""
    writer = _Writer(memory)
    writer.value(value, 0)
    return writer.size


def decode(memory: memoryview, size: int, borrow: bool) -> Any:
    """Read the value in the first `size` bytes. With `borrow`, its arrays are views of them."""
    if size > len(memory):
        raise CorruptMessage("the message is longer than its memory")
    reader = _Decoder(memory[:size], borrow)
    try:
        value = reader.value(0)
    except (ValueError, OverflowError) as error:  # Bad text, digits or dimensions.
        raise CorruptMessage(str(error)) from None
    if reader.at != size:
        raise CorruptMessage("the message goes on after its value")
    return value


class _Writer:
    def __init__(self, memory: memoryview) -> None:
        self.memory = memory
        self.size = 0

    def value(self, value: Any, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise NotSerializable(
                f"a value is nested more than {MAX_DEPTH} deep, or contains itself"
            )
        kind = type(value)
        if kind is str:
            self.counted(b"s", value.encode("utf-8", "surrogatepass"))
        elif kind is np.ndarray:
            self.array(b"a", value, depth)
        elif value is None:
            self.put(b"N")
        elif kind is list or kind is tuple:
            items = tuple(value)  # A copy, which no other thread can change.
            self.put(_HEAD.pack(b"l" if kind is list else b"t", len(items)))
            for item in items:
                self.value(item, depth + 1)
        elif kind is dict:
            entries = value.copy()
            self.put(_HEAD.pack(b"d", len(entries)))
            for key, item in entries.items():
                self.value(values.plain_key(key), depth + 1)
                self.value(item, depth + 1)
        elif kind is bool:
            self.put(b"T" if value else b"F")
        elif kind is int and -(2**63) <= value < 2**63:
            self.put(b"i" + _INT.pack(value))
        elif kind is int:
            self.counted(b"I", hex(value).encode())
        elif kind is float:
            self.put(b"f" + _FLOAT.pack(value))
        elif kind is bytes:
            self.counted(b"b", value)
        elif isinstance(value, np.generic) and not isinstance(value, str | bytes):
            self.array(b"g", np.asarray(value), depth)
        else:
            self.value(values.plain(value), depth)

    def array(self, tag: bytes, array: np.ndarray[Any, Any], depth: int) -> None:
        name = values.dtype_name(array.dtype)
        self.counted(tag, name)
        self.put(struct.pack(f"={array.ndim + 1}Q", array.ndim, *array.shape))
        if not name:
            for item in values.flat_items(array):
                self.value(item, depth + 1)
            return
        start = self.size + -self.size % ALIGNMENT
        self.size = start + array.nbytes
        if self.size <= len(self.memory):
            np.ndarray(array.shape, values.named_dtype(name), self.memory, start)[...] = array

    def counted(self, tag: bytes, data: bytes) -> None:
        self.put(_HEAD.pack(tag, len(data)))
        self.put(data)

    def put(self, data: bytes) -> None:
        start = self.size
        self.size += len(data)
        if self.size <= len(self.memory):
            self.memory[start : self.size] = data


class _Decoder:
    def __init__(self, memory: memoryview, borrow: bool) -> None:
        self.memory = memory
        self.borrow = borrow
        self.at = 0

    def value(self, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise CorruptMessage("the message is nested too deeply")
        match tag := self.take(1).tobytes():
            case b"s":
                return str(self.take(self.count()), "utf-8", "surrogatepass")
            case b"a":
                return self.array(depth)
            case b"N" | b"T" | b"F":
                return _CONSTANTS[tag]
            case b"l":
                return self.items(self.count(), depth)
            case b"t":
                return tuple(self.items(self.count(), depth))
            case b"d":
                items = self.items(2 * self.count(), depth)
                if not all(type(key) in (str, int) for key in items[::2]):
                    raise CorruptMessage("a dict key is neither a str nor an int")
                return dict(zip(items[::2], items[1::2], strict=True))
            case b"i":
                return _INT.unpack(self.take(8))[0]
            case b"I":
                return int(self.take(self.count()).tobytes(), 16)
            case b"f":
                return _FLOAT.unpack(self.take(8))[0]
            case b"b":
                return self.take(self.count()).tobytes()
            case b"g":
                return self.array(depth)[()]
        raise CorruptMessage("a value has an unknown tag")

    def array(self, depth: int) -> np.ndarray[Any, Any]:
        name = self.take(self.count()).tobytes()
        rank = self.count()
        if rank > MAX_RANK:
            raise CorruptMessage("an array has too many dimensions")
        shape = struct.unpack(f"={rank}Q", self.take(8 * rank))
        size = math.prod(shape)
        if not name:
            return values.object_array(self.items(size, depth), shape)
        dtype = values.named_dtype(name)
        self.take(-self.at % ALIGNMENT)
        # frombuffer holds on to the memory, where the ndarray constructor would not.
        array = np.frombuffer(self.take(size * dtype.itemsize), dtype).reshape(shape)
        return array if self.borrow else array.copy()

    def items(self, count: int, depth: int) -> list[Any]:
        return [self.value(depth + 1) for _ in range(count)]

    def count(self) -> int:
        count: int = _COUNT.unpack(self.take(8))[0]
        return count

    def take(self, size: int) -> memoryview:
        start = self.at
        self.at += size
        if self.at > len(self.memory):
            raise CorruptMessage("the message ends inside a value")
        return self.memory[start : self.at]
