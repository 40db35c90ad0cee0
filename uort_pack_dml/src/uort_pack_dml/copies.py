"""Makes copies to and from the GPU wait for a run, since they share its command queue.

The wrappers run on the program's threads, under the lock that the core holds during a run.
"""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

PROVIDER = "DmlExecutionProvider"

_MAKERS = ("ortvalue_from_numpy", "ortvalue_from_shape_and_type")
_BINDING_METHODS = (
    *("bind_cpu_input", "bind_input", "bind_ortvalue_input", "bind_output", "bind_ortvalue_output"),
    *("clear_binding_inputs", "clear_binding_outputs", "copy_outputs_to_cpu"),
    *("synchronize_inputs", "synchronize_outputs"),
)


def take_turns(onnxruntime: ModuleType) -> None:
    """Wrap each function that can copy to, copy from or allocate the GPU's memory."""
    value, binding = onnxruntime.OrtValue, onnxruntime.IOBinding

    def on_gpu(*given: Any) -> bool:
        """Whether an argument is the GPU's name, a value on it, or a binding to its session."""
        return any(
            (isinstance(each, str) and each.lower() in ("dml", "gpu"))
            or (isinstance(each, value) and each.is_tensor() and each.device_name() != "cpu")
            or isinstance(each, onnxruntime.OrtMemoryInfo)
            or (isinstance(each, binding) and PROVIDER in each._session.get_providers())
            or (isinstance(each, list | tuple) and on_gpu(*each))
            for each in given
        )

    def in_turn(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            if not on_gpu(*args, *kwargs.values()):
                return function(*args, **kwargs)
            from uort.packs import turn

            with turn(PROVIDER):
                return function(*args, **kwargs)

        return call

    for name in _MAKERS:
        setattr(value, name, classmethod(in_turn(getattr(value, name).__func__)))
    for owner, names in ((value, ("numpy", "update_inplace")), (binding, _BINDING_METHODS)):
        for name in names:
            setattr(owner, name, in_turn(getattr(owner, name)))
    vars(onnxruntime).update(copy_tensors=in_turn(onnxruntime.copy_tensors))
