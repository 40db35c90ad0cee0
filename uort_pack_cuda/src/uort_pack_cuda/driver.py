"""The NVIDIA driver and its GPUs, read through NVML.

NVML comes with the driver. Unlike CUDA, it may be used before a `fork` and reserves no GPU memory.
"""

import ctypes
import functools
from collections.abc import Iterator
from typing import Literal, NamedTuple

from . import build

Failure = Literal["absent", "not-loaded", "mismatch", "no-access", "broken"]

_LIBRARY = "nvml.dll" if build.FOR_WINDOWS else "libnvidia-ml.so.1"
_CUDA_LIBRARY = "nvcuda.dll" if build.FOR_WINDOWS else "libcuda.so.1"
_FAILURES: dict[int, Failure] = {4: "no-access", 9: "not-loaded", 17: "no-access", 18: "mismatch"}


class Gpu(NamedTuple):
    """One GPU."""

    name: str
    capability: int
    """Its compute capability times ten."""
    uuid: str = ""

    def __str__(self) -> str:
        return f"{self.name} (compute capability {build.spelt(self.capability)})"


class Driver(NamedTuple):
    """A working driver."""

    version: str
    gpus: tuple[Gpu, ...]
    """Those that this process may use, in PCI bus order, whatever CUDA's variables say."""

    def runs(self, cuda: int) -> bool:
        """Whether it runs programs built for a major release of CUDA.

        An older series does too, under the library of NVIDIA's forward-compatibility package.
        """
        series = int(self.version.partition(".")[0])
        return series >= build.OLDEST_DRIVER[cuda] or _library_release() >= cuda


class NoDriver(NamedTuple):
    """Why the driver does not answer."""

    failure: Failure
    detail: str = ""


@functools.cache
def read() -> Driver | NoDriver:
    """Ask the driver, once in a process."""
    try:
        nvml = ctypes.CDLL(_LIBRARY)
    except OSError:
        return NoDriver("absent", _LIBRARY)
    try:
        if status := nvml.nvmlInit_v2():
            return NoDriver(_FAILURES.get(status, "broken"), f"NVML error {status}")
        try:
            version = ctypes.create_string_buffer(96)
            if status := nvml.nvmlSystemGetDriverVersion(version, len(version)):
                return NoDriver("broken", f"NVML error {status}")
            if not version.value.partition(b".")[0].isdigit():
                return NoDriver("broken", f"it gives its version as {version.value!r}")
            return Driver(_text(version.value), tuple(_gpus(nvml)))
        finally:
            nvml.nvmlShutdown()
    except AttributeError as error:  # A function is missing.
        return NoDriver("broken", str(error))


def capabilities_by_ordinal() -> list[int] | None:
    """The compute capability behind each `device_id`, from CUDA itself, which this initialises."""
    try:
        cuda = ctypes.CDLL(_CUDA_LIBRARY)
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


def _library_release() -> int:
    """The major release of CUDA that the driver's library reports. This does not start CUDA."""
    version = ctypes.c_int()
    try:
        failed = ctypes.CDLL(_CUDA_LIBRARY).cuDriverGetVersion(ctypes.byref(version))
    except (OSError, AttributeError):
        return 0
    return 0 if failed else version.value // 1000


def _gpus(nvml: ctypes.CDLL) -> Iterator[Gpu]:
    count, major, minor = ctypes.c_uint(), ctypes.c_int(), ctypes.c_int()
    nvml.nvmlDeviceGetCount_v2(ctypes.byref(count))
    for index in range(count.value):
        gpu = ctypes.c_void_p()
        # A GPU that a scheduler withheld, or that has failed, is hidden from CUDA too.
        if nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(gpu)):
            continue
        if nvml.nvmlDeviceGetCudaComputeCapability(gpu, ctypes.byref(major), ctypes.byref(minor)):
            continue
        name, uuid = ctypes.create_string_buffer(96), ctypes.create_string_buffer(96)
        nvml.nvmlDeviceGetName(gpu, name, len(name))
        nvml.nvmlDeviceGetUUID(gpu, uuid, len(uuid))
        capability = major.value * 10 + minor.value
        yield Gpu(_text(name.value) or "NVIDIA GPU", capability, _text(uuid.value))


def _text(raw: bytes) -> str:
    return raw.decode(errors="replace")
