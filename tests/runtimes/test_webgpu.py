"""An adopted plugin really computing: WebGPU, on the Vulkan driver that runs on a CPU."""

import json

import pytest

from tests import emulator
from tests.runtimes.support import PROVIDERS
from tests.support import models

pytestmark = pytest.mark.wheels

WEBGPU = "WebGpuExecutionProvider"

CONVOLUTION = """
import numpy, onnxruntime, uort
from uort._model import samples
model, (feed, expected) = samples.convolution(), samples.convolution_case()
def error(session):
    return float(abs(session.run(None, feed)[0] - expected).max())
"""


@pytest.fixture(scope="module")
def lavapipe():
    return emulator.lavapipe()


def test_it_is_listed_ahead_of_the_cpu_provider_with_its_device(webgpu, lavapipe):
    found = webgpu.evaluate(PROVIDERS, env=lavapipe)
    assert found["listed"][0] == WEBGPU
    assert found["webgpu"]["devices"][0].startswith("device_id 0: ")


def test_it_runs_a_model_in_this_process_and_in_a_worker(webgpu, lavapipe):
    code = f"""{CONVOLUTION}
options = {{"preferredLayout": "NCHW", "enableGraphCapture": False, "device_id": 0}}
sessions = [
    onnxruntime.InferenceSession(model, providers=[({WEBGPU!r}, options)]),
    uort.create_session(model, prefer="webgpu", strict=True, isolate=True),
]
result = [(error(session) < 1e-4, uort.explain(session).provider) for session in sessions]
numbered = onnxruntime.InferenceSession(model, providers=[({WEBGPU!r}, {{"device_id": 1}})])
result.append(str(uort.explain(numbered)))
"""
    plain, isolated, numbered = webgpu.evaluate(code, env=lavapipe)
    assert plain == isolated == [True, WEBGPU]
    assert numbered.startswith(f"Runs on {WEBGPU}")
    assert "device_id has no effect: to choose a GPU, set powerPreference" in numbered


def test_sessions_come_run_and_go_in_parallel_threads(webgpu, lavapipe):
    code = f"""{CONVOLUTION}
from concurrent.futures import ThreadPoolExecutor
def work(_):
    session = uort.create_session(model, prefer="webgpu", strict=True, quiet=True)
    return max(error(session) for _ in range(20)) < 1e-4, uort.explain(session).provider
result = list(ThreadPoolExecutor(6).map(work, range(24)))
"""
    assert webgpu.evaluate(code, env=lavapipe) == [[True, WEBGPU]] * 24


def test_its_wrong_answer_for_silero_vad_is_caught(webgpu, lavapipe):
    code = """
import json, sys, numpy, onnxruntime, uort
model = sys.argv[1]
feed = {name: numpy.array(*value) for name, value in json.loads(sys.argv[2]).items()}
sessions = [
    onnxruntime.InferenceSession(model),
    uort.create_session(model, prefer=["webgpu"], verify=False),
    uort.create_session(model, prefer=["webgpu"], verify=True),
]
result = [session.run(None, feed)[0].item() for session in sessions]
result += [uort.explain(sessions[2]).provider, uort.explain(sessions[2]).attempts[0].reason]
"""
    feed = {name: (value.tolist(), value.dtype.name) for name, value in models.speech().items()}
    right, unchecked, checked, provider, reason = webgpu.evaluate(
        code, models.model("silero-vad"), json.dumps(feed), env=lavapipe
    )
    assert abs(unchecked - right) > 0.5, "the plugin no longer gets this model wrong"
    assert (checked, provider) == (pytest.approx(right, abs=1e-5), "CPUExecutionProvider")
    assert "where the CPU provider has" in reason


def test_it_runs_under_a_carried_runtime(cuda, webgpu, lavapipe, tmp_path):
    for part in webgpu.site_packages.glob("onnxruntime_ep_webgpu*"):
        (tmp_path / part.name).symlink_to(part)
    code = f"""{CONVOLUTION}
session = uort.create_session(model, prefer="webgpu", strict=True)
result = onnxruntime.get_device(), error(session) < 1e-4, uort.explain(session).provider
"""
    env = lavapipe | {"PYTHONPATH": tmp_path, "UORT_RUNTIME": "cuda"}
    assert cuda.evaluate(code, env=env) == ["GPU", True, WEBGPU]
