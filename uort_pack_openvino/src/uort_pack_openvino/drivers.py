"""Reads the versions of Intel's GPU and NPU drivers, which compile the models that they run."""

import contextlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from uort.packs import ProviderError, find_library

# Linux keeps these in user space, where they are updated apart from the kernel's module.
_LIBRARIES = {
    "gpu": ("libze_intel_gpu.so.1", "libigc.so.2", "libigc.so.1"),
    "npu": ("libze_intel_npu.so.1", "libze_intel_vpu.so.1", "libnpu_driver_compiler.so"),
}
OPENCL_VENDORS = Path("/etc/OpenCL/vendors")


def versions(devices: Iterable[Any]) -> dict[str, str]:
    """Return values that change when the driver of one of these devices does. It loads nothing."""
    found = {}
    for device in devices:
        if version := device.driver_version():
            found[f"driver for {device.vendor_id:x}:{device.device_id:04x}"] = version
        for name in (*_LIBRARIES[device.kind], *(_opencl() if device.kind == "gpu" else ())):
            with contextlib.suppress(OSError, ProviderError):
                if file := find_library(name, system=True):
                    status = file.stat()  # The OpenCL driver's name has no version in it.
                    found[Path(name).name] = f"{status.st_size} bytes, {status.st_mtime:.0f}"
    return found


def _opencl() -> list[str]:
    """List Intel's OpenCL drivers, each as a path or a bare name."""
    names = []
    for file in sorted(OPENCL_VENDORS.glob("intel*.icd")):
        with contextlib.suppress(OSError, ValueError):
            names.append(file.read_text().strip())
    return names
