"""What `--input` makes of a file: the same values, or a refusal."""

import io
import json
import math
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper, numpy_helper

from tests.cli.support import uort
from tests.support import graphs
from uort import InputError
from uort._cli import feeds
from uort._model import wire

TYPES = "float double float16 int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool string"


def read(path, **types):
    inputs = [feeds.Argument(name, f"tensor({kind})", []) for name, kind in types.items()]
    (feed,) = feeds.samples(inputs, [str(path)], [])
    return feed


def read_json(folder, kind, text):
    (folder / "x.json").write_text(text)
    return read(folder / "x.json", x=kind)["x"].tolist()


def proto(values, name=""):
    return numpy_helper.from_array(np.array(values, "f"), name).SerializeToString()


@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        ("int64", "[9007199254740993, 1.0]", [2**53 + 1, 1]),
        ("int64", "[9007199254740993.0, 1e18, true]", [2**53 + 1, 10**18, 1]),
        ("uint64", "[18446744073709551615, 9223372036854775809, 1]", [2**64 - 1, 2**63 + 1, 1]),
        ("bool", "[[true], [0]]", [[True], [False]]),
        (
            "double",
            "[0.1, -Infinity, 1.7976931348623157e308]",
            [0.1, -math.inf, sys.float_info.max],
        ),
        ("float", "[-3.4028235e38, 16777217.0]", [float(np.finfo("f").min), 2**24]),
        ("string", '["a\\u0000", "1.10"]', ["a\0", "1.10"]),
        ("string", '"alone"', "alone"),
        ("int32", "[[], []]", [[], []]),
    ],
)
def test_json_values_arrive_exactly(tmp_path, kind, text, expected):
    assert read_json(tmp_path, kind, text) == expected


@pytest.mark.parametrize("numbers", [np.zeros, np.random.default_rng(0).random])
def test_a_large_json_file_takes_little_more_memory_than_its_numbers(tmp_path, numbers):
    values = numbers(200_000).round(6)
    (tmp_path / "x.json").write_text(json.dumps(values.tolist()))
    tracemalloc.start()
    found = read(tmp_path / "x.json", x="double")["x"]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (found == values).all()
    assert peak < 80 * values.size


@pytest.mark.parametrize(
    ("kind", "text", "cause"),
    [
        ("int64", "[1.0000000000000000001]", "cannot hold 1.0000000000000000001"),
        ("int64", "[9223372036854775808, 1]", "cannot hold 9223372036854775808"),
        ("int64", "[1e999999999]", r"cannot hold 1e\+999999999"),
        ("int32", "[NaN]", "cannot hold nan"),
        ("uint8", "[-1]", "cannot hold -1"),
        ("bool", "[2]", "cannot hold 2"),
        ("bool", "[0.5]", "cannot hold 0.5"),
        ("double", "[1e999]", r"cannot hold 1e\+999"),
        ("double", f"[{10**400}]", "cannot hold 1000"),
        ("float", "[20261225]", "cannot hold 20261225"),
        ("float16", "[65520.0]", "cannot hold 65520.0"),
        ("string", '["a", 1.10]', "but it holds 1.1"),
        ("string", '["a", true]', "but it holds True"),
        ("float", '{"x": [1], "x": [2]}', "gives 'x' twice"),
    ],
    ids=lambda value: value[:30],
)
def test_json_values_that_would_change_are_refused(tmp_path, kind, text, cause):
    with pytest.raises(InputError, match=cause):
        read_json(tmp_path, kind, text)


@pytest.mark.parametrize("kind", TYPES.split())
@pytest.mark.parametrize("shape", [(), (2, 1), (0, 3)])
def test_a_tensor_proto_of_any_type_in_either_layout(tmp_path, kind, shape):
    number = helper.TensorProto.DataType.Value(kind.upper())
    dtype = helper.tensor_dtype_to_np_dtype(number)
    if dtype.kind in "iu":
        values = [np.iinfo(dtype).max, np.iinfo(dtype).min]
    else:
        values = {"f": [-1.5, np.inf], "b": [True, False], "O": ["é\0.", ""]}[dtype.kind]
    array = np.resize(np.array(values, dtype), shape)
    typed = helper.make_tensor("x", number, shape, array.ravel().tolist())
    for tensor in (numpy_helper.from_array(array), typed):
        (tmp_path / "tensor").write_bytes(tensor.SerializeToString())
        found = read(tmp_path / "tensor", x=kind)["x"]
        assert (found.dtype, found.shape, found.tolist()) == (dtype, shape, array.tolist())


@pytest.mark.parametrize(
    ("names", "difference"), [(["b", "a"], -4), (["", ""], 4), (["other", "b"], 4)]
)
def test_a_test_data_set_goes_by_name_or_else_by_position(capfd, tmp_path, names, difference):
    text = "g (float[N] a, float[N] b) => (float[N] y) { y = Sub(a, b) }"
    model, folder = graphs.save(tmp_path, graphs.parse(text)), tmp_path / "test_data_set_0"
    folder.mkdir()
    for file, value, name in zip(
        ["input_0", "input_1", "output_0"], [5, 1, 0], [*names, "y"], strict=True
    ):
        (folder / f"{file}.pb").write_bytes(proto([value], name))
    uort(capfd, "run", model, "-i", folder, "-p", "cpu", "--runs", 1, "-o", tmp_path / "y.json")
    assert json.loads((tmp_path / "y.json").read_text()) == {"y": [difference]}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (proto([1, 2])[:-1], "it is truncated"),
        (wire.encode((1, 3), (2, 1), (9, bytes(8))), r"2 values for the shape \[3\]"),
        (wire.encode((1, 1), (2, 16), (9, bytes(2))), "ONNX's type 16"),
        (wire.encode((1, 1), (2, 1), (13, b""), (14, 1)), "in another file"),
        (graphs.relu(), "not a TensorProto"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_tensor_proto_is_refused(tmp_path, content, cause):
    (tmp_path / "input_0.pb").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "input_0.pb", x="float")


def saved(save):
    save(file := io.BytesIO(), np.ones((2, 3), "f"))
    return file.getvalue()


@pytest.mark.parametrize(
    "sound",
    [saved(np.save), saved(np.savez_compressed), proto([[1, 2]], "x"), b'{"x": [[1.5e3, 2]]}'],
    ids=["npy", "npz", "pb", "json"],
)
@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.tuples(st.integers(0, 300), st.integers(0, 255)), min_size=1, max_size=3))
def test_any_damage_gives_an_array_or_one_line(tmp_path_factory, sound, changes):
    content, file = bytearray(sound), tmp_path_factory.getbasetemp() / "damaged"
    for at, byte in changes:
        content[at % len(content)] = byte
    file.write_bytes(content)
    try:
        sensible = read(file, x="float")["x"].dtype == np.float32
    except InputError as error:
        sensible = "\n" not in str(error)
    assert sensible


@pytest.mark.skipif(sys.platform != "linux", reason="it needs a limit on the address space")
@pytest.mark.parametrize("command", ["run", "tune"])
def test_too_little_memory_gives_one_line(tmp_path, command):
    limited = ["sh", "-c", 'ulimit -v 3500000 && exec "$@"', "sh", sys.executable, "-m", "uort"]
    words = [command, graphs.save(tmp_path, graphs.relu()), "-p", "cpu", "--shape", "1000000000"]
    done = subprocess.run([*limited, *words], capture_output=True, text=True, timeout=120)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, line.startswith("uort: there is not enough memory")) == (1, True)
