"""The worker's side of a session. `remote.py` calls it, one method at a time."""

from typing import Any

from uort._backends import pieces, plugin_probe, serialization, tensors
from uort._backends.backend import Backend
from uort._cache.store import Store
from uort._upstream import sessions


class Served:
    """What a worker process runs. Each public method answers one call from its parent."""

    _backend: Backend

    def start(self, packs: Any, cache_dir: str, preparing: bool) -> None:
        """Take on the parent's packs and cache."""
        self._store = Store(cache_dir, preparing=preparing)
        self._registry = plugin_probe.registry(packs, self._store)

    def open(self, packed: dict[str, Any]) -> dict[str, Any]:
        """Create the session, and describe it."""
        self._spec = spec = serialization.unpack_spec(packed, self._store)
        self._registry.require(spec.provider)
        self._backend = pieces.open_session(spec, self._registry, self._store)
        return self._backend.description.to_dict()

    def run(self, output_names: Any, feed: Any) -> Any:
        """Run the session on arrays."""
        return self._backend.run(output_names, feed, None)

    def run_packed(self, call: list[Any], as_values: bool) -> Any:
        """Run the session, with run options or where the values include `OrtValue`s."""
        run = self._backend.run_values if as_values else self._backend.run
        return tensors.packed(run(*serialization.unpack_call(call)))

    def time(self, call: list[Any], seconds: float) -> list[float]:
        """Repeat a call."""
        return list(self._backend.time(serialization.unpack_call(call), seconds))

    def settle(self) -> None:
        """Note that the first run has succeeded."""
        self._backend.settle()

    def invoke(self, name: str, args: list[Any]) -> Any:
        """Call a method of the runtime's session that takes and gives plain data."""
        return sessions.native_method(self._backend.attributes(), name)(*args)
