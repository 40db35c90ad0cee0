import gzip
import pickle

import numpy as np
import onnxruntime
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as upstream

import uort
from tests.support import graphs
from tests.support.sessions import OPENVINO, needs_openvino, outcomes

LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 90405214\n"
FUTURE = graphs.parse("g (float[1] x) => (float[1] y) { y = Relu(x) }", opset=99)
UNKNOWN = graphs.parse("g (float[1] x) => (float[1] y) { y = Frobnicate(x) }")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (graphs.dense()[:5000], "is truncated"),
        (b"\xef\xbb\xbf\n<!DOCTYPE html><html>", "is an HTML page"),
        (LFS, "is a git-lfs pointer.*git lfs pull"),
        (gzip.compress(graphs.dense()), "is a gzip archive"),
        (b"just some words", "is not an ONNX model"),
        (FUTURE, "uses opset 99, which is too new for ONNX Runtime"),
        (UNKNOWN, "is not valid: .*Frobnicate"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_a_bad_model_gets_one_error_that_names_the_cause(tmp_path, content, cause, capfd, recwarn):
    for model in (content, graphs.save(tmp_path, content)):
        with pytest.raises(uort.ModelError, match=cause):
            uort.create_session(model)
    assert "uort:" not in capfd.readouterr().err
    assert not recwarn


def test_a_path_that_is_no_model(tmp_path):
    with pytest.raises(uort.ModelError, match=r"nothing\.onnx does not exist"):
        uort.create_session(tmp_path / "nothing.onnx")
    model = graphs.save_with_external_data(tmp_path, graphs.dense())
    with pytest.raises(uort.ModelError, match=r"is a folder, not a model. Fix: pass .*model\.onnx"):
        uort.create_session(tmp_path)
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(uort.ModelError, match=r"weights\.bin, which is missing"):
        uort.create_session(model)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"prefer": "cdua"}, "no provider named 'cdua'. Fix: did you mean 'CUDAExecutionProvider'"),
        ({"prefer": 3}, "prefer must be"),
        ({"provider_options": {"device_id": 1}}, "must map each provider"),
        ({"verify": "sometimes"}, "verify must be"),
        ({"sess_options": ["cpu"]}, "must be a SessionOptions"),
    ],
)
def test_a_bad_argument(arguments, cause):
    with pytest.raises(uort.UsageError, match=cause):
        uort.create_session(graphs.dense(), **arguments)


X = graphs.rows()["x"]


@needs_openvino
@pytest.mark.parametrize("isolate", [False, True])
def test_a_bad_input_is_named_and_costs_the_provider_nothing(isolate):
    session = uort.create_session(graphs.dense(), prefer="openvino", verify=True, isolate=isolate)
    for _ in ("before the check", "after it"):
        for names, feed, cause in [
            (None, {"z": X}, r"no input 'z'; its inputs are \['x'\]"),
            (None, {}, r"the input 'x' \(float32 \[N, 64\]\) is missing"),
            (None, {"x": X[:, :5]}, r"must have the shape \[N, 64\], not \[3, 5\]"),
            (None, {"x": X[0]}, r"must have the shape \[N, 64\], not \[64\]"),
            (None, {"x": X.astype("d")}, "must be float32, not float64"),
            (None, [X], "must be a dict"),
            (["out"], {"x": X}, "no output 'out'"),
        ]:
            with pytest.raises(uort.InputError, match=cause):
                session.run(names, feed)
        session.run(None, {"x": X})
    assert outcomes(session) == {"openvino": "running"}


@needs_openvino
def test_an_input_that_cpu_rejects_too_is_the_callers_mistake():
    text = "g (float[N] x, int64[2] s) => (float[A, B] y) { r = Relu(x) y = Reshape(r, s) }"
    session = uort.create_session(graphs.parse(text), prefer="openvino", verify=False)
    with pytest.raises(Exception, match="cannot be reshaped"):
        session.run(None, {"x": np.ones(6, "f"), "s": np.array([4, 4])})
    assert outcomes(session) == {"openvino": "running"}


@needs_openvino
def test_errors_keep_the_class_that_upstream_raises_and_can_be_pickled(tmp_path):
    with pytest.raises(upstream.NoSuchFile):
        onnxruntime.InferenceSession(tmp_path / "nothing.onnx", providers=[OPENVINO])
    session = onnxruntime.InferenceSession(graphs.dense(), providers=[OPENVINO])
    with pytest.raises(upstream.InvalidArgument) as caught:
        session.run(None, {"x": X[0]})
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy)) == (caught.type, str(caught.value))
