"""Each GPU provider against the CPU provider, on real models."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime as ort
import pytest

import uort
from tests.support import models

pytestmark = pytest.mark.gpu

CASES = {
    "minilm": lambda: models.tokens(2, 32),
    "ocr-detector": lambda: models.image(1, 3, 320, 320),
    "ocr-recogniser": lambda: models.image(2, 3, 48, 320),
    "magika": models.file_bytes,
    "silero-vad": models.speech,
}


def assert_close(outputs, expected):
    """To within TF32, which NVIDIA's providers use by default."""
    for output, reference in zip(outputs, expected, strict=True):
        np.testing.assert_allclose(
            output, reference, rtol=0, atol=0.02 * abs(reference).max() + 1e-4
        )


@pytest.mark.parametrize("name", CASES)
def test_results_match_the_cpu_provider(provider, name):
    model, feed = models.model(name), CASES[name]()
    session = uort.create_session(model, prefer=provider, strict=True, verify=True)
    assert_close(session.run(None, feed), ort.InferenceSession(model).run(None, feed))
    assert uort.explain(session).provider == provider


def test_plain_inference_session_runs_there_from_many_threads(provider):
    model, feed = models.model("ocr-classifier"), models.image(2, 3, 48, 192)
    expected = ort.InferenceSession(model).run(None, feed)
    sessions = [ort.InferenceSession(model, providers=[provider]) for _ in range(2)]
    with ThreadPoolExecutor(4) as pool:
        for outputs in pool.map(lambda turn: sessions[turn % 2].run(None, feed), range(40)):
            assert_close(outputs, expected)
    assert {uort.explain(session).provider for session in sessions} == {provider}


def test_cuda_without_tf32_matches_to_float32(need):
    model, feed = models.model("magika"), models.file_bytes()
    session = ort.InferenceSession(model, providers=[(need("cuda"), {"use_tf32": False})])
    expected = ort.InferenceSession(model).run(None, feed)[0]
    np.testing.assert_allclose(session.run(None, feed)[0], expected, atol=1e-4)
    assert session.get_provider_options()["CUDAExecutionProvider"]["use_tf32"] == "0"


def test_tensorrt_builds_an_engine_once(need, cache_dir):
    provider, model = need("tensorrt"), models.model("ocr-classifier")
    feed, written = models.image(2, 3, 48, 192), []
    for _ in range(2):
        uort.Environment().create_session(model, prefer=provider, strict=True).run(None, feed)
        written.append({file: file.stat().st_mtime_ns for file in cache_dir.rglob("*.engine")})
    assert written[0]
    assert written[0] == written[1]
