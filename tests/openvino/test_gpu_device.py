"""OpenVINO's GPU device, computing on Intel's OpenCL runtime for processors."""

import json
import sys

import pytest

from tests.emulator import intel_gpu
from tests.support import graphs, wheels

pytestmark = pytest.mark.slow

OPENVINO, CPU = "OpenVINOExecutionProvider", "CPUExecutionProvider"

# The calls are spread over the time in which AUTO, left alone, would move from the CPU to the GPU.
CALLS = """
import json, sys, time, numpy, onnxruntime, uort
model, device_type, count = sys.argv[1:]
options = {"openvino": {"device_type": device_type, "precision": "FP32"}}
session = uort.create_session(model, prefer="openvino", provider_options=options, verify=True)
reference, errors = onnxruntime.InferenceSession(model), []
for seed in range(int(count)):
    feed = {"x": numpy.random.default_rng(seed).random((4, 64), "f")}
    errors.append(float(abs(session.run(None, feed)[0] - reference.run(None, feed)[0]).max()))
    time.sleep(0.1)
print(json.dumps([session.get_providers()[0], max(errors) < 1e-3]))
"""


def run(program, *arguments, miscomputes=False):
    command = (*intel_gpu.prefix(miscomputes=miscomputes), sys.executable, "-c", program)
    return json.loads(wheels.call(*command, *arguments).stdout.splitlines()[-1])


@pytest.mark.parametrize("device_type", ["GPU", "AUTO:GPU,CPU"])
def test_a_gpu_that_is_right_keeps_the_session(tmp_path, device_type):
    model = graphs.save(tmp_path, graphs.dense())
    assert run(CALLS, model, device_type, "5") == [OPENVINO, True]


@pytest.mark.parametrize("device_type", ["GPU", "AUTO:GPU,CPU"])
def test_no_answer_of_a_gpu_that_miscomputes_reaches_the_program(tmp_path, device_type):
    model = graphs.save(tmp_path, graphs.dense())
    assert run(CALLS, model, device_type, "150", miscomputes=True) == [CPU, True]
