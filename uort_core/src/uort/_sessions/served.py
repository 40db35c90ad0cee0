"""The worker's side of a session."""

import dataclasses
from typing import Any

from uort._sessions import crossing, local, tensors
from uort._sessions.environment import Environment


class Served:
    """What a worker process runs. Each public method answers one call from its parent."""

    _env: Environment
    _session: local.Local | local.Shaped

    def start(self, packs: list[str] | None, cache_dir: str) -> None:
        """Take on the parent's environment."""
        self._env = Environment(packs=packs, cache_dir=cache_dir)

    def open(self, recipe: dict[str, Any]) -> dict[str, Any]:
        """Create the session, and describe it."""
        unpacked = crossing.unpack_recipe(recipe, self._env._store)
        self._env._registry.require(unpacked.provider)
        self._session = local.open_session(unpacked, self._env)
        return dataclasses.asdict(self._session.description)

    def run(self, output_names: Any, feed: Any, run_options: list[Any] | None) -> Any:
        """Run the session."""
        options = run_options and crossing.unpack_run_options(run_options)
        return self._session.run(output_names, feed, options)

    def run_packed(self, output_names: Any, feed: Any, run_options: Any, wants_values: bool) -> Any:
        """Run the session, where the inputs or the outputs include `OrtValue`s."""
        kind = tensors.WantsValues if wants_values else dict
        return tensors.packed(self.run(output_names, kind(tensors.unpacked(feed)), run_options))

    def settle(self) -> None:
        """The first run has succeeded."""
        self._session.settle()

    def invoke(self, name: str, args: list[Any]) -> Any:
        """Call a method of the runtime's session that takes and gives plain data."""
        return getattr(self._session.attributes()["_sess"], name)(*args)
