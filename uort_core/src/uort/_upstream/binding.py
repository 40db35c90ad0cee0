"""Calls the C++ module behind `onnxruntime` directly, past the wrappers of UORT's hook."""

import functools
import os
import re
from typing import Any


def _module() -> Any:
    from onnxruntime.capi import _pybind_state

    return _pybind_state


def providers() -> list[str]:
    """Return the providers that are compiled in or registered, as upstream lists them."""
    return list(_module().get_available_providers())


def ep_devices() -> list[Any]:
    """Return the devices of the providers that are registered so far."""
    return list(_module().get_ep_devices())


def cpu_device() -> Any:
    """Return the CPU provider's `OrtEpDevice`."""
    return next(device for device in ep_devices() if device.ep_name == "CPUExecutionProvider")


def register_library(name: str, path: str) -> None:
    """Register a plugin."""
    _module().register_execution_provider_library(name, path)


def error_class(name: str) -> object:
    """Return the runtime's exception class of that name, or None."""
    return getattr(_module(), name, None)


def check_provider_arguments(providers: Any, options: Any, names: list[Any]) -> None:
    """Raise what upstream raises for a malformed provider list."""
    from onnxruntime.capi import onnxruntime_inference_collection as collection

    collection.check_and_normalize_provider_args(providers, options, names)


def load(options: Any, model: str | bytes) -> Any:
    """Read and validate a model without preparing it to run."""
    return _module().InferenceSession(options, model, isinstance(model, str), False)


def copy_options(options: Any, any_model: bytes) -> Any:
    """Copy a `SessionOptions`, less custom operators, by way of a session that never starts."""
    holder = load(options, any_model)
    if options.enable_profiling:
        os.remove(holder.end_profiling())
    return holder.session_options


@functools.cache
def config_keys() -> frozenset[str]:
    """Find every session config key that the library spells, since entries cannot be listed."""
    from onnxruntime.capi import onnxruntime_pybind11_state as library

    with open(library.__file__, "rb") as file:
        content = file.read()
    prefixes = (rb"session\.", rb"ep\.", rb"optimization\.", rb"mlas\.")
    found = (key for prefix in prefixes for key in re.findall(prefix + rb"[a-z0-9_.]+", content))
    return frozenset(key.decode() for key in found)
