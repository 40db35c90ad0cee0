"""CUDA's memory, graphs and errors, `fork`, PyTorch and CuPy.

Each test has a new process, since order matters. One of them fills the GPU for a moment, and one
makes it fault, which the driver notes in the system's log.
"""

import importlib.util
import json
import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.gpu

CONVOLUTION = """
import ctypes, os, numpy, onnxruntime, uort
from uort._model import samples
model, (feed, expected) = samples.convolution(), samples.convolution_case()
(name, x), = feed.items()
CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
def on_gpu(array):
    return onnxruntime.OrtValue.ortvalue_from_numpy(array, "cuda", 0)
def listed(**options):
    return onnxruntime.InferenceSession(model, providers=[(CUDA, options), CPU])
def on_cuda(**settings):
    return uort.create_session(model, prefer="cuda", strict=True, **settings)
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
    output = subprocess.check_output([sys.executable, "-c", program])
    return json.loads(output.splitlines()[-1])


@pytest.fixture
def pytorch(need):
    need("cuda")
    if importlib.util.find_spec("torch") is None:
        pytest.skip("PyTorch is not installed")


def test_io_binding_keeps_tensors_on_the_gpu(need):
    need("cuda")
    code = f"""{CONVOLUTION}
value = on_gpu(x)  # Before any session.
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


TENSORS = {
    "torch": """
import torch
given, out = torch.from_numpy(x).cuda(), torch.zeros(expected.shape, device="cuda")
addresses, wait, to_host = (given.data_ptr(), out.data_ptr()), torch.cuda.synchronize, out.cpu
""",
    "cupy": """
import cupy
given, out = cupy.asarray(x), cupy.zeros(expected.shape, "f")
addresses, wait, to_host = (given.data.ptr, out.data.ptr), cupy.cuda.Device().synchronize, out.get
""",
}


@pytest.mark.parametrize("library", TENSORS)
def test_another_librarys_tensors_are_bound_without_a_copy(need, library):
    need("cuda")
    if importlib.util.find_spec(library) is None:
        pytest.skip(f"{library} is not installed")
    code = f"""{CONVOLUTION}{TENSORS[library]}
session, result = on_cuda(verify="always"), []
binding = session.io_binding()
binding.bind_input(name, "cuda", 0, numpy.float32, x.shape, addresses[0])
binding.bind_output("y", "cuda", 0, numpy.float32, expected.shape, addresses[1])
for _ in range(3):
    out *= 0
    wait()
    session.run_with_iobinding(binding)
    result.append(right(numpy.asarray(to_host())))
"""
    assert evaluate(code) == [True] * 3


def test_a_checked_session_replays_its_cuda_graph(need):
    need("cuda")
    code = f"""{CONVOLUTION}
session = on_cuda(verify="always", provider_options={{"cuda": {{"enable_cuda_graph": True}}}})
given, out, binding, result = on_gpu(x), on_gpu(expected), session.io_binding(), []
binding.bind_ortvalue_input(name, given)
binding.bind_ortvalue_output("y", out)
for scale in range(1, 6):
    given.update_inplace(x * scale)
    session.run_with_iobinding(binding)
    result.append(right(out.numpy() / scale))
"""
    assert evaluate(code) == [True] * 5


def test_a_gpu_is_chosen_as_upstream_chooses_it(need):
    need("cuda")
    code = f"""
import os
visible = os.environ.get("CUDA_VISIBLE_DEVICES", "0")
os.environ["CUDA_VISIBLE_DEVICES"] = ""
{CONVOLUTION}
result = [CUDA in onnxruntime.get_available_providers()]
os.environ["CUDA_VISIBLE_DEVICES"] = visible
result += listed().get_providers()[0] == CUDA, right(on_gpu(expected).numpy())
os.environ["CUDA_VISIBLE_DEVICES"] = ""  # Too late: CUDA has started.
result += listed().get_providers()[0] == CUDA, listed(device_id=-1).get_providers() == [CPU]
"""
    assert evaluate(code) == [False, True, True, True, True]


def test_a_full_gpu_is_not_held_against_the_model(need):
    need("cuda")
    code = f"""{CONVOLUTION}
import importlib
pack = importlib.import_module(f"uort_pack_{{uort.explain(on_cuda()).runtime.name}}.libraries")
cudart, held, size = ctypes.CDLL(str(pack.runtime_library())), [], 2**30
while size >= 2**20:
    pointer = ctypes.c_void_p()
    if cudart.cudaMalloc(ctypes.byref(pointer), ctypes.c_size_t(size)):
        size //= 2
    else:
        held.append(pointer)
cudart.cudaGetLastError()
full = listed()
result = [right(full.run(None, feed)[0])]
for pointer in held:
    cudart.cudaFree(pointer)
result.append(CUDA in uort.create_session(model).get_providers())
"""
    assert evaluate(code) == [True, True]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
def test_a_fork_after_another_library_started_cuda_costs_only_that_child(need):
    need("cuda")
    code = f"""{CONVOLUTION}
ctypes.CDLL("libcuda.so.1").cuInit(0)
if (child := os.fork()) == 0:
    os._exit(0 if right(listed().run(None, feed)[0]) else 1)
result = os.waitpid(child, 0)[1], listed().get_providers()[0] == CUDA
"""
    assert evaluate(code) == [0, True]


def test_after_a_fault_the_gpu_is_lost_to_that_process_alone(need):
    need("cuda")
    code = f"""{CONVOLUTION}
import contextlib
session = on_cuda(verify=False)
binding = session.io_binding()
binding.bind_input(name, "cuda", 0, numpy.float32, x.shape, 4096)  # No memory is there.
binding.bind_output("y")
with contextlib.suppress(Exception):
    session.run_with_iobinding(binding)
later = listed()
result = right(later.run(None, feed)[0]), uort.explain(later).attempts[0].fix
"""
    answered, fix = evaluate(code)
    assert answered
    assert "restart the program" in fix
    assert evaluate(f"{OURS}\nresult = ours") is True
