"""The interface of a running model (a backend), whether it is in this process or in a worker.

A backend raises one of `faults.FAULTS` when its provider fails, and any thread may call it.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

from onnxruntime import OrtValue

from uort._backends import tensors
from uort._backends.description import Description
from uort._backends.stopwatch import Burst

Feed = Mapping[str, Any]


class Call(NamedTuple):
    """The arguments of a run that UORT makes for itself: to compare, to time or to warm up."""

    output_names: Any
    feed: Feed
    run_options: Any = None


class InProcess(Protocol):
    """One of upstream's sessions in this process, which can take a program's own objects."""

    description: Description
    stock: Any
    """The `InferenceSession` itself."""

    def method(self, name: str) -> Callable[..., Any]:
        """Return upstream's method of that name, made to raise as a backend does."""

    @property
    def has_thread_pool(self) -> bool:
        """Whether upstream's `run_async` has a thread to compute on, and may use it."""

    def fault(self, error: Exception) -> Exception:
        """Return what to raise for an error that came out of this session."""


class Backend(Protocol):
    """One provider's session for one model."""

    description: Description

    @property
    def pid(self) -> int | None:
        """The worker's process id, if it runs in one."""

    @property
    def run(self) -> Callable[[Any, Any, Any], Any]:
        """The function that runs the model. It takes what `InferenceSession.run` does."""

    def run_values(self, output_names: Any, feed: Feed, run_options: Any) -> list[Any]:
        """Run the model, and return `OrtValue`s. The inputs may be those or arrays."""

    def time(self, call: Call, seconds: float) -> Burst:
        """Repeat a call for about that long. A worker does so itself, without the channel."""

    def session(self, feed: Feed | None = None) -> InProcess | None:
        """Return the session that would run this input, or with no input the one that runs any.

        None if no single session in this process does the work.
        """

    def attributes(self) -> dict[str, Any]:
        """Return what the program's session object must hold to look like this one."""

    def settle(self) -> None:
        """Note that the first run has succeeded, so that what it compiled can be cached."""


def runner(backend: Backend, output_names: Any) -> Callable[[Any, Feed, Any], Any]:
    """Return the backend's `run`, or its `run_values` if NumPy lacks the type of such an output."""
    outputs = backend.description.signature.outputs
    asked = (output for output in outputs if not output_names or output.name in output_names)
    lacking = any(tensors.numpy_lacks(output.type) for output in asked)
    return backend.run_values if lacking else backend.run


def compute(backend: Backend, call: Call) -> list[Any]:
    """Run a call. An output is an `OrtValue` only if NumPy lacks its type, such as bfloat16."""
    outputs = runner(backend, call.output_names)(*call)
    return [tensors.to_python(out) if isinstance(out, OrtValue) else out for out in outputs]
