"""A provider's session in a worker process, which is replaced if it dies."""

import functools
import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NoReturn

from uort._errors import ProviderError, UortError, UsageError
from uort._packs import runtimes
from uort._sessions import crossing, lifetime, tensors
from uort._sessions.description import Description
from uort._sessions.recipe import Recipe
from uort._worker.process import CannotCross, RemoteError, Worker, WorkerDied, WorkerTimeout

if TYPE_CHECKING:
    from uort._sessions.environment import Environment

SERVED = "uort._sessions.served:Served"

_START_LIMIT = 120
_PLAIN_METHODS = (
    *("end_profiling", "set_ep_dynamic_options", "get_tuning_results", "set_tuning_results"),
)


class NoWorker(WorkerDied):
    """A worker ended before it had loaded any provider, so none is to blame."""


def start_worker(
    env: "Environment", runtime: str | None, target: str = SERVED, *, quiet: bool = False
) -> Worker:
    """A worker that has the environment's packs and cache, under this runtime or the named one."""
    variables = {"UORT_RUNTIME": runtime or runtimes.loaded().name, "UORT_DISABLE": ""}
    try:
        worker = Worker(target, env=variables, quiet=quiet)
        packs = env._registry.importable_packs()
        worker.call("start", packs, str(env._store.folder), timeout=_START_LIMIT)
    except (WorkerDied, RemoteError) as error:
        raise NoWorker(error.reason, "run `uort doctor`") from error
    return worker


def call(worker: Worker, method: str, *args: object, timeout: float) -> Any:
    """Call the worker, and raise what it raised."""
    try:
        return worker.call(method, *args, timeout=timeout)
    except RemoteError as error:
        raise crossing.revive(error) from None


class Remote:
    """A call gets up to `tries` workers, and then raises WorkerDied."""

    def __init__(self, recipe: Recipe, env: "Environment", runtime: str | None, tries: int) -> None:
        if not env._registry.owner(recipe.provider).reaches_workers:
            raise ProviderError(
                "a worker process cannot import its pack", "give the pack as a module's name"
            )
        self._start = functools.partial(start_worker, env, runtime)
        self._recipe, self._tries, self._time_limit = recipe, tries, env._time_limit
        self._lock = threading.Lock()
        self._worker: Worker | None = None
        self.description: Description
        self.ask(None)
        lifetime.watch(self)

    @property
    def pid(self) -> int | None:
        """The current worker's process id."""
        worker = self._worker
        return worker.pid if worker else None

    def run(self, output_names: Any, feed: Mapping[str, Any], run_options: Any) -> Any:
        """Run the session."""
        options = run_options and crossing.pack_run_options(run_options)
        wants_values = type(feed) is tensors.WantsValues
        try:
            if not wants_values:
                return self.ask("run", output_names, feed, options)
        except CannotCross:  # It may hold an `OrtValue`.
            pass
        call = output_names, tensors.packed(feed), options, wants_values
        return tensors.unpacked(self.ask("run_packed", *call))

    def ask(self, method: str | None, *args: object) -> Any:
        """Call a method of the worker's target; with None, only see that there is a worker."""
        with self._lock:
            tries, timeouts = 0, 0
            while True:
                try:
                    worker = self._worker or self._open()
                    return method and worker.call(method, *args, timeout=self._time_limit)
                except RemoteError as error:
                    raise crossing.revive(error) from None
                except WorkerDied as error:
                    self._worker = None
                    tries, timeouts = tries + 1, timeouts + isinstance(error, WorkerTimeout)
                    if tries == self._tries or timeouts == 2:
                        raise

    def general(self) -> NoReturn:
        """There is no session in this process to bind memory to."""
        raise _out_of_reach("IOBinding")

    def method(self, name: str) -> NoReturn:
        """Nor one whose methods could take the runtime's own objects."""
        raise _out_of_reach(name)

    def attributes(self) -> dict[str, Any]:
        """What the caller's session object must hold to look like the worker's."""
        unknown = ("_input_meminfos", "_output_meminfos", "_input_epdevices")
        return {
            **self.description.signature.attributes(),
            **dict.fromkeys(unknown, ()),
            "_sess": _FarSession(self),
        }

    def settle(self) -> None:
        """The first run has succeeded."""
        self.ask("settle")

    def after_fork(self) -> None:
        """The worker is the parent's, so the child starts its own when it needs one."""
        self._lock, self._worker = threading.Lock(), None

    def _open(self) -> Worker:
        recipe = crossing.pack_recipe(self._recipe)
        worker = self._start()
        try:
            described = worker.call("open", recipe, timeout=self._time_limit)
        except UortError:
            worker.close()
            raise
        self.description = Description.from_dict(described)
        self._worker = worker
        return worker


class _FarSession:
    """Takes the place of the runtime's session object, which is in the worker."""

    def __init__(self, remote: Remote) -> None:
        self._remote = remote

    def __getattr__(self, name: str) -> Any:
        if name in _PLAIN_METHODS:
            return lambda *args: self._remote.ask("invoke", name, list(args))
        if name.startswith("_"):
            raise AttributeError(name)
        raise _out_of_reach(name)


def _out_of_reach(what: str) -> UsageError:
    return CannotCross(
        f"{what} cannot be used with a session that runs in a worker process",
        "call run() with numpy arrays; or create the session without isolate=True, "
        "with UORT_RUNTIME naming the provider's runtime",
    )
