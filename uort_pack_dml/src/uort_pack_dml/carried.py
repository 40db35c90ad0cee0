"""When and how to import this pack's runtime. It runs during that import."""

import contextlib
import ctypes
import os
from collections.abc import Iterator
from types import ModuleType

from uort_pack_dml import dxgi

RANK = 300

CAPI = os.path.join(os.path.dirname(os.path.abspath(__file__)), "runtime", "onnxruntime", "capi")

# Places in the C API's table of functions, which only ever grows at its end.
_CREATE_ENV, _RELEASE_ENV = 3, 92
_WARNINGS, _ERRORS = 2, 3


def objection() -> str | None:
    """Why this machine cannot use the runtime."""
    adapters = dxgi.adapters()
    if not adapters:
        return "Windows reports no graphics adapter"
    if all(adapter.software for adapter in adapters):
        return f"Windows reports no GPU, only the software adapter {adapters[0].name}"
    return None


@contextlib.contextmanager
def importing(onnxruntime: ModuleType) -> Iterator[None]:
    """Keep the build from warning "Init provider bridge failed" of a library that it never had.

    It warns as it creates its environment, before a program can set the log's level. So create
    that environment first, through the C API, logging errors only until the import is over.
    """
    pointer, function = ctypes.c_void_p, ctypes.CFUNCTYPE
    binding = ctypes.CDLL(os.path.join(CAPI, "onnxruntime_pybind11_state.pyd"))
    binding.OrtGetApiBase.restype = ctypes.POINTER(pointer)
    api = function(ctypes.POINTER(pointer), ctypes.c_uint32)(binding.OrtGetApiBase()[0])(1)
    create = function(pointer, ctypes.c_int, ctypes.c_char_p, pointer)(api[_CREATE_ENV])
    environment = pointer()
    create(_ERRORS, b"Default", ctypes.byref(environment))
    try:
        yield
        onnxruntime.set_default_logger_severity(_WARNINGS)
    finally:
        if environment:
            function(None, pointer)(api[_RELEASE_ENV])(environment)
