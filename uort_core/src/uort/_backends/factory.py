"""Opens a session from its spec: in this process where it can, and in a worker where it must.

Listing the providers needs this module, so it imports what opens a session only when one is opened.
"""

import copy
from typing import TYPE_CHECKING

from uort._backends.workers import Launcher
from uort._cache.store import Record, Store
from uort._errors import ProviderError
from uort._packs import runtimes
from uort._packs.registry import Registry

if TYPE_CHECKING:
    from uort._backends.backend import Backend
    from uort._backends.spec import SessionSpec

DEFAULT_TIME_LIMIT = 600
TRIES = 2
TRIES_OF_THE_LAST = 25
"""How many workers one call may use up, where another provider is left and where none is."""


class Backends:
    """Opens sessions with one set of packs and one cache."""

    def __init__(self, registry: Registry, store: Store, time_limit: float = DEFAULT_TIME_LIMIT):
        self.registry, self.store, self.launcher = registry, store, Launcher()
        self.time_limit = time_limit
        """Seconds for a worker to compile a model or to answer one call."""
        self.passing_probes: dict[str, Record] = {}
        """What probes found that may not hold in another process."""

    def using(self, launcher: Launcher, time_limit: float) -> "Backends":
        """Return a copy that has another launcher of workers, or another time limit."""
        other = copy.copy(self)
        other.launcher, other.time_limit = launcher, time_limit
        return other

    def open(
        self, spec: "SessionSpec", *, isolate: bool = False, tries: int = TRIES, quiet: bool = False
    ) -> "Backend":
        """Open a spec, and return the running model.

        Raises whatever the runtime or the pack does.
        """
        from uort._backends import lifetime, logs, pieces

        spec = logs.muted(spec, self.registry)
        here, runtime = runtimes.loaded().name, self.runtime_for(spec)
        if not (isolate or runtime != here or lifetime.lost_in_fork(spec.provider)):
            return pieces.open_session(spec, self.registry, self.store)
        from uort._backends.remote import Remote

        start = self.launcher.starter(self.registry, self.store, runtime, quiet)
        return Remote(spec, self.registry, start, self.time_limit, tries)

    def runtime_for(self, spec: "SessionSpec") -> str:
        """Name the runtime that runs the spec. Raises ProviderError if the model is too new."""
        from uort._backends import mistakes

        here, bound = runtimes.loaded().name, self.registry.provider(spec.provider).runtime
        too_new = mistakes.too_new_for_carried(spec.model.original)
        if too_new and bound == here:
            raise ProviderError(too_new.reason, too_new.fix)
        return bound or (runtimes.STOCK if too_new else here)

    def can_isolate(self, spec: "SessionSpec") -> bool:
        """Say whether all of the spec is sure to reach a worker."""
        addresses = self.registry.provider(spec.provider).process_options
        return (
            self.registry.owner(spec.provider).reaches_workers
            and spec.options.key is not None
            and spec.provider_options.keys().isdisjoint(addresses)
        )
