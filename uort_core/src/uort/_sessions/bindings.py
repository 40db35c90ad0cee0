"""Follows what a program binds to an `IOBinding`, and makes the calls that use it.

Upstream cannot list a binding's inputs, so they are noted as the program binds them. The binding
itself stays upstream's own, and which session it belongs to decides when its inputs are read:

- A program that counts on a device gets a binding of that device's session, which copies an input
  there when it is bound.
- Any other gets one of an empty CPU session, which reads an input when the call is made. It is lent
  to whichever provider takes the call. A plugin's own would copy at once, even on the processor.

Like upstream's, a binding is for one thread at a time.
"""

import ctypes
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numpy as np

from uort._backends import faults, scratch, tensors
from uort._backends.backend import Backend, Feed, InProcess
from uort._backends.description import Signature
from uort._errors import ProviderError
from uort._model import graph
from uort._sessions.calls import ProgramCall, overwrite
from uort._upstream import sessions, values


class DeviceSession(NamedTuple):
    """The session on a device that a binding belongs to."""

    backend: Backend
    session: InProcess
    wants_copy: Callable[[str, tuple[int, ...]], bool]
    """Says, of an input's name and shape, whether the next call may have to read it again."""


class BoundValues:
    """Follows one binding. Its methods have the names of the binding's, and take their place.

    Each is given `upstream`, which does what the program asked for.

    Args:
        owner: A weak reference to the router whose session made the binding.
        device: The session that it belongs to, unless that is an empty one.
        lost_its_device: The program counts on a device, and the session has left that. Inputs are
            then copied when they are bound, as they would have been.
    """

    def __init__(
        self, owner: Callable[[], object], device: DeviceSession | None, *, lost_its_device: bool
    ) -> None:
        self.owner, self.device, self.lost_its_device = owner, device, lost_its_device
        self._read_on_device = sessions.device_inputs(device.session.stock) if device else set()
        self.inputs: dict[str, Any] = {}
        """Each input as the next call would compute on it."""
        self.outputs: dict[str, tuple[str, int]] = {}
        """Each output's device."""
        self.relayed_outputs: list[Any] = []
        """What the binding held after the last call that was relayed."""

    def bind_cpu_input(self, upstream: Callable[[], None], name: str, arr_on_cpu: Any) -> None:
        """Bind an array as an input, and note it."""
        upstream()
        is_dense = isinstance(arr_on_cpu, np.ndarray) and arr_on_cpu.flags.c_contiguous
        self._note_input(name, arr_on_cpu if is_dense else tensors.host_copy(arr_on_cpu))

    def bind_ortvalue_input(self, upstream: Callable[[], None], name: str, ortvalue: Any) -> None:
        """Note an `OrtValue` as an input, and bind it if the binding's session can take it."""
        if self.device or not tensors.on_device(ortvalue):  # A CPU session would refuse it.
            upstream()
        self._note_input(name, ortvalue)

    def bind_input(
        self,
        upstream: Callable[[], None],
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Any,
        buffer_ptr: int,
    ) -> None:
        """Note memory at an address as an input, and bind it if the session can take it."""
        place = device_type, device_id, element_type, shape, buffer_ptr
        if device_type.lower() == "cpu":
            upstream()
            self._note_input(name, _in_main_memory(*place))
            return
        if self.device:
            upstream()
        fetch = functools.partial(scratch.value_at, *place)
        self._note_input(name, tensors.Unread(tuple(shape), fetch))

    def bind_ortvalue_output(self, upstream: Callable[[], None], name: str, ortvalue: Any) -> None:
        """Bind an `OrtValue` as an output, and note its device."""
        upstream()
        self.outputs[name] = ortvalue.device_name() if ortvalue.is_tensor() else "cpu", 0

    def bind_output(
        self,
        upstream: Callable[[], None],
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        *_memory: Any,
        **_named_memory: Any,
    ) -> None:
        """Bind an output, and note its device."""
        upstream()
        self.outputs[name] = device_type.lower(), device_id

    def clear_binding_inputs(self, upstream: Callable[[], None]) -> None:
        """Unbind the inputs, and forget them."""
        upstream()
        self.inputs.clear()

    def clear_binding_outputs(self, upstream: Callable[[], None]) -> None:
        """Unbind the outputs, and forget them."""
        upstream()
        self.outputs.clear()
        self.relayed_outputs = []

    def copy_outputs_to_cpu(self, upstream: Callable[[], Any]) -> Any:
        """Return copies of the last call's outputs in main memory."""
        if self.relayed_outputs and not self.device:
            # The binding's own session cannot reach the device.
            return [tensors.host_copy(value) for value in self.relayed_outputs]
        return upstream()

    @property
    def has_device_outputs(self) -> bool:
        """Whether any output is bound outside main memory."""
        return any(device_type != "cpu" for device_type, _ in self.outputs.values())

    def _note_input(self, name: str, value: Any) -> None:
        """Note an input. What upstream copies now, the program may change before the call.

        It copies any tensor that is not where the model will read it.
        """
        is_on_device = tensors.on_device(value)
        if self.device and is_on_device != (name in self._read_on_device):
            shape = tensors.shape(value)
            is_wanted = self.device.wants_copy(name, shape)
            value = tensors.host_copy(value) if is_wanted else _not_kept(name, shape)
        elif self.lost_its_device and not is_on_device:
            value = tensors.host_copy(value)
        self.inputs[name] = value


class BoundCall(ProgramCall):
    """A call of `run_with_iobinding`."""

    __slots__ = ("_binding", "_bound", "_targets")

    def __init__(self, binding: Any, bound: BoundValues, run_options: Any) -> None:
        super().__init__(list(bound.outputs), bound.inputs, run_options)
        self._binding, self._bound = binding, bound
        self._targets: list[Any] | None = None

    def send(self, backend: Backend) -> None:
        """Run the call on the binding itself if the backend can, and otherwise on copies."""
        binding, bound = self._binding, self._bound
        if not self.relayed:
            if bound.device and backend is bound.device.backend:
                bound.device.session.method("run_with_iobinding")(binding, self.run_options)
                return
            can_be_lent = not (bound.device or bound.lost_its_device or self.uses_device())
            if can_be_lent and (session := backend.session(self.feed)):
                lent = sessions.lend(binding, session.stock)
                session.method("run_with_iobinding")(lent, self.run_options)
                return
            self.relay(self.copy_inputs())
        results = backend.run_values(self.output_names, self.feed, self.run_options)
        for name, target, result in zip(self.output_names, self._given(), results, strict=True):
            if tensors.holds_numbers(target):
                overwrite(name, target, result)
            else:
                device = values.device(*bound.outputs[name])
                sessions.set_output(binding, name, values.moved_to(result, device))
        if bound.has_device_outputs:
            bound.relayed_outputs = binding.get_outputs()

    def outputs(self, result: None, signature: Signature) -> dict[str, Any]:
        """Return the binding's outputs by name and in main memory, for a check."""
        self._binding.synchronize_outputs()
        computed = self._binding.get_outputs()
        if any(map(tensors.on_device, computed)) and all(map(tensors.fits_array, computed)):
            # Some devices can be read in no other way.
            return dict(zip(self.output_names, self._binding.copy_outputs_to_cpu(), strict=True))
        return {
            name: tensors.to_python(value)
            for name, given, value in zip(self.output_names, self._given(), computed, strict=True)
            # The runtime adds to a sequence that an earlier call has left in the binding.
            if given.is_tensor() or not given.has_value()
        }

    def as_raised(self, error: Exception) -> Exception:
        """Return an error as a `RuntimeError`, which is what `run_with_iobinding` raises."""
        if not self.relayed or isinstance(error, RuntimeError):
            return error
        return RuntimeError(f"Error in execution: {faults.status_text(error)}")

    def uses_device(self) -> bool:
        """Say whether any input or output is bound outside main memory."""
        return self._bound.has_device_outputs or super().uses_device()

    def copy_inputs(self) -> Feed:
        """Return copies of the inputs in main memory, once the device has finished with them."""
        self._given()
        if super().uses_device() and self._bound.device:
            self._binding.synchronize_inputs()
        return super().copy_inputs()

    def _given(self) -> list[Any]:
        """Return the binding's outputs as they were before the call. Some may hold no value yet."""
        if self._targets is None:
            self._targets = self._binding.get_outputs()
        return self._targets


def _in_main_memory(
    device_type: str, device_id: int, element_type: Any, shape: Any, address: int
) -> Any:
    """Return the tensor at an address: as an array, unless NumPy lacks its type."""
    name = graph.type_name(element_type) if isinstance(element_type, int) else element_type
    if isinstance(name, str) and tensors.numpy_lacks(f"tensor({name})"):
        return scratch.value_at(device_type, device_id, element_type, shape, address)
    size = math.prod(shape) * np.dtype(name).itemsize
    memory = memoryview((ctypes.c_char * size).from_address(address))
    return np.frombuffer(memory, name).reshape(shape)


def _not_kept(name: str, shape: tuple[int, ...]) -> tensors.Unread:
    """Stand in for an input that went to a device when no copy of it seemed to be needed."""

    def refuse() -> NoReturn:
        reason = f"the input {name!r} was bound to a provider that cannot take this call"
        raise ProviderError(reason, "bind it again")

    return tensors.Unread(shape, refuse)
