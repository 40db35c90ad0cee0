"""The two codecs: one format, the same refusals, and no trust in what they read."""

import collections
import enum
import gc
import struct
import sys

import ml_dtypes
import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.worker.support import exactly, seeded, values
from uort._worker import codec as python_codec
from uort._worker.errors import CorruptMessage, NotSerializable

ONNX_TYPES = sorted({*onnx.TensorProto.DataType.keys()} - {"UNDEFINED"})


@pytest.fixture(scope="module")
def codec(native):
    return pytest.importorskip("uort._worker._native") if native else python_codec


def memory_of(data):
    """Memory with no spare byte at its end, so that AddressSanitizer sees the least overrun."""
    return np.frombuffer(data, np.uint8).copy().data


def encode(codec, value):
    memory = memory_of(bytes(codec.encode(value, memory_of(b""))))
    assert codec.encode(value, memory) == len(memory)
    return memory


def decode(codec, data, borrow=False):
    return codec.decode(memory_of(data), len(data), borrow)


def count(*numbers):
    return struct.pack(f"={len(numbers)}Q", *numbers)


def array_head(name, *shape):
    head = b"a" + count(len(name)) + name + count(len(shape), *shape)
    return head + bytes(-len(head) % 64) if name else head


@seeded
@given(values, st.booleans())
def test_a_value_comes_back_the_same(codec, value, borrow):
    data = encode(codec, value)
    assert exactly(decode(codec, data, borrow)) == exactly(value)
    assert data == encode(python_codec, value)


@settings(seeded, max_examples=30)
@given(values, st.floats(0, 1))
def test_too_little_memory_gives_the_size_and_is_not_overrun(codec, value, share):
    size = len(encode(codec, value))
    room = int(size * share)
    memory = memory_of(b"\xaa" * size)
    assert codec.encode(value, memory[:room]) == size
    assert memory[room:] == b"\xaa" * (size - room)


@pytest.mark.parametrize("name", ONNX_TYPES)
def test_every_onnx_tensor_type_is_serialized(codec, name):
    dtype = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.DataType.Value(name))
    array = np.array([["1", "é", ""]] * 2 if name == "STRING" else [[1, 2, 1]] * 2).astype(dtype)
    value = [array, array.T, array[:0], array[0, 0, ...], array[0, 0]]
    assert exactly(decode(codec, encode(codec, value))) == exactly(value)


class Colour(enum.IntEnum):
    RED = 1


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (Colour.RED, 1),
        (np.str_("é"), "é"),
        (np.bytes_(b"x"), b"x"),
        (bytearray(b"ab"), b"ab"),
        (memoryview(b"abcd")[::2], b"ac"),
        (collections.OrderedDict(a=1), {"a": 1}),
        (collections.namedtuple("Pair", "a b")(1, 2), (1, 2)),
        ({np.int64(3): 0.5, np.str_("k"): 1}, {3: 0.5, "k": 1}),
        (np.ones(2).view(np.recarray), np.ones(2)),
        (np.zeros(17, np.uint8)[1:].view(np.float64), np.zeros(2)),
        (-(10**5000), -(10**5000)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_look_alike_arrives_as_the_plain_type(codec, value, expected):
    assert exactly(decode(codec, encode(codec, value))) == exactly(expected)


@pytest.mark.skipif(not hasattr(np.dtypes, "StringDType"), reason="needs numpy 2")
def test_variable_width_strings_arrive_as_objects(codec):
    words = ["a", "é" * 100]
    arrived = decode(codec, encode(codec, np.array(words, np.dtypes.StringDType())))
    assert exactly(arrived) == exactly(np.array(words, object))


@pytest.mark.parametrize(
    ("value", "named"),
    [
        (object(), "type object"),
        ([{"x": {1}}], "type set"),
        ({(1, 2): 3}, "key of type tuple"),
        (np.array([len], object), "builtin_function"),
        (np.zeros(1, "M8[s]"), "datetime64"),
        (np.zeros(1, [("a", object)]), "array of type"),
    ],
)
def test_what_cannot_cross_is_named(codec, value, named):
    with pytest.raises(NotSerializable, match=named):
        encode(codec, value)


def test_a_value_that_contains_itself_is_refused(codec):
    value = []
    value += [value, value]
    with pytest.raises(NotSerializable, match="contains itself"):
        encode(codec, value)


def test_a_borrowed_array_is_a_view_that_keeps_its_memory(codec):
    memory = encode(codec, np.arange(4))
    borrowed, owned = (codec.decode(memory, len(memory), borrow) for borrow in (True, False))
    memory[-8:] = bytes(8)
    del memory
    gc.collect()
    assert (borrowed.tolist(), owned.tolist()) == ([0, 1, 2, 0], [0, 1, 2, 3])
    assert owned.flags.owndata
    assert owned.flags.writeable


CORRUPT = {
    "nothing": b"",
    "unknown tag": b"?",
    "trailing bytes": b"NN",
    "endless bytes": b"b" + count(2**64 - 1),
    "endless list": b"l" + count(2**64 - 1) + b"N",
    "endless dict": b"d" + count(2**63),
    "list as key": b"d" + count(1) + b"l" + count(0) + b"N",
    "bad text": b"s" + count(1) + b"\xff",
    "bad digits": b"I" + count(1) + b"z",
    "deep": (b"l" + count(1)) * 10_000 + b"N",
    "pointers": array_head(b"O", 1) + count(0xDEAD),
    "pointers by size": array_head(b"O8", 1) + count(0xDEAD),
    "function as type": array_head(b"finfo", 0),
    "size wraps round": array_head(b"f4", 2**62, 4),
    "strides overflow": array_head(b"f4", 0, 2**62, 2**62),
    "negative length": array_head(b"f4", 2**64 - 1),
    "endless rank": b"a" + count(2) + b"f4" + count(2**61),
    "endless objects": array_head(b"", 2**60),
}


@pytest.mark.parametrize("name", CORRUPT)
def test_a_corrupt_message_is_refused(codec, name):
    with pytest.raises(CorruptMessage):
        decode(codec, CORRUPT[name])


def test_a_size_beyond_the_memory_is_refused(codec):
    with pytest.raises(CorruptMessage, match="longer than its memory"):
        codec.decode(memory_of(b"b" + count(4)), 13, False)


@seeded
@given(values, st.integers(0))
def test_the_codecs_agree_on_damaged_messages(value, seed):
    native_codec = pytest.importorskip("uort._worker._native")
    sound, random = bytes(encode(python_codec, value)), np.random.default_rng(seed)

    def outcome(codec, data):
        try:
            return exactly(decode(codec, data))
        except CorruptMessage:
            return "corrupt"

    for _ in range(20):
        data = bytearray(sound)
        data[random.integers(len(data))] = random.choice([0, 1, 2, 127, 255, *b"NIsbltdag"])
        assert outcome(native_codec, data) == outcome(python_codec, data)
        assert outcome(native_codec, sound[: random.integers(len(sound))]) == "corrupt"


def test_no_reference_is_leaked(codec):
    array = np.ones((2, 3), ml_dtypes.bfloat16)
    value = [{"a": array, 2**70: array.T}, np.array(["é"], object), np.float32(1), (b"xy", 1e9)]
    memory = encode(codec, value)

    def exercise():
        for _ in range(500):
            codec.decode(memory, codec.encode(value, memory), True)
            codec.decode(memory, len(memory), False)
            with pytest.raises(NotSerializable):
                codec.encode([value, len], memory[:0])
            with pytest.raises(CorruptMessage):
                codec.decode(memory, len(memory) - 1, True)
        gc.collect()
        return sys.getallocatedblocks(), [sys.getrefcount(x) for x in (array, memory, array.dtype)]

    (blocks, references), (later_blocks, later_references) = exercise(), exercise()
    assert later_references == references
    assert later_blocks - blocks < 250
