"""Handles the C++ objects behind `OrtValue`, which `run_with_ortvaluevector` takes unwrapped."""

from typing import Any

import onnxruntime
from onnxruntime.capi import _pybind_state


def new_vector() -> Any:
    """Return an empty `OrtValueVector`."""
    return _pybind_state.OrtValueVector()


def items_of(vector: Any) -> list[Any]:
    """Return the items of an `OrtValueVector` as `OrtValue`s, which share their memory."""
    return [onnxruntime.OrtValue(item) for item in vector]


def append(vector: Any, value: Any) -> None:
    """Add an `OrtValue` to an `OrtValueVector`."""
    vector.push_back(value._ortvalue)


def device(device_type: str, device_id: int) -> Any:
    """Return the C++ object for a device."""
    return onnxruntime.OrtDevice.make(device_type, device_id)._get_c_device()


def is_host(on: Any) -> bool:
    """Say whether a C++ device object stands for main memory."""
    return bool(on.device_type() == _pybind_state.OrtDevice.cpu())


def moved_to(value: Any, on: Any) -> Any:
    """Return an `OrtValue` from main memory as it would be on a device, and owning its memory."""
    if not value.is_tensor() or (is_host(on) and value._numpy_obj is None):
        return value
    array = value.numpy()
    made = _pybind_state.OrtValue.ortvalue_from_shape_and_type(array.shape, array.dtype, on)
    if array.size:
        made.update_inplace(array)
    return onnxruntime.OrtValue(made)
