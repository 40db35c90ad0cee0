"""GPUs as DXGI lists them on Windows, including those on no PCI bus, as in Arm laptops and VMs."""

import contextlib
import ctypes
import itertools
import struct
import uuid
from collections.abc import Iterator

from uort._host import system
from uort._host.devices import Device

_FACTORY = uuid.UUID("770aae78-f26f-4dba-a829-253c83d1b387").bytes_le
_RELEASE, _GET_DESCRIPTION, _ENUMERATE = 2, 10, 12  # Places in the tables of methods.
_DESCRIPTION = struct.Struct("<256sII40xI4x")
_SOFTWARE, _MICROSOFT = 2, 0x1414


def gpus() -> Iterator[Device]:
    """Every adapter that is not software. No Direct3D device is created."""
    factory, adapter = ctypes.c_void_p(), ctypes.c_void_p()
    with contextlib.suppress(OSError, AttributeError):
        if system.WINDOWS:
            ctypes.CDLL("dxgi.dll").CreateDXGIFactory1(_FACTORY, ctypes.byref(factory))
    if not factory:
        return
    for index in itertools.count():
        if _call(factory, _ENUMERATE, index, ctypes.byref(adapter)) < 0:
            break
        description = ctypes.create_string_buffer(_DESCRIPTION.size)
        _call(adapter, _GET_DESCRIPTION, description)
        _call(adapter, _RELEASE)
        name, vendor_id, device_id, flags = _DESCRIPTION.unpack(description.raw)
        if not flags & _SOFTWARE and vendor_id != _MICROSOFT:
            name = name.decode("utf-16-le", "replace").partition("\0")[0]
            yield Device("gpu", vendor_id, device_id, name, "WDDM")
    _call(factory, _RELEASE)


def _call(this: ctypes.c_void_p, place: int, *arguments: object) -> int:
    methods = ctypes.cast(this, ctypes.POINTER(ctypes.POINTER(ctypes.c_void_p)))[0]
    signature = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * (len(arguments) + 1))
    return int(signature(methods[place])(this, *arguments))
