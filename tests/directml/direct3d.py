"""Makes Wine's Direct3D 12, in this process, share and lose its device as Windows does."""

import ctypes
import uuid

_DEVICE_ID = uuid.UUID("189819f1-1db6-4b57-be54-1821339b85f7").bytes_le
_QUERY_INTERFACE, _GET_DEVICE_REMOVED_REASON = 0, 37
_LEVEL_11, _S_FALSE, _DEVICE_REMOVED = 0xB000, 1, 0x887A0005
_READ_WRITE_EXECUTE = 0x40

_Pointer = ctypes.c_void_p
_callbacks = []


class Device:
    """The adapter's one device. Make it before any session."""

    def __init__(self):
        create, self._device = ctypes.CDLL("d3d12").D3D12CreateDevice, _Pointer()
        assert create(None, _LEVEL_11, _DEVICE_ID, ctypes.byref(self._device)) == 0
        self._methods = ctypes.cast(self._device, ctypes.POINTER(ctypes.POINTER(_Pointer)))[0]
        query = ctypes.CFUNCTYPE(ctypes.c_int, *[_Pointer] * 3)(self._methods[_QUERY_INTERFACE])

        @ctypes.CFUNCTYPE(ctypes.c_int, *[_Pointer] * 4)
        def the_same_one(adapter, level, interface, result):
            return query(self._device, interface, result) if result else _S_FALSE

        _callbacks.append(the_same_one)
        target = ctypes.cast(the_same_one, _Pointer).value.to_bytes(8, "little")
        _overwrite(create, bytes.fromhex("ff25 00000000") + target)  # jmp [rip]

    def lose(self):
        """From now on it says that it was removed, as after a driver's update or reset."""
        answer = b"\xb8" + _DEVICE_REMOVED.to_bytes(4, "little") + b"\xc3"  # mov eax; ret
        _overwrite(_Pointer(self._methods[_GET_DEVICE_REMOVED_REASON]), answer)


def _overwrite(function, code):
    start, before = ctypes.cast(function, _Pointer), ctypes.c_ulong()
    protect = ctypes.WinDLL("kernel32").VirtualProtect
    assert protect(start, len(code), _READ_WRITE_EXECUTE, ctypes.byref(before))
    ctypes.memmove(start, code, len(code))
