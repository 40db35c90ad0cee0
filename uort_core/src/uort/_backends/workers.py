"""Starts the worker processes that run sessions."""

import functools
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING

from uort._cache.store import Store
from uort._host.resources import Priority
from uort._packs.registry import Registry
from uort._worker.errors import RemoteError, WorkerDied

if TYPE_CHECKING:
    from uort._worker.process import Worker

_SERVED = "uort._backends.served:Served"
_START_LIMIT = 120


class NoWorker(WorkerDied):
    """A worker ended before it had loaded any provider, so none is to blame."""


class Launcher:
    """Starts workers that have this process's packs and cache, and can end them all."""

    def __init__(self, *, priority: Priority = "normal", target: str = _SERVED) -> None:
        """`target` is the class that the workers run: `Served` or a subclass."""
        self.priority, self._target = priority, target
        self._started: weakref.WeakSet[Worker] = weakref.WeakSet()
        self.closed = False

    def starter(
        self, registry: Registry, store: Store, runtime: str, quiet: bool, target: str = ""
    ) -> Callable[[], "Worker"]:
        """Return a function that starts a worker under the named runtime, or raises NoWorker.

        `target` is the class that it runs: `Served` or a subclass, and by default the launcher's.
        """
        settings = registry.importable_packs(), str(store.folder), store.preparing
        return functools.partial(self._start, target or self._target, runtime, settings, quiet)

    def close(self) -> None:
        """Kill the workers, and start no more."""
        self.closed = True
        for worker in list(self._started):
            worker.kill()

    def _start(
        self, target: str, runtime: str, settings: tuple[object, ...], quiet: bool
    ) -> "Worker":
        from uort._worker.process import Worker

        variables = {"UORT_RUNTIME": runtime, "UORT_DISABLE": ""}
        try:
            worker = Worker(target, env=variables, quiet=quiet, priority=self.priority)
            self._started.add(worker)
            if self.closed:
                worker.kill()
            worker.call("start", *settings, timeout=_START_LIMIT)
        except (WorkerDied, RemoteError) as error:
            raise NoWorker(error.reason, "run `uort doctor`") from error
        return worker
