"""Runs a provider's session in a worker, which is replaced if it dies or loses its device.

Any thread may call it. Calls take turns, under the `Remote`'s own lock.
"""

import contextlib
import threading
from collections.abc import Callable
from typing import Any

from onnxruntime import OrtValue

from uort._backends import faults, lifetime, scratch, serialization, tensors
from uort._backends.backend import Call, Feed
from uort._backends.description import Description
from uort._backends.spec import SessionSpec
from uort._backends.stopwatch import Burst
from uort._errors import ProviderError, UortError
from uort._model.source import Model
from uort._packs.registry import Registry
from uort._upstream import sessions
from uort._worker.errors import (
    NotSerializable,
    RemoteError,
    WorkerCancelled,
    WorkerDied,
    WorkerTimeout,
)
from uort._worker.process import Worker

_TRIES_AFTER_A_LOSS = 2
"""A call that takes the device from two workers in a row would take it from any."""
_PLAIN_METHODS = (
    *("end_profiling", "set_ep_dynamic_options", "get_tuning_results", "set_tuning_results"),
)


class Remote:
    """Runs a session in a worker. A call gets up to `tries` workers, then raises WorkerDied."""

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
                "a worker process cannot import its pack", "list the pack by its module's name"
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
        if run_options is None:
            with contextlib.suppress(NotSerializable):  # The feed may hold an `OrtValue`.
                return self.ask("run", output_names, feed)
        return self._run_packed(Call(output_names, feed, run_options), as_values=False)

    def run_values(self, output_names: Any, feed: Feed, run_options: Any) -> list[Any]:
        """Run the session, and return `OrtValue`s."""
        values = self._run_packed(Call(output_names, feed, run_options), as_values=True)
        if not all(isinstance(value, OrtValue) for value in values):
            raise _out_of_reach("an OrtValue that holds strings or a sequence")
        return values

    def time(self, call: Call, seconds: float) -> Burst:
        """Repeat a call in the worker."""
        return Burst(*self.ask("time", serialization.pack_call(call), seconds))

    def ask(
        self, method: str | None, *args: object, cancelled: Callable[[], bool] | None = None
    ) -> Any:
        """Call a method of the worker's target; with None, only see that there is a worker."""
        with self._lock:
            tries, timeouts = 0, 0
            while True:
                try:
                    worker = self._worker or self._open()
                    limit = self._time_limit
                    return method and worker.call(method, *args, timeout=limit, cancelled=cancelled)
                except RemoteError as error:
                    revived = serialization.revive(error)
                    if not isinstance(revived, faults.DeviceLost):
                        raise revived from None
                    self._dismiss_worker()
                    if (tries := tries + 1) >= min(self._tries, _TRIES_AFTER_A_LOSS):
                        fix = "run `uort doctor`"
                        raise faults.DeviceLost(revived.reason, fix) from None
                except WorkerDied as error:
                    self._worker = None
                    tries, timeouts = tries + 1, timeouts + isinstance(error, WorkerTimeout)
                    if tries == self._tries or timeouts == 2 or isinstance(error, WorkerCancelled):
                        raise

    def session(self, feed: Feed | None = None) -> None:
        """Return None, since the session is in another process."""

    def attributes(self) -> dict[str, Any]:
        """Return what the caller's session object must hold to look like the worker's."""
        shown = self.description.signature.attributes()
        return shown | sessions.attributes_without(_NativeProxy(self))

    def settle(self) -> None:
        """Note that the first run has succeeded."""
        self.ask("settle")

    def after_fork(self) -> None:
        """Forget the parent's worker, so that the child starts its own when it needs one."""
        self._lock, self._worker = threading.Lock(), None

    def _run_packed(self, call: Call, *, as_values: bool) -> list[Any]:
        """Run a call whose `terminate` may be set meanwhile, which ends the worker."""
        options, packed = call.run_options, serialization.pack_call(call)
        cancelled = None if options is None else lambda: bool(options.terminate)
        while True:
            try:
                outputs = self.ask("run_packed", packed, as_values, cancelled=cancelled)
                return list(tensors.unpacked(outputs))
            except WorkerCancelled:
                scratch.raise_if_terminated(options)  # Unless the program has cleared it again.

    def _dismiss_worker(self) -> None:
        """End a worker that has lost its device. It is killed, as freeing the session may hang."""
        worker, self._worker = self._worker, None
        if worker:
            worker.kill()

    def _open(self) -> Worker:
        self._worker = worker = self._spec.model.load(self._open_on)
        return worker

    def _open_on(self, model: Model) -> Worker:
        spec = serialization.pack_spec(self._spec, model)
        worker = self._start()
        try:
            described = worker.call("open", spec, timeout=self._time_limit)
        except UortError:
            worker.close()
            raise
        self.description = Description.from_dict(described)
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


def _out_of_reach(what: str) -> NotSerializable:
    """Return the error for something that needs a session to be in this process."""
    return NotSerializable(
        f"{what} cannot be used with a session that runs in a worker process",
        "call run() with numpy arrays; or create the session without isolate=True, "
        "with UORT_RUNTIME naming the provider's runtime",
    )
