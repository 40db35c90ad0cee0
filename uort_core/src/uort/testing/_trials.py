"""Running the sweep's models in a child process, where a crash is only one more answer."""

import tempfile
from typing import Any, Final, Literal, Self

import uort
from uort._cache.store import Store
from uort._packs import runtimes
from uort._packs.contract import CPU, Provider
from uort._worker.process import RemoteError, Worker, WorkerDied
from uort.testing._cases import Feed

Way = Literal["cpu", "plain", "checked"]
"""On the CPU provider; on the provider with no safeguard; and with `verify=True`."""

RAISED: Final = "an error"
CRASHED: Final = "a crash"

_TIME_LIMIT = 120


class Sessions:
    """The child's side: one model's sessions."""

    def __init__(self) -> None:
        import onnxruntime

        self._options = onnxruntime.SessionOptions()
        self._options.intra_op_num_threads, self._options.log_severity_level = 1, 4
        self._sessions: dict[Way, Any] = {}

    def open(self, way: Way, model: bytes, provider: str) -> None:
        import onnxruntime

        self._sessions.pop(way, None)
        if way == "cpu":
            session = onnxruntime.InferenceSession(model, self._options, providers=[CPU])
        else:
            checked = way == "checked"
            session = uort.create_session(
                model,
                self._options,
                prefer=provider,
                verify=checked,
                strict=not checked,
                quiet=True,
            )
        self._sessions[way] = session

    def run(self, way: Way, feed: Feed) -> Any:
        return self._sessions[way].run(None, feed)[0]


class Child:
    """The parent's side. It starts the child again after a crash."""

    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._cache = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self._worker: Worker | None = None
        self._open: dict[Way, bytes] = {}

    def open(self, way: Way, model: bytes) -> str | None:
        """What went wrong, if anything did."""
        if self._open.get(way) == model:
            return None
        self._open.pop(way, None)
        problem: str | None = self._call("open", way, model, self._provider.name)
        if problem is None:
            self._open[way] = model
        return problem

    def answer(self, way: Way, model: bytes, feed: Feed) -> Any:
        """The model's output, or RAISED or CRASHED."""
        return self.open(way, model) or self._call("run", way, feed)

    def stop(self) -> None:
        """The next call gets a new process."""
        if self._worker:
            self._worker.kill()
        self._worker, self._open = None, {}
        # Or UORT would hold a crash against the provider, and not run the model on it again.
        Store(self._cache.name).clear("running")

    def _call(self, method: str, *arguments: object) -> Any:
        if self._worker is None:
            variables = {"UORT_CACHE_DIR": self._cache.name, "UORT_CACHE_SIZE": "0"}
            if self._provider.runtime:
                variables[runtimes.VARIABLE] = self._provider.runtime
            self._worker = Worker("uort.testing._trials:Sessions", env=variables, quiet=True)
        try:
            return self._worker.call(method, *arguments, timeout=_TIME_LIMIT)
        except RemoteError:
            return RAISED
        except WorkerDied:
            self.stop()
            return CRASHED

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
        self._cache.cleanup()
