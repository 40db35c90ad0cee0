"""Reads NVIDIA's driver version and its GPUs, through its management library, NVML.

NVML comes with the driver, and answers in containers and under WSL too. Unlike CUDA, it may be
used before a `fork`, and it reserves no GPU memory.
"""

import contextlib
import ctypes
import functools
from collections.abc import Iterator
from typing import Literal, NamedTuple

from uort._host import system

VENDOR_ID = 0x10DE
CUDA_LIBRARY = "nvcuda.dll" if system.WINDOWS else "libcuda.so.1"

Cause = Literal["absent", "not-loaded", "mismatch", "no-access", "broken"]

_LIBRARY = "nvml.dll" if system.WINDOWS else "libnvidia-ml.so.1"
_CAUSES: dict[int, Cause] = {4: "no-access", 9: "not-loaded", 17: "no-access", 18: "mismatch"}
_TEXT_SIZE = 96


class Gpu(NamedTuple):
    """One of NVIDIA's GPUs."""

    name: str
    capability: int
    """Its compute capability times ten."""
    uuid: str = ""

    def __str__(self) -> str:
        return f"{self.name} (compute capability {self.capability / 10:.1f})"


class Driver(NamedTuple):
    """A working NVIDIA driver: its version and its GPUs."""

    version: str
    gpus: tuple[Gpu, ...]
    """Those that this process may use, in PCI bus order, whatever CUDA's variables say."""


class NoDriver(NamedTuple):
    """The reason why NVIDIA's driver does not answer."""

    cause: Cause
    detail: str = ""


@functools.cache
def read() -> Driver | NoDriver:
    """Ask the driver for its version and its GPUs. It is asked once in a process."""
    try:
        nvml = ctypes.CDLL(_LIBRARY)
    except OSError:
        return NoDriver("absent", _LIBRARY)
    try:
        if status := nvml.nvmlInit_v2():
            return NoDriver(_CAUSES.get(status, "broken"), f"NVML error {status}")
        try:
            return _describe(nvml)
        finally:
            nvml.nvmlShutdown()
    except AttributeError as error:  # A function is missing.
        return NoDriver("broken", str(error))


def newest_cuda() -> int:
    """Return the newest major release of CUDA that the driver runs, or 0 if it does not say.

    NVIDIA's forward-compatibility package lets an old driver run a later CUDA, so this asks CUDA's
    own driver library. That starts no device.
    """
    release = ctypes.c_int()
    with contextlib.suppress(OSError, AttributeError):
        ctypes.CDLL(CUDA_LIBRARY).cuDriverGetVersion(ctypes.byref(release))
    return release.value // 1000


def series(driver_version: str) -> int:
    """Return a driver's series: 581 for `581.29`, which Windows writes as `32.0.15.8129`."""
    parts = [int(part) for part in driver_version.split(".") if part.isdigit()] or [0]
    return parts[2] % 10 * 100 + parts[3] // 100 if len(parts) == 4 else parts[0]


def _describe(nvml: ctypes.CDLL) -> Driver | NoDriver:
    version = ctypes.create_string_buffer(_TEXT_SIZE)
    if status := nvml.nvmlSystemGetDriverVersion(version, _TEXT_SIZE):
        return NoDriver("broken", f"NVML error {status}")
    if not version.value.partition(b".")[0].isdigit():
        return NoDriver("broken", f"it gives its version as {version.value!r}")
    return Driver(_text(version.value), tuple(_gpus(nvml)))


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
        name, uuid = (ctypes.create_string_buffer(_TEXT_SIZE) for _ in range(2))
        nvml.nvmlDeviceGetName(gpu, name, _TEXT_SIZE)
        nvml.nvmlDeviceGetUUID(gpu, uuid, _TEXT_SIZE)
        capability = major.value * 10 + minor.value
        yield Gpu(_text(name.value) or "NVIDIA GPU", capability, _text(uuid.value))


def _text(raw: bytes) -> str:
    return raw.decode(errors="replace")
