"""Runs a provider that was tuned for some input shapes, and must take the others too.

Any thread may call it. Sessions are opened on demand, under its own lock.
"""

import threading
from collections.abc import Callable, Mapping
from typing import Any

from uort._backends import faults, lifetime, tensors
from uort._backends.backend import Backend, Call, Feed, InProcess
from uort._backends.spec import SessionSpec
from uort._backends.stopwatch import Burst
from uort._packs.contract import Shapes

_BOUNDED, _GENERAL = "bounded", "general"


class Shaped:
    """Holds a session for each fixed shape or for their range, and one for all other shapes."""

    pid = None

    def __init__(self, spec: SessionSpec, make: Callable[[SessionSpec, Shapes], Backend]) -> None:
        self._spec, self._make = spec, make
        self._names = list((spec.shapes or spec.bounds)[0])
        self._fixed = {self._key(shapes): shapes for shapes in spec.shapes}
        self._lock = threading.RLock()
        self._sessions: dict[object, Backend] = {}
        self._no_general = ""
        first = self._open(next(iter(self._fixed), _BOUNDED))
        self.description = first.description
        self.attributes, self.settle = first.attributes, first.settle
        lifetime.watch(self)

    def run(self, output_names: Any, feed: Feed, run_options: Any) -> Any:
        """Run the session that fits the input."""
        return self._fitting(feed).run(output_names, feed, run_options)

    def run_values(self, output_names: Any, feed: Feed, run_options: Any) -> list[Any]:
        """Run the session that fits the input, and return `OrtValue`s."""
        return self._fitting(feed).run_values(output_names, feed, run_options)

    def time(self, call: Call, seconds: float) -> Burst:
        """Repeat a call."""
        return self._fitting(call.feed).time(call, seconds)

    def session(self, feed: Feed | None = None) -> InProcess | None:
        """Return the session that fits the input, or with no input the one that takes any."""
        return (self._general() if feed is None else self._fitting(feed)).session()

    def after_fork(self) -> None:
        """Replace the lock, which another thread may have held."""
        self._lock = threading.RLock()

    def _key(self, shapes: Shapes) -> tuple[tuple[int, ...], ...]:
        return tuple(tuple(shapes[name]) for name in self._names)

    def _general(self) -> Backend:
        """Open the session that takes any input. Some devices compile no open shape."""
        if not self._no_general:
            try:
                return self._open(_GENERAL)
            except faults.ProviderFault as fault:
                self._no_general = fault.failure.reason
        raise faults.ShapeNotServed(f"it runs only the shapes it was tuned for: {self._no_general}")

    def _fitting(self, feed: Feed) -> Backend:
        key = tensors.shapes(feed, self._names) if isinstance(feed, (dict, Mapping)) else ()
        if key in self._fixed:
            return self._sessions.get(key) or self._open(key)
        ranges = zip(key, *map(self._key, self._spec.bounds), strict=False)
        bounded = not self._fixed and key and all(_is_between(*shapes) for shapes in ranges)
        return self._open(_BOUNDED) if bounded else self._general()

    def _open(self, key: Any) -> Backend:
        with self._lock:
            if key not in self._sessions:
                left_out = self._spec.bounded_options if key == _GENERAL else ()
                options = {
                    k: v for k, v in self._spec.provider_options.items() if k not in left_out
                }
                spec = self._spec._replace(provider_options=options)
                self._sessions[key] = self._make(spec, self._fixed.get(key, {}))
            return self._sessions[key]


def _is_between(shape: tuple[int, ...], *bounds: tuple[int, ...]) -> bool:
    return all(len(shape) == len(bound) for bound in bounds) and all(
        min(sizes) <= size <= max(sizes) for size, *sizes in zip(shape, *bounds, strict=True)
    )
