"""GPUs as NVIDIA's management library lists them, which it does in containers and under WSL too."""

import contextlib
import ctypes
from typing import NamedTuple

from uort._host import system

VENDOR_ID = 0x10DE


class Card(NamedTuple):
    """One GPU."""

    name: str
    capability: int
    """Its compute capability times ten."""
    driver_version: str
    cuda: int
    """The newest major release of CUDA that the driver runs, or 0 if it does not say."""


def cards() -> list[Card]:
    """In PCI bus order. There are none unless the driver answers."""
    name = "nvml.dll" if system.WINDOWS else "libnvidia-ml.so.1"
    with contextlib.suppress(OSError, AttributeError):
        if not (nvml := ctypes.CDLL(name)).nvmlInit_v2():
            try:
                return _ask(nvml)
            finally:
                nvml.nvmlShutdown()
    return []


def series(driver_version: str) -> int:
    """The driver's series, such as 581 for `581.29`, which Windows writes as `32.0.15.8129`."""
    parts = [int(part) for part in driver_version.split(".") if part.isdigit()] or [0]
    return parts[2] % 10 * 100 + parts[3] // 100 if len(parts) == 4 else parts[0]


def _newest_cuda() -> int:
    """Forward-compatible libraries let an old driver run a later CUDA. Asking starts no device."""
    release = ctypes.c_int()
    with contextlib.suppress(OSError, AttributeError):
        cuda = ctypes.CDLL("nvcuda.dll" if system.WINDOWS else "libcuda.so.1")
        cuda.cuDriverGetVersion(ctypes.byref(release))
    return release.value // 1000


def _ask(nvml: ctypes.CDLL) -> list[Card]:
    version, name = ctypes.create_string_buffer(96), ctypes.create_string_buffer(96)
    count, major, minor, gpu = ctypes.c_uint(), ctypes.c_int(), ctypes.c_int(), ctypes.c_void_p()
    nvml.nvmlSystemGetDriverVersion(version, len(version))
    nvml.nvmlDeviceGetCount_v2(ctypes.byref(count))
    found = []
    for index in range(count.value):
        if not (
            nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(gpu))
            or nvml.nvmlDeviceGetCudaComputeCapability(gpu, *map(ctypes.byref, (major, minor)))
            or nvml.nvmlDeviceGetName(gpu, name, len(name))
        ):
            texts = [text.value.decode(errors="replace") for text in (name, version)]
            found.append(Card(texts[0], major.value * 10 + minor.value, texts[1], _newest_cuda()))
    return found
