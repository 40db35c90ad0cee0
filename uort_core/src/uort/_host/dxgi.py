"""Lists the graphics adapters on Windows, through DXGI. No Direct3D device is created.

The list includes GPUs that are on no PCI bus, as in Arm laptops and virtual machines.
"""

import contextlib
import ctypes
import functools
import itertools
import struct
from collections.abc import Iterator
from typing import NamedTuple

from uort._host import system

# Interface ids, in the byte order that they have in memory.
_FACTORY1 = bytes.fromhex("78ae0a776ff2ba4da829253c83d1b387")
_FACTORY6 = bytes.fromhex("4f69b6c109ffa944b03c77900a0a1d17")
_ADAPTER1 = bytes.fromhex("618f03293938264691fd086879011a05")
_DXCORE_FACTORY = bytes.fromhex("4559ee786ec3134ba669005dd11c0f06")
_DEVICE = bytes.fromhex("fa77ec547713e6448c3288fd5f44c84c")

# Places in the interfaces' method tables.
_QUERY_INTERFACE, _RELEASE = 0, 2
_ENUM_ADAPTERS1, _ENUM_ADAPTER_BY_GPU_PREFERENCE = 12, 29
_CHECK_INTERFACE_SUPPORT, _GET_DESC1 = 9, 10

_HIGH_PERFORMANCE = 2
_SOFTWARE_FLAG = 2
_BASIC_RENDER_DRIVER = (0x1414, 0x8C)
_DESC1 = struct.Struct("<256sII8xQ16xQI4x")


class Adapter(NamedTuple):
    """One graphics adapter."""

    device_id: int
    """Its place in DXGI's order, which is what DirectML's `device_id` counts."""
    name: str
    vendor_id: int
    model_id: int
    memory: int
    """Its own memory, in bytes."""
    software: bool
    """Whether it is emulated on the CPU."""
    driver: str


@functools.cache
def adapters() -> tuple[Adapter, ...]:
    """Return every adapter, with Windows' high-performance choice first; none off Windows."""
    if not system.WINDOWS:
        return ()
    try:
        create_factory = ctypes.CDLL("dxgi.dll").CreateDXGIFactory1
    except (OSError, AttributeError):
        return ()
    with _Interface() as factory:
        if create_factory(_FACTORY1, factory.address) < 0:
            return ()
        found = dict(_enumerate(factory))
        fastest = _high_performance(factory)
    ranked = sorted(found, key=lambda at: (at != fastest, found[at].software, -found[at].memory))
    return tuple(found[luid] for luid in ranked)


@functools.cache
def has_dxcore() -> bool:
    """Say whether Windows has DXCore, the newer list of adapters (Windows 10 2004 and later)."""
    try:
        create_factory = ctypes.CDLL("dxcore.dll").DXCoreCreateAdapterFactory
    except (OSError, AttributeError):
        return False
    with _Interface() as factory:
        return bool(create_factory(_DXCORE_FACTORY, factory.address) >= 0)


class _Interface(ctypes.c_void_p):
    """A COM pointer, released when its `with` block ends."""

    def __enter__(self) -> "_Interface":
        return self

    def __exit__(self, *_: object) -> None:
        if self:
            self.call(_RELEASE)

    @property
    def address(self) -> ctypes.c_void_p:
        return ctypes.c_void_p(ctypes.addressof(self))

    def call(self, method: int, *arguments: object) -> bool:
        """Call a method whose arguments are integers and pointers, and say if it succeeded."""
        table = ctypes.cast(self, ctypes.POINTER(ctypes.POINTER(ctypes.c_void_p))).contents
        kind = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * (1 + len(arguments)))
        return bool(kind(table[method])(self, *arguments) >= 0)


def _enumerate(factory: _Interface) -> Iterator[tuple[int, Adapter]]:
    for device_id in itertools.count():
        with _Interface() as adapter:
            if not factory.call(_ENUM_ADAPTERS1, device_id, adapter.address):
                return
            yield _describe(adapter, device_id)


def _high_performance(factory: _Interface) -> int | None:
    """Return the unique id of the high-performance adapter, on Windows 1803 or later."""
    with contextlib.ExitStack() as stack:
        newer, adapter = (stack.enter_context(_Interface()) for _ in range(2))
        known = factory.call(_QUERY_INTERFACE, _FACTORY6, newer.address) and newer.call(
            _ENUM_ADAPTER_BY_GPU_PREFERENCE, 0, _HIGH_PERFORMANCE, _ADAPTER1, adapter.address
        )
        return _describe(adapter, 0)[0] if known else None


def _describe(adapter: _Interface, device_id: int) -> tuple[int, Adapter]:
    description, version = ctypes.create_string_buffer(_DESC1.size), (ctypes.c_uint16 * 4)()
    adapter.call(_GET_DESC1, description)
    adapter.call(_CHECK_INTERFACE_SUPPORT, _DEVICE, version)
    raw_name, vendor, model, memory, luid, flags = _DESC1.unpack(description.raw)
    name = raw_name.decode("utf-16-le", "replace").partition("\0")[0].strip()
    software = bool(flags & _SOFTWARE_FLAG) or (vendor, model) == _BASIC_RENDER_DRIVER
    driver = ".".join(map(str, version[::-1]))
    return luid, Adapter(device_id, name, vendor, model, memory, software, driver)
