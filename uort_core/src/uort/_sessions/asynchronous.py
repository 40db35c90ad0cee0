"""Answers `run_async` as any other call, with a pause while ONNX Runtime's own method computes.

The call is decided and begun on the program's thread, so upstream reads its inputs and raises its
errors there. A call that simply passed ends on the runtime's thread, as upstream's does. Any other
goes on in a pool of UORT's, since a check or a step down must not hold up the session's threads.
"""

import contextlib
import functools
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from uort._backends import faults, lifetime, mistakes, tensors
from uort._backends.backend import Backend, InProcess
from uort._errors import ProviderError, UortError
from uort._sessions.calls import ProgramCall
from uort._sessions.routes import Route


class AsyncCall(ProgramCall):
    """A call of `run_async`. Its first `send` collects what upstream has computed meanwhile."""

    __slots__ = ("_outcome",)

    def __init__(self, output_names: Any, given: Any, run_options: Any) -> None:
        super().__init__(output_names, given, run_options)
        self._outcome: list[Any] | Exception | None = None

    def begin(
        self, route: Route, finish: Callable[[], None], *, program_has_one_thread: bool
    ) -> None:
        """Start computing, and have `finish` called on another thread.

        Upstream refuses the call on a session with one thread. That is passed on only if the
        program chose so. Otherwise, and for a worker, UORT's pool does the computing too.
        """
        given = self.given
        # Upstream goes on reading a dense array while it computes, and copies anything else now.
        self.feed = self.given = {name: _as_read_now(value) for name, value in self.feed.items()}
        with contextlib.suppress(ProviderError):  # Such as a lost device, which `send` meets again.
            session = route.backend.session(self.feed)
            if session and (session.has_thread_pool or program_has_one_thread):
                self._begin_upstream(session, given, finish, is_plain=type(route) is Route)
                return
        if mistake := mistakes.of_missing(route.active.description.signature, self.feed):
            raise mistake
        _in_pool(finish)

    def _begin_upstream(
        self, session: InProcess, given: Any, finish: Callable[[], None], *, is_plain: bool
    ) -> None:
        def done(outputs: list[Any], _user_data: None, error: str) -> None:
            self._outcome = session.fault(RuntimeError(error)) if error else outputs
            if is_plain and not (error or getattr(self.run_options, "terminate", False)):
                finish()
            else:
                _in_pool(finish)

        lifetime.keep_past(done, (session, finish))
        session.method("run_async")(self.output_names, given, done, None, self.run_options)

    def send(self, backend: Backend) -> Any:
        """Return or raise what was computed meanwhile, or else run the call now."""
        outcome, self._outcome = self._outcome, None
        if isinstance(outcome, Exception):
            raise outcome
        return super().send(backend) if outcome is None else outcome


def error_text(error: Exception) -> str:
    """Return an error as a callback gets it: in the runtime's own words, if it had any."""
    from_runtime = isinstance(error, UortError) and hasattr(error, "upstream")
    return faults.status_text(error.__cause__ if from_runtime and error.__cause__ else error)


def _as_read_now(value: Any) -> Any:
    is_dense = (
        isinstance(value, np.ndarray) and value.flags.c_contiguous and value.dtype.kind in "biuf"
    )
    is_borrowed = is_dense or not isinstance(value, np.ndarray | list | dict)
    return value if is_borrowed else tensors.host_copy(value)


def _in_pool(work: Callable[[], None]) -> None:
    """Run work on a thread of UORT's. An exception, as from the program's callback, is logged."""
    _pool(os.getpid()).submit(work).add_done_callback(lambda done: done.result())


@functools.lru_cache(maxsize=1)
def _pool(_process: int) -> Any:
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(thread_name_prefix="uort-async")
