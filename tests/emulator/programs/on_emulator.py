"""What every program in the lab begins with. It also runs where UORT is not installed."""

import ctypes

import numpy as np
import onnxruntime as ort

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"

if not (uort := getattr(ort, "uort", None)):
    ort.preload_dlls()

gpu = ctypes.CDLL("libcuda.so.1")
"""The driver. README.md lists the `fakecuda_*` functions that it has for tests."""
gpu.fakecuda_bytes.restype = gpu.fakecuda_launches.restype = ctypes.c_long

_rng = np.random.default_rng(0)


def rand(*shape):
    """A float32 array, which is the same in each run of the program."""
    return _rng.standard_normal(shape, np.float32)


def on_gpu(array, device_id=0):
    """A copy of the array in GPU memory."""
    return ort.OrtValue.ortvalue_from_numpy(array, "cuda", device_id)


def from_the_list():
    """CUDA and the CPU provider, taken from the list, so that UORT chooses and checks."""
    return [name for name in ort.get_available_providers() if name in (CUDA, CPU)]


def is_right(model, x, y):
    """Whether `y` is the CPU provider's first output for the input `x`."""
    expected = ort.InferenceSession(model, providers=[CPU]).run(None, {"x": x})[0]
    return bool(np.allclose(y, expected, atol=1e-4))


def answers(session, model, x):
    """Whether the session gives the right first output for the input `x`."""
    return is_right(model, x, session.run(None, {"x": x})[0])


def run_bound(session, x):
    """The output `y` of a call whose input and output are bound to GPU memory."""
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", on_gpu(x))
    binding.bind_output("y", "cuda")
    session.run_with_iobinding(binding)
    return binding.get_outputs()[0].numpy()
