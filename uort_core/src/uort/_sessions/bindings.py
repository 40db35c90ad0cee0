"""What a program has bound to an `IOBinding`, so that its calls can be guarded and checked."""

import ctypes
import math
from typing import Any, NamedTuple

import numpy as np
from onnxruntime import OrtValue

from uort._backends import tensors
from uort._backends.backend import Backend
from uort._errors import InputError
from uort._upstream import sessions

_ELEMENT_TYPES = dict(
    enumerate(["f4", "u1", "i1", "u2", "i2", "i4", "i8", None, "?", "f2", "f8", "u4", "u8"], 1)
)
"""By their numbers in ONNX."""


class _OnDevice(NamedTuple):
    """An output for the runtime to allocate."""

    device_type: str
    device_id: int


class BoundValues:
    """Follows one binding: it has the same methods. None stands for memory that is out of reach."""

    def __init__(self, index: int, backend: Backend) -> None:
        self.index, self.backend = index, backend
        self.inputs: dict[str, Any] = {}
        self.outputs: dict[str, Any] = {}

    @property
    def on_host(self) -> bool:
        """Whether every input is in main memory, where it can be checked at no great cost."""
        values = (value for value in self.inputs.values() if isinstance(value, OrtValue))
        return self.within_reach and all(map(tensors.readable, values))

    @property
    def within_reach(self) -> bool:
        """Whether another session could answer the call."""
        return all(value is not None for value in (*self.inputs.values(), *self.outputs.values()))

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        self.inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: Any) -> None:
        self.inputs[name] = ortvalue

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Any,
        buffer_ptr: int,
    ) -> None:
        self.inputs[name] = _view(device_type, element_type, shape, buffer_ptr)

    def bind_ortvalue_output(self, name: str, ortvalue: Any) -> None:
        self.outputs[name] = ortvalue if self._holds_numbers(name) else None

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Any = None,
        buffer_ptr: int | None = None,
    ) -> None:
        if buffer_ptr is not None:
            self.outputs[name] = _view(device_type, element_type, shape, buffer_ptr)
        elif self._holds_numbers(name):
            self.outputs[name] = _OnDevice(device_type, device_id)
        else:
            self.outputs[name] = None

    def clear_binding_inputs(self) -> None:
        self.inputs.clear()

    def clear_binding_outputs(self) -> None:
        self.outputs.clear()

    def deliver(self, binding: Any, results: list[Any]) -> None:
        """Put results that came another way where the program will look for them."""
        for (name, target), result in zip(self.outputs.items(), results, strict=True):
            if isinstance(target, _OnDevice):
                target = OrtValue.ortvalue_from_shape_and_type(result.shape, result.dtype, *target)
                sessions.set_output(binding, name, target)
            if tensors.shape(target) != result.shape:
                bound = list(tensors.shape(target))
                raise InputError(
                    f"the output {name!r} is bound as {bound}, not {list(result.shape)}"
                )
            if isinstance(target, np.ndarray):
                target[...] = result
            elif result.size:
                target.update_inplace(np.ascontiguousarray(result))

    def _holds_numbers(self, name: str) -> bool:
        return any(
            output.name == name
            and tensors.element_type(output) not in (None, "string")
            and not tensors.numpy_lacks(output.type)
            for output in self.backend.description.signature.outputs
        )


def _view(device_type: str, element_type: Any, shape: Any, address: int) -> Any:
    """The array at an address in main memory."""
    if isinstance(element_type, int):
        element_type = _ELEMENT_TYPES.get(element_type)
    if device_type != "cpu" or element_type is None:
        return None
    size = math.prod(shape) * np.dtype(element_type).itemsize
    return np.frombuffer((ctypes.c_char * size).from_address(address), element_type).reshape(shape)
