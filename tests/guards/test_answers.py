"""Right values from a checked OpenVINO session, on calls that follow a harmless one."""

import numpy as np
import onnxruntime
import pytest

import uort
from tests.support import graphs
from tests.support.sessions import OPENVINO, needs_openvino, on_cpu, reason

pytestmark = needs_openvino

TABLE = np.arange(1, 11, dtype="f")
POOL = "kernel_shape = [2, 2], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1"


def checked(model):
    return uort.create_session(model, prefer="openvino", verify=True, quiet=True)


def model_of(given, returned, body):
    constants = {"k": np.array(1000), "stamp": np.array(1_700_000_000), "table": TABLE}
    used = {name: value for name, value in constants.items() if name in body.replace("kernel", "")}
    return graphs.parse(f"g ({given} x) => ({returned} y) {{ {body} }}", 18, **used)


@pytest.mark.parametrize(
    ("given", "returned", "body", "later", "right"),
    [
        ("int64", "int64", "y = Mod(x, k)", [20261225, 1766672861], [225, 861]),
        ("int64", "int64", "y = Div(x, k)", [1_700_000_999, 5], [1_700_000, 0]),
        ("int64", "int64", "y = ReduceMax(x)", [1_700_000_001, 5], [1_700_000_001]),
        ("int32", "int32", "y = ReduceSum(x)", [2**26 + 1, 2], [2**26 + 3]),
        ("int64", "int64", "y = Mul(x, k)", [3_000_000, 1], [3_000_000_000, 1000]),
        ("float", "int64", "y = Cast<to = 7>(x)", [3e9, -2.5], [3_000_000_000, -2]),
        ("float", "uint8", "y = Cast<to = 2>(x)", [300, 2], [44, 2]),
        ("uint8", "uint8", "m = ReduceMax(x) y = Sub(x, m)", [3, 9], [250, 0]),
        ("float", "float", "y = Relu(x)", [np.nan, -1], [np.nan, 0]),
    ],
)
def test_an_edge_value_gets_the_right_answer(given, returned, body, later, right):
    session = checked(model_of(f"{given}[N]", f"{returned}[M]", body))
    kind = given.replace("float", "float32")
    for _ in range(3):
        session.run(None, {"x": np.array([3, 3], kind)})
    np.testing.assert_array_equal(session.run(None, {"x": np.array(later, kind)})[0], right)
    assert uort.explain(session).provider == OPENVINO


def test_two_timestamps_are_not_equal():
    session = checked(model_of("int64[N]", "bool[N]", "y = Equal(x, stamp)"))
    feeds = ([3], [1_700_000_001], [1_700_000_000])
    assert [session.run(None, {"x": np.array(x)})[0][0] for x in feeds] == [False, False, True]


@pytest.mark.parametrize("form", [np.array, list, lambda ids: ort_value(np.array(ids))])
def test_an_id_beyond_the_table_raises_first_and_later(form):
    session = checked(model_of("int64[N]", "float[N]", "y = Gather(table, x)"))
    for bad in (10, -11):
        with pytest.raises(Exception, match="out of data bounds"):
            session.run(None, {"x": form([bad])})
        assert session.run(None, {"x": form([-10])})[0] == 1
    assert uort.explain(session).provider == OPENVINO


def ort_value(array):
    return onnxruntime.OrtValue.ortvalue_from_numpy(array)


def test_a_pool_has_the_right_shape_at_an_odd_size():
    model = model_of("float[1, 2, H, W]", "float[1, 2, P, Q]", f"y = MaxPool<{POOL}>(x)")
    session = checked(model)
    for size in (12, 13):
        feed = {"x": np.ones((1, 2, size, size), "f")}
        assert session.run(None, feed)[0].shape == on_cpu(model, feed)[0].shape == (1, 2, 7, 7)
    assert uort.explain(session).provider == OPENVINO


def test_a_cast_to_bfloat16_rounds_as_on_the_cpu_provider():
    body = "b = Cast<to = 16>(x) t = Transpose(b) y = Cast<to = 1>(t)"
    session = checked(model_of("float[1, N]", "float[N, 1]", body))
    assert session.run(None, {"x": np.float32([[1e6, 2]])})[0].tolist() == [[999424], [2]]


def test_a_model_that_no_guard_can_protect_is_kept_off_with_its_node():
    session = checked(model_of("float[N]", "int64[N]", "e = Elu(x) y = Cast<to = 7>(e)"))
    assert session.run(None, {"x": np.float32([3e9])})[0] == 3_000_000_000
    assert "at the Cast node 'y'" in reason(session)
