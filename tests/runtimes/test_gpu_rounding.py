"""The check's tolerances against a GPU's rounding, simulated. No GPU is needed."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest

from benchmarks import rounding
from tests.support import graphs, models
from uort._model import graph
from uort._model.facts import Facts
from uort._verify import compare
from uort._verify.judgement import judge
from uort._verify.tolerance import Tolerance

HALF_INSIDE = """half (float[N] x) => (float[N] y) {
    h = Cast<to = 10>(x) s = Sigmoid(h) y = Cast<to = 1>(s)
}"""


def run(model, feed):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(model, options, ["CPUExecutionProvider"]).run(None, feed)


def accepted(got, want, model, precision):
    within = Tolerance.for_model(Facts.of(graph.read(model)), precision)
    return not compare.differences(got, want, within)


def test_a_float16_model_with_float32_outputs_is_judged_as_float16():
    want = np.linspace(0.1, 0.9, 50, dtype="f")
    rounded, model = want * np.float32(1.004), graphs.parse(HALF_INSIDE)

    assert accepted([rounded], [want], model, "float32")
    assert not accepted([rounded], [want], graphs.relu(), "float32")
    assert not accepted([want / 2], [want], model, "float32")


@pytest.mark.parametrize("precision", ["tf32", "float16"])
@pytest.mark.parametrize(
    ("name", "feed"), [("silero-vad", models.speech()), ("minilm-int8", models.tokens(1, 16))]
)
def test_rounding_is_accepted_and_a_wrong_answer_is_not(name, feed, precision):
    model = models.model(name).read_bytes()
    want, got = (
        run(model, feed),
        run(rounding.rounded(onnx.load_from_string(model), precision), feed),
    )

    assert not accepted(got, want, model, "float32")
    assert accepted(got, want, model, precision)
    # As WebGPU's 0.03 for Silero's 0.94.
    assert not accepted([got[0] / 30, *got[1:]], want, model, precision)


def test_a_mask_may_differ_at_its_edge_but_not_vanish():
    def mask(feed):
        return [1 / (1 + np.exp(np.float32(-500) * (feed["x"] - 1)))]

    feed = {"x": np.float32([1, *[1.1] * 999])}
    want = mask(feed)
    edge = np.concatenate([want[0][:1] + np.float32(0.3), want[0][1:]])
    how = {"names": ["y"], "facts": Facts(nodes=9), "within": Tolerance.of("tf32", 9)}

    assert judge([edge], want, feed, **how, reference=mask).result == "unclear"
    assert judge([0 * edge], want, feed, **how, reference=mask).result == "wrong"
