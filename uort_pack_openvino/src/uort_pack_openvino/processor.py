"""Lets Intel's plugin use an x86-64 processor that Intel did not make.

OpenVINO's CPU device runs on any of them, but the plugin offers it only for a processor whose
vendor id is Intel's, and no option changes that. ONNX Runtime cannot pair a plugin with a device
from Python either. So its record of the processor reads "Intel" while the plugin is registered,
and is put back straight after. OpenVINO picks its kernels by CPUID, which this does not touch.
"""

import contextlib
import ctypes
from collections.abc import Iterator
from typing import Any

INTEL = 0x8086
UNSUPPORTED = (
    "OpenVINO runs on this processor, which is not Intel's, through a workaround that Intel does "
    "not support"
)


def foreign() -> Any | None:
    """Return ONNX Runtime's record of the processor if it is not Intel's, or else None."""
    import onnxruntime

    kind = onnxruntime.OrtHardwareDeviceType.CPU
    devices = (offer.device for offer in onnxruntime.get_ep_devices())
    processor = next((device for device in devices if device.type == kind), None)
    return processor if processor and processor.vendor_id != INTEL else None


@contextlib.contextmanager
def accepted_by_plugin() -> Iterator[None]:
    """Have the processor pass for Intel's during the block, unless its record is unfamiliar."""
    processor = foreign()
    record = _record(processor) if processor else None
    if record is None:
        yield
        return
    vendor, record[1] = record[1], INTEL
    try:
        yield
    finally:
        record[1] = vendor


def _record(device: Any) -> "ctypes.Array[ctypes.c_uint32] | None":
    """The first three fields of an `OrtHardwareDevice`, if they read as its properties do."""
    # pybind11 keeps the address of the C++ object directly after Python's object header.
    if not any(base.__name__ == "pybind11_object" for base in type(device).__mro__):
        return None
    address = ctypes.c_void_p.from_address(id(device) + object.__basicsize__).value
    if not address:
        return None
    record = (ctypes.c_uint32 * 3).from_address(address)
    expected = [int(device.type), device.vendor_id, device.device_id]
    return record if list(record) == expected else None
