"""Every kind of input and output, through real isolated sessions, against the stock session."""

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper

import uort
from tests.worker.support import exactly

TENSOR_TYPES = (
    *("BOOL", "FLOAT16", "FLOAT", "DOUBLE", "STRING"),
    *(f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)),
)
FLOATS = helper.make_tensor_type_proto(TensorProto.FLOAT, None)
SEQUENCE = helper.make_sequence_type_proto(FLOATS)
OPTIONAL = helper.make_optional_type_proto(FLOATS)


def scores(key):
    return helper.make_map_type_proto(key, helper.make_tensor_type_proto(TensorProto.FLOAT, []))


def model_of(*parts):
    """A model with one node for each part: its operator, input type, output type and attributes."""
    nodes, inputs, outputs = [], [], []
    for at, (operator, taken, given, attributes) in enumerate(parts):
        nodes.append(helper.make_node(operator, [f"x{at}"], [f"y{at}"], **attributes))
        inputs.append(helper.make_value_info(f"x{at}", taken))
        outputs.append(helper.make_value_info(f"y{at}", given))
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 3)]
    graph = helper.make_graph(nodes, "kinds", inputs, outputs)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()


def assert_like_stock(model, *calls):
    stock = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    isolated = uort.create_session(model, prefer="cpu", isolate=True, quiet=True)
    feeds = [{f"x{at}": value for at, value in enumerate(call)} for call in calls]
    answers = [isolated.run(None, feed) for feed in feeds]
    assert uort.explain(isolated).worker_pid
    assert exactly(answers) == exactly([stock.run(None, feed) for feed in feeds])


def test_tensors_of_every_type_and_layout():
    codes = [TensorProto.DataType.Value(name) for name in TENSOR_TYPES]
    types = [helper.make_tensor_type_proto(code, None) for code in codes]
    grid = np.arange(12).reshape(3, 4)
    arrays = [
        grid.astype(str).astype(object) + "é"
        if code == TensorProto.STRING
        else grid.astype(helper.tensor_dtype_to_np_dtype(code))
        for code in codes
    ]
    layouts = (np.s_[...], np.s_[::-1, ::2], np.s_[:0], np.s_[1, 2, ...])
    assert_like_stock(
        model_of(*(("Identity", kind, kind, {}) for kind in types)),
        *([array[layout] for array in arrays] for layout in layouts),
        [array.T for array in arrays],
        [array.astype(str) if array.dtype == object else array for array in arrays],
    )


def test_nested_lists_and_values_in_main_memory():
    x = np.ones((2, 2), np.float32)
    value = onnxruntime.OrtValue.ortvalue_from_numpy(x)
    assert_like_stock(model_of(("Neg", FLOATS, FLOATS, {})), [x.tolist()], [value])


def test_sequences_and_optionals():
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    assert_like_stock(
        model_of(("Identity", SEQUENCE, SEQUENCE, {}), ("Identity", OPTIONAL, OPTIONAL, {})),
        [[x, x.T, x[:0]], x],
        [[], None],
        [[x + 1]],
    )


@pytest.mark.parametrize(
    ("key", "labels", "names"),
    [
        (TensorProto.INT64, [3, 2**40], ("int64_vocabulary", "classlabels_int64s")),
        (TensorProto.STRING, ["a", "é"], ("string_vocabulary", "classlabels_strings")),
    ],
)
def test_maps(key, labels, names):
    vocabulary, classes = ({name: labels, "domain": "ai.onnx.ml"} for name in names)
    assert_like_stock(
        model_of(
            ("DictVectorizer", scores(key), FLOATS, vocabulary),
            ("ZipMap", FLOATS, helper.make_sequence_type_proto(scores(key)), classes),
        ),
        [{labels[1]: 0.5}, np.eye(2, dtype=np.float32)],
    )
