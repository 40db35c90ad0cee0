import ctypes
import gc
import json
import queue
from pathlib import Path

import numpy as np
import onnxruntime
import psutil
import pytest

import uort
from tests.support import graphs
from tests.support.sessions import CPU, evaluate, on_cpu


def isolated(model, options=None):
    return uort.create_session(model, options, prefer="cpu", isolate=True, quiet=True)


def test_an_isolated_session_looks_like_any_other_and_takes_its_worker_with_it():
    session, plain = isolated(graphs.dense()), onnxruntime.InferenceSession(graphs.dense())
    for part in ("get_inputs", "get_outputs"):
        ours, theirs = (
            [(a.name, a.type, a.shape) for a in getattr(s, part)()] for s in (session, plain)
        )
        assert ours == theirs
    assert (session.get_modelmeta().graph_name, session.get_providers()) == ("dense", [CPU])

    want, answers = on_cpu(graphs.dense(), graphs.rows()), queue.Queue()
    session.run_async(["h0"], graphs.rows(), lambda *answer: answers.put(answer), "mine")
    (h0,), user_data, error = answers.get(timeout=60)
    assert ((h0 == want[1]).all(), user_data, error) == (True, "mine", "")
    values = {"x": onnxruntime.OrtValue.ortvalue_from_numpy(graphs.rows()["x"])}
    assert (session.run(None, values)[0] == want[0]).all()
    assert (session.run_with_ort_values(None, values)[0].numpy() == want[0]).all()
    stop = onnxruntime.RunOptions()
    stop.terminate = True
    with pytest.raises(Exception, match="terminate flag"):
        session.run(None, graphs.rows(), stop)

    worker = psutil.Process(uort.explain(session).worker_pid)
    del session
    gc.collect()
    worker.wait(10)
    assert not worker.is_running()


@pytest.mark.parametrize("provider", ["cpu", "openvino"])
def test_types_that_numpy_lacks_cross_as_ort_values(provider):
    model = graphs.parse(
        "g (bfloat16[2] x) => (bfloat16[2] y, float[2] z) "
        "{ f = Cast<to = 1>(x) z = Neg(f) y = Cast<to = 16>(z) }"
    )
    session = uort.create_session(model, prefer=provider, verify=True, isolate=True, quiet=True)
    bits = np.uint16([0x3F80, 0xC040])
    feed = {"x": onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, 16)}
    y, z = session.run_with_ort_values(None, feed)
    assert ctypes.string_at(y.data_ptr(), 4) == (bits ^ 0x8000).tobytes()
    assert z.numpy().tolist() == session.run(["z"], feed)[0].tolist() == [-1, 3]
    assert uort.explain(session).check in ("right", "off")


def test_the_callers_options_reach_the_worker(tmp_path):
    options, zeros = onnxruntime.SessionOptions(), np.zeros((64, 64), "f")
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    options.optimized_model_filepath = str(tmp_path / "optimised")
    options.add_session_config_entry("session.save_model_format", "ORT")
    options.add_free_dimension_override_by_name("N", 3)
    options.add_initializer("w1", onnxruntime.OrtValue.ortvalue_from_numpy(zeros))
    session = isolated(graphs.dense(), options)
    assert session.get_inputs()[0].shape == [3, 64]
    assert not session.run(["y"], graphs.rows())[0].any()
    assert (tmp_path / "optimised").read_bytes()[4:8] == b"ORTM"
    assert json.loads(Path(session.end_profiling()).read_text())


def test_options_made_before_uort_was_loaded_reach_the_worker_too(tmp_path):
    code = """
        import sys, onnxruntime
        options = onnxruntime.SessionOptions()
        options.optimized_model_filepath = sys.argv[1]
        options.add_session_config_entry("session.save_model_format", "ORT")
        import uort
        from tests.support import graphs
        session = uort.create_session(graphs.dense(), options, prefer="cpu", isolate=True)
        result = session.run(None, graphs.rows())[0].shape
    """
    assert evaluate(code, tmp_path / "saved", env={"UORT_DISABLE": "1"}) == [3, 64]
    assert (tmp_path / "saved").read_bytes()[4:8] == b"ORTM"


def test_initializers_that_uort_did_not_see_being_added_are_never_dropped():
    code = """
        import numpy as np, onnxruntime
        options, zeros = onnxruntime.SessionOptions(), np.zeros((64, 64), "f")
        options.add_initializer("w1", value := onnxruntime.OrtValue.ortvalue_from_numpy(zeros))
        import uort
        from tests.support import graphs
        here = uort.create_session(graphs.dense(), options, prefer="cpu")
        result = [bool(here.run(["y"], graphs.rows())[0].any())]
        try:
            uort.create_session(graphs.dense(), options, prefer="cpu", isolate=True)
        except uort.UsageError as error:
            result.append("replace 'w1'" in str(error))
    """
    assert evaluate(code, env={"UORT_DISABLE": "1"}) == [False, True]
