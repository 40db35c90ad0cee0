"""Represents a program's call, by any of the run methods, in the one form that the router knows.

A call is sent with upstream's own method and the program's own objects wherever a backend can take
those. Where it cannot, as when the CPU provider must answer for inputs on a GPU, the call is
relayed: it runs on copies in main memory, and the results go where the method would have put them.

A call belongs to one thread at a time. `bindings.py` has the call of `run_with_iobinding`.
"""

import contextlib
import copy
from collections.abc import Mapping
from typing import Any

from uort._backends import tensors
from uort._backends.backend import Backend, Feed
from uort._backends.description import Signature
from uort._sessions.routes import Route
from uort._upstream import values


class ProgramCall:
    """A call of `run`, and the base of the other methods' calls."""

    __slots__ = ("feed", "given", "output_names", "relayed", "route", "run_options")

    def __init__(self, output_names: Any, given: Any, run_options: Any) -> None:
        self.output_names, self.run_options = output_names, run_options
        self.given = given
        """The inputs to run: the program's own object, until the call is relayed."""
        self.feed: Feed = given if isinstance(given, (dict, Mapping)) else {}
        """The inputs by name. Upstream has its own words for what is no mapping."""
        self.relayed = False
        self.route: Route | Exception | None = None
        """Where it goes first, or what it raises, if that was decided before it is served."""

    def send(self, backend: Backend) -> Any:
        """Run the call, and return what the method returns. Raises as a backend does."""
        return backend.run(self.output_names, self.given, self.run_options)

    def outputs(self, result: Any, signature: Signature) -> dict[str, Any]:
        """Return what `send` computed, by name and in main memory, for a check."""
        return dict(zip(self.asked(signature), result, strict=True))

    def as_raised(self, error: Exception) -> Exception:
        """Return the runtime's error in the form that this method raises it."""
        return error

    def asked(self, signature: Signature) -> list[str]:
        """Return the names of the outputs that the call asks for."""
        return list(self.output_names or (output.name for output in signature.outputs))

    def uses_device(self) -> bool:
        """Say whether any of its tensors is outside main memory."""
        return any(map(tensors.on_device, self.feed.values()))

    def copy_inputs(self) -> Feed:
        """Return copies of the inputs in main memory. Raises if one cannot be read."""
        copies = copy.copy(self.feed) if isinstance(self.feed, dict) else {}
        copies.update({name: tensors.host_copy(value) for name, value in self.feed.items()})
        return copies

    def try_copy_inputs(self) -> Feed | None:
        """Like `copy_inputs`, but return None if that fails. The call itself will tell why."""
        with contextlib.suppress(Exception):
            return self.copy_inputs()
        return None

    def relay(self, copies: Feed) -> None:
        """From now on, run the call on these copies of its inputs."""
        self.feed = self.given = copies
        self.relayed = True


class ValuesCall(ProgramCall):
    """A call of `run_with_ort_values`."""

    __slots__ = ()

    def send(self, backend: Backend) -> Any:
        """Run the call on the program's own `OrtValue`s where the backend can take them."""
        if not self.relayed and (session := backend.session(self.feed)):
            run = session.method("run_with_ort_values")
            return run(self.output_names, self.given, self.run_options)
        return backend.run_values(self.output_names, self.given, self.run_options)

    def outputs(self, result: Any, signature: Signature) -> dict[str, Any]:
        """Return the outputs by name, copied out of their `OrtValue`s."""
        return super().outputs(map(tensors.to_python, result), signature)


class VectorCall(ProgramCall):
    """A call of `run_with_ortvaluevector`.

    Nothing can be taken out of a vector again. So where the program passes an empty one, `send`
    fills and returns another, and `deliver` moves the outputs over once they stand.
    """

    __slots__ = ("_devices", "_feed_names", "_feeds", "_fetches")

    def __init__(
        self,
        run_options: Any,
        feed_names: Any,
        feeds: Any,
        fetch_names: Any,
        fetches: Any,
        fetch_devices: Any,
    ) -> None:
        by_name = dict(zip(feed_names, values.items_of(feeds), strict=False))
        super().__init__(fetch_names, by_name, run_options)
        self._feed_names, self._feeds = feed_names, feeds
        self._fetches, self._devices = fetches, fetch_devices

    def send(self, backend: Backend) -> Any:
        """Run the call, and return the vector that holds its outputs."""
        filled = self._fetches if len(self._fetches) else values.new_vector()
        if not self.relayed and (session := backend.session(self.feed)):
            inputs = self._feed_names, self._feeds
            run = session.method("run_with_ortvaluevector")
            run(self.run_options, *inputs, self.output_names, filled, self._devices)
            return filled
        results = backend.run_values(self.output_names, self.feed, self.run_options)
        if filled is not self._fetches:
            for result, device in zip(results, self._devices, strict=True):
                values.append(filled, values.moved_to(result, device))
            return filled
        targets = values.items_of(filled)
        for name, target, result in zip(self.output_names, targets, results, strict=True):
            overwrite(name, target, result)
        return filled

    def deliver(self, filled: Any) -> None:
        """Put the outputs in the program's own vector, if they are not there yet."""
        if filled is not self._fetches:
            for value in values.items_of(filled):
                values.append(self._fetches, value)

    def outputs(self, result: Any, signature: Signature) -> dict[str, Any]:
        """Return the outputs by name, copied out of the vector."""
        return super().outputs(map(tensors.to_python, values.items_of(result)), signature)

    def uses_device(self) -> bool:
        """Say whether any input or output is, or is to be, outside main memory."""
        given = map(tensors.on_device, values.items_of(self._fetches))
        return super().uses_device() or any(given) or not all(map(values.is_host, self._devices))


def overwrite(name: str, target: Any, result: Any) -> None:
    """Copy a relayed call's output into the `OrtValue` that the program has given for it."""
    if not tensors.holds_numbers(target):
        reason = f"the output {name!r} was computed elsewhere, and cannot be put in the given value"
        raise RuntimeError(reason)
    if (target.data_type(), target.shape()) != (result.data_type(), result.shape()):
        given, computed = (f"{value.data_type()} {value.shape()}" for value in (target, result))
        raise RuntimeError(f"the output {name!r} was given as {given}, and is {computed}")
    tensors.write(target, result)
