"""Runs the sweep's models in a child process, where a crash is only one more answer."""

import tempfile
from typing import Any, Final, Literal, Self

import numpy as np

import uort
from uort._cache.store import Store
from uort._packs import runtimes
from uort._packs.contract import CPU, Provider
from uort._worker.process import RemoteError, Worker, WorkerDied
from uort.testing._specimens import Feed, Specimen

Way = Literal["cpu", "plain", "checked"]
"""How a model is run: on the CPU provider; on the provider with no guard or check; or as a program
that names the provider would run it."""

RAISED: Final = "an error"
CRASHED: Final = "a crash"
UNTRIED: Final = "not tried"

_TIME_LIMIT = 60
_MOST_CRASHES = 1


class Sessions:
    """Holds one model's sessions, in the child process."""

    def __init__(self) -> None:
        import onnxruntime

        self._options = onnxruntime.SessionOptions()
        self._options.intra_op_num_threads, self._options.log_severity_level = 1, 4
        # Or the runtime would refuse sizes that only the names of the dimensions rule out.
        self._options.enable_mem_reuse = False
        self._sessions: dict[Way, Any] = {}

    def open(self, way: Way, model: bytes, provider: str) -> list[str]:
        """Open a session, and list the operators that it leaves to the CPU provider."""
        import onnxruntime

        self._sessions.pop(way, None)
        if way == "cpu":
            session = onnxruntime.InferenceSession(model, self._options, providers=[CPU])
        else:
            bare: dict[str, Any] = {"verify": False, "strict": True} if way == "plain" else {}
            session = uort.create_session(model, self._options, prefer=provider, quiet=True, **bare)
        self._sessions[way] = session
        return [] if way == "cpu" else list(uort.explain(session).operators.get(CPU, ()))

    def load(self, model: bytes) -> None:
        """Load a model on the CPU provider, to see whether that raises."""
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        onnxruntime.InferenceSession(model, options, providers=[CPU])

    def run(self, way: Way, feeds: list[Feed]) -> list[Any]:
        """Run each input in turn, and list its outputs or RAISED."""
        return [self._answer(way, feed) for feed in feeds]

    def _answer(self, way: Way, feed: Feed) -> Any:
        try:
            return _copied(self._sessions[way].run(None, feed))
        except Exception:
            return RAISED


class Child:
    """The parent's handle on a child process, which it starts again after a crash."""

    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._cache = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self._worker: Worker | None = None
        self._open: dict[Way, bytes] = {}
        self.left_to_cpu: list[str] = []
        """The operators that the provider did not take, in the session that was opened last."""

    def open(self, way: Way, model: bytes) -> str | None:
        """Open a session in the child. Return RAISED or CRASHED if that fails."""
        if self._open.get(way) == model:
            return None
        self._open.pop(way, None)
        reply = self._call("open", way, model, self._provider.name)
        if isinstance(reply, str):
            return reply
        self._open[way], self.left_to_cpu = model, reply
        return None

    def loads(self, specimen: Specimen) -> bool:
        """Say whether the CPU provider loads the model."""
        return self._call("load", specimen.model) is None

    def answers(self, way: Way, model: bytes, feeds: list[Feed]) -> list[Any]:
        """Run each input in turn, and list its outputs, or RAISED, CRASHED or UNTRIED."""
        reply = self.open(way, model) or self._call("run", way, feeds)
        if not isinstance(reply, str):
            return [_copied(answer) for answer in reply]
        if reply == RAISED or len(feeds) == 1:
            return [reply] * len(feeds)
        # Find which of them it crashed on. A few will do, as each takes a new process.
        answers: list[Any] = []
        for feed in feeds:
            gives_up = answers.count(CRASHED) == _MOST_CRASHES
            answers += [UNTRIED] if gives_up else self.answers(way, model, [feed])
        return answers

    def stop(self) -> None:
        """End the process, so that the next call gets a new one."""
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


def _copied(answer: Any) -> Any:
    """Copy an answer's arrays, since they may lie in the channel's shared memory."""
    return answer if isinstance(answer, str) else [np.array(output) for output in answer]
