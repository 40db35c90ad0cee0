"""CUDA memory, `fork` and PyTorch. Each test has a new process, since order matters."""

import importlib.util
import json
import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.gpu

CONVOLUTION = """
import numpy, onnxruntime, uort
from uort._model import samples
model, (feed, expected) = samples.convolution(), samples.convolution_case()
(name, x), = feed.items()
def on_cuda():
    return uort.create_session(model, prefer="cuda", strict=True)
def right(output):
    return bool(numpy.allclose(output, expected, atol=1e-2 * abs(expected).max()))
"""

PYTORCH = """
import torch
ones = torch.ones(1, 1, 4, 4, device="cuda")
theirs = torch.nn.functional.conv2d(ones, ones).item()
"""
OURS = f"{CONVOLUTION}\nours = right(on_cuda().run(None, feed)[0])\n"


def evaluate(code):
    program = f"{code}\nimport json; print(json.dumps(result))"
    return json.loads(subprocess.check_output([sys.executable, "-c", program]).splitlines()[-1])


@pytest.fixture
def pytorch(need):
    need("cuda")
    if importlib.util.find_spec("torch") is None:
        pytest.skip("PyTorch is not installed")


def test_io_binding_keeps_tensors_on_the_gpu(need):
    need("cuda")
    code = f"""{CONVOLUTION}
value = onnxruntime.OrtValue.ortvalue_from_numpy(x, "cuda", 0)  # Before any session.
session = on_cuda()
binding = session.io_binding()
binding.bind_ortvalue_input(name, value)
binding.bind_output(session.get_outputs()[0].name, "cuda")
session.run_with_iobinding(binding)
(output,) = binding.get_outputs()
result = output.device_name(), right(output.numpy())
"""
    assert evaluate(code) == ["cuda", True]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
def test_a_child_forked_after_the_import_can_use_cuda(need):
    need("cuda")
    code = f"""{CONVOLUTION}
import json
import os
import subprocess
import sys
onnxruntime.get_available_providers()
if (child := os.fork()) == 0:
    os._exit(0 if right(on_cuda().run(None, feed)[0]) else 1)
result = os.waitpid(child, 0)[1]
"""
    assert evaluate(code) == 0


@pytest.mark.parametrize("order", [PYTORCH + OURS, OURS + PYTORCH], ids=["first", "later"])
@pytest.mark.usefixtures("pytorch")
def test_pytorch_and_cuda_both_convolve_whichever_is_imported_first(order):
    assert evaluate(f"{order}\nresult = ours, theirs") == [True, 16]


@pytest.mark.usefixtures("pytorch")
def test_a_pytorch_tensor_is_bound_without_a_copy():
    code = f"""{CONVOLUTION}
import torch
tensor, session = torch.from_numpy(x).cuda(), on_cuda()
torch.cuda.synchronize()
binding = session.io_binding()
binding.bind_input(name, "cuda", 0, numpy.float32, x.shape, tensor.data_ptr())
binding.bind_output(session.get_outputs()[0].name)
session.run_with_iobinding(binding)
result = right(binding.copy_outputs_to_cpu()[0])
"""
    assert evaluate(code) is True
