"""Tells the core when to import this pack's runtime, and adjusts that runtime.

It runs during `import onnxruntime`, so it must be quick to import.
"""

import contextlib
import ctypes
import functools
import os
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from uort.hardware import dxgi
from uort_pack_dml import copies

RANK = 300

CAPI = os.path.join(os.path.dirname(os.path.abspath(__file__)), "runtime", "onnxruntime", "capi")

# Places in the C API's table of functions, which only ever grows at its end.
_CREATE_ENV, _RELEASE_ENV = 3, 92
_WARNINGS, _ERRORS = 2, 3


def objection() -> str | None:
    """Say why this machine cannot use the runtime, or return None if it can."""
    adapters = dxgi.adapters()
    if not adapters:
        return "Windows reports no graphics adapter"
    if all(adapter.software for adapter in adapters):
        return f"Windows reports no GPU, only the software adapter {adapters[0].name}"
    return None


@contextlib.contextmanager
def importing(onnxruntime: ModuleType) -> Iterator[None]:
    """Silence the build's two false warnings, and make its copies safe among threads."""
    with _logging_errors_only():
        yield
        onnxruntime.set_default_logger_severity(_WARNINGS)
    _accept_device_id_quietly(onnxruntime)
    copies.take_turns(onnxruntime)


@contextlib.contextmanager
def _logging_errors_only() -> Iterator[None]:
    """Keep the build from warning "Init provider bridge failed" of a library that it never had.

    It warns as it creates its environment, before a program can set the log's level. So create
    that environment first, through the C API.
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
    finally:
        if environment:
            function(None, pointer)(api[_RELEASE_ENV])(environment)


def _accept_device_id_quietly(onnxruntime: ModuleType) -> None:
    """Keep the build from warning that the option `device_id` "already exists".

    So the process's log is turned down while such a session starts; the session's own is not.
    The log's level cannot be read, only followed.
    """
    binding = onnxruntime.capi._pybind_state
    set_level = binding.set_default_logger_severity
    initialize = binding.InferenceSession.initialize_session
    level = _WARNINGS

    @functools.wraps(set_level)
    def set_default_logger_severity(severity: int) -> None:
        nonlocal level
        set_level(severity)
        level = severity

    def initialize_session(session: Any, providers: Any, options: Any, *rest: Any) -> None:
        chosen = dict(zip(providers, options, strict=False)).get(copies.PROVIDER, ())
        if level == _WARNINGS and "device_id" in chosen:
            set_level(_ERRORS)
        try:
            initialize(session, providers, options, *rest)
        finally:
            set_level(level)

    binding.InferenceSession.initialize_session = initialize_session
    for module in (binding, onnxruntime):
        vars(module).update(set_default_logger_severity=set_default_logger_severity)
