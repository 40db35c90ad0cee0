"""UORT's tolerances against a real GPU's rounding: a right provider must pass the check."""

import onnx
import onnxruntime
import pytest

import uort
from tests.support import models

pytestmark = pytest.mark.gpu

INPUTS = {
    "magika": models.file_bytes,
    "ocr-classifier": lambda seed: models.image(2, 3, 48, 192, seed=seed),
    "ocr-detector": lambda seed: models.image(1, 3, 320, 320, seed=seed),
}


def assert_passes_every_check(model, name, provider, options):
    session = uort.create_session(
        model, prefer=provider, provider_options={provider: options}, strict=True, verify="always"
    )
    for seed in range(5):
        session.run(None, INPUTS[name](seed))
    found = uort.explain(session)
    assert (found.provider, found.check, found.diverted_calls) == (provider, "right", 0), found
    return found


@pytest.mark.parametrize("name", INPUTS)
def test_tf32_passes(need, name):
    found = assert_passes_every_check(models.model(name), name, need("cuda"), {"use_tf32": True})
    if found.precision != "tf32":
        pytest.skip("this GPU has no TF32")


@pytest.mark.parametrize("name", INPUTS)
def test_a_model_converted_to_float16_passes(provider, name, tmp_path):
    from onnxruntime.transformers.float16 import convert_float_to_float16

    # The detector has variances of 1e8, beyond float16, until they are folded into its weights.
    folding = onnxruntime.SessionOptions()
    folding.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    folding.optimized_model_filepath = str(tmp_path / "folded.onnx")
    onnxruntime.InferenceSession(models.model(name), folding, ["CPUExecutionProvider"])
    halved = convert_float_to_float16(onnx.load(tmp_path / "folded.onnx"), keep_io_types=True)
    assert_passes_every_check(halved.SerializeToString(), name, provider, {})


@pytest.mark.parametrize("name", INPUTS)
def test_tensorrts_float16_passes(need, name):
    options = {"trt_fp16_enable": True}
    found = assert_passes_every_check(models.model(name), name, need("tensorrt"), options)
    assert found.precision == "float16"
