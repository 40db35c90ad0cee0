"""Asks CUDA's driver library about this process's own use of CUDA."""

import ctypes
from typing import NamedTuple

from uort.hardware import nvml

from . import build


class Context(NamedTuple):
    """The state of this thread's CUDA context."""

    status: int
    """0, or the code of the error that any call would now give."""
    free_bytes: int


def runs(driver: nvml.Driver, cuda: int) -> bool:
    """Say whether the driver runs programs built for a major release of CUDA."""
    return nvml.series(driver.version) >= build.OLDEST_DRIVER[cuda] or nvml.newest_cuda() >= cuda


def is_started() -> bool:
    """Say whether this process has started CUDA and found a GPU. Asking starts nothing."""
    cuda, count = _if_loaded(), ctypes.c_int()
    return cuda is not None and not cuda.cuDeviceGetCount(ctypes.byref(count)) and count.value > 0


def context() -> Context | None:
    """Return the state of this thread's context, or None if CUDA is not in use. It never waits."""
    if (cuda := _if_loaded()) is None or not is_started():
        return None
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    return Context(cuda.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total)), free.value)


def capabilities_by_ordinal() -> list[int] | None:
    """Start CUDA, and ask it for the compute capability behind each `device_id`."""
    try:
        cuda = ctypes.CDLL(nvml.CUDA_LIBRARY)
    except OSError:
        return None
    count, device, major, minor = (ctypes.c_int() for _ in range(4))
    if cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count)):
        return None
    found = []
    for ordinal in range(count.value):
        if cuda.cuDeviceGet(ctypes.byref(device), ordinal):
            return None
        if cuda.cuDeviceComputeCapability(ctypes.byref(major), ctypes.byref(minor), device):
            return None
        found.append(major.value * 10 + minor.value)
    return found


def _if_loaded() -> ctypes.CDLL | None:
    from uort.packs import find_library  # Too slow an import for `import onnxruntime`.

    return ctypes.CDLL(nvml.CUDA_LIBRARY) if find_library(nvml.CUDA_LIBRARY) else None
