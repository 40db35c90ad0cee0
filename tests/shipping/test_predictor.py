"""`uort.Predictor`, alone and in process pools."""

import multiprocessing
import os
import pickle
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper

import uort
from tests.shipping import support

X = np.random.default_rng(1).normal(size=(6, 8, 16, 16)).astype("f")


def sum_and_difference():
    a, b, total, difference = (
        helper.make_tensor_value_info(name, TensorProto.INT32, ["N"])
        for name in ("a", "b", "sum", "difference")
    )
    nodes = [
        helper.make_node("Add", ["a", "b"], ["sum"]),
        helper.make_node("Sub", ["a", "b"], ["difference"]),
    ]
    return support.serialised(helper.make_graph(nodes, "two", [a, b], [total, difference]))


def one_thread():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return options


def run_and_describe(predictor, batch):
    y = predictor(batch)["y"]
    return y, uort.explain(predictor.session).provider, os.getpid(), id(predictor.session)


def test_it_takes_a_batch_as_data_frames_hold_it(model):
    predictor = uort.Predictor(model, keep="id", prefer="cpu")
    rows = np.empty(len(X), object)
    rows[:] = list(X.astype("d"))
    for column in (X, X.tolist(), rows):
        result = predictor({"x": column, "id": np.arange(6), "unused": ["text"] * 6})
        assert list(result) == ["id", "y"]
        np.testing.assert_array_equal(result["y"], support.on_cpu(X))
    np.testing.assert_array_equal(uort.Predictor(model, prefer="cpu")(X)["y"], result["y"])


def test_outputs_can_be_chosen():
    predictor = uort.Predictor(sum_and_difference(), outputs="difference", prefer="cpu")
    result = predictor({"a": [5, 7], "b": [1, 9]})
    assert {name: value.tolist() for name, value in result.items()} == {"difference": [4, -2]}


@pytest.mark.parametrize(
    ("batch", "words"),
    [
        ({"a": [1]}, "no column 'b'"),
        (np.zeros(1, "i"), "has 2 inputs"),
        ({"a": [1], "b": [2**40]}, "do not fit the model's int32"),
        ({"a": [1], "b": [0.5]}, "holds float64"),
        ({"a": [1], "b": [[1], [1, 2]]}, "have different shapes"),
    ],
)
def test_a_batch_that_does_not_fit_is_refused(batch, words):
    with pytest.raises(uort.InputError, match=words):
        uort.Predictor(sum_and_difference(), prefer="cpu")(batch)


def test_session_options_come_from_a_function(model):
    predictor = pickle.loads(pickle.dumps(uort.Predictor(model, one_thread, prefer="cpu")))
    assert predictor.session.get_session_options().intra_op_num_threads == 1
    with pytest.raises(uort.UsageError, match="pass a function"):
        uort.Predictor(model, one_thread())


def test_it_pickles_without_its_session_and_loads_no_runtime_until_called(model):
    predictor = uort.Predictor(model, prefer="cpu")
    unused = pickle.dumps(predictor)
    predictor(X)
    assert pickle.dumps(predictor) == unused
    code = "import pickle, sys; pickle.load(sys.stdin.buffer); print('onnxruntime' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], input=unused).strip() == b"False"


def test_threads_and_copies_share_one_session(model):
    sent = pickle.dumps(uort.Predictor(model, prefer="cpu"))
    with ThreadPoolExecutor(8) as pool:
        sessions = list(pool.map(lambda _: pickle.loads(sent).session, range(32)))
    assert len(set(map(id, sessions))) == 1


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize(
    "method", sorted({"spawn", "fork"} & {*multiprocessing.get_all_start_methods()})
)
def test_each_process_of_a_pool_makes_one_session(model, method):
    if not uort.is_available("openvino"):
        pytest.skip("OpenVINO is not available")
    predictor = uort.Predictor(model, prefer="openvino", strict=True)
    predictor(X)
    with ProcessPoolExecutor(2, multiprocessing.get_context(method)) as pool:
        results = pool.map(run_and_describe, [predictor] * 6, np.split(X, 6), timeout=120)
        ys, providers, processes, sessions = zip(*results, strict=True)
    np.testing.assert_allclose(np.concatenate(ys), support.on_cpu(X), atol=1e-4)
    assert set(providers) == {support.OPENVINO}
    assert len(set(zip(processes, sessions, strict=True))) == len(set(processes))
