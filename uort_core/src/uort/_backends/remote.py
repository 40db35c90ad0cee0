"""A provider's session in a worker process, which is replaced if it dies."""

import threading
from collections.abc import Callable
from typing import Any, NoReturn

from uort._backends import lifetime, serialization, tensors
from uort._backends.backend import Call, Feed
from uort._backends.description import Description
from uort._backends.spec import SessionSpec
from uort._backends.stopwatch import Burst
from uort._errors import ProviderError, UortError, UsageError
from uort._packs.registry import Registry
from uort._upstream import sessions
from uort._worker.errors import NotSerializable, RemoteError, WorkerDied, WorkerTimeout
from uort._worker.process import Worker

_PLAIN_METHODS = (
    *("end_profiling", "set_ep_dynamic_options", "get_tuning_results", "set_tuning_results"),
)


class Remote:
    """A call gets up to `tries` workers, and then raises WorkerDied."""

    def __init__(
        self,
        spec: SessionSpec,
        registry: Registry,
        start: Callable[[], Worker],
        time_limit: float,
        tries: int,
    ) -> None:
        if not registry.owner(spec.provider).reaches_workers:
            raise ProviderError(
                "a worker process cannot import its pack", "give the pack as a module's name"
            )
        for name in spec.provider_options.keys() & registry.provider(spec.provider).process_options:
            raise _out_of_reach(f"the option {name}")
        self._spec, self._start, self._time_limit, self._tries = spec, start, time_limit, tries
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

    def run(self, output_names: Any, feed: Feed, run_options: Any) -> Any:
        """Run the session."""
        try:
            if run_options is None and type(feed) is not tensors.WantsValues:
                return self.ask("run", output_names, feed)
        except NotSerializable:  # It may hold an `OrtValue`.
            pass
        call = serialization.pack_call(Call(output_names, feed, run_options))
        return tensors.unpacked(self.ask("run_packed", call))

    def time(self, call: Call, seconds: float) -> Burst:
        """Repeat a call in the worker."""
        return Burst(*self.ask("time", serialization.pack_call(call), seconds))

    def ask(self, method: str | None, *args: object) -> Any:
        """Call a method of the worker's target; with None, only see that there is a worker."""
        with self._lock:
            tries, timeouts = 0, 0
            while True:
                try:
                    worker = self._worker or self._open()
                    return method and worker.call(method, *args, timeout=self._time_limit)
                except RemoteError as error:
                    raise serialization.revive(error) from None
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
        shown = self.description.signature.attributes()
        return shown | sessions.attributes_without(_NativeProxy(self))

    def settle(self) -> None:
        """The first run has succeeded."""
        self.ask("settle")

    def after_fork(self) -> None:
        """The worker is the parent's, so the child starts its own when it needs one."""
        self._lock, self._worker = threading.Lock(), None

    def _open(self) -> Worker:
        spec = serialization.pack_spec(self._spec)
        worker = self._start()
        try:
            described = worker.call("open", spec, timeout=self._time_limit)
        except UortError:
            worker.close()
            raise
        self.description = Description.from_dict(described)
        self._worker = worker
        return worker


class _NativeProxy:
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
    return NotSerializable(
        f"{what} cannot be used with a session that runs in a worker process",
        "call run() with numpy arrays; or create the session without isolate=True, "
        "with UORT_RUNTIME naming the provider's runtime",
    )
