"""Runs an object in a child process, so that its crashes and hangs become exceptions.

Any thread may use a `Worker`. Calls take turns under its connection's lock; `kill` and `close` do
not wait for that. A forked child cannot use its parent's workers.

Other users cannot reach a worker: it has no port, named pipe or file, only handles from its parent.
It is not a sandbox. On Linux and macOS it takes seven of the parent's file descriptors.
"""

import math
import os
import threading
import time
import weakref
from collections.abc import Callable, Mapping
from typing import Any, NoReturn, Self

from uort._host import ipc
from uort._host.resources import Priority
from uort._worker.channel import NATIVE, Channel
from uort._worker.errors import (
    CorruptMessage,
    NotSerializable,
    RemoteError,
    WorkerCancelled,
    WorkerDied,
    WorkerTimeout,
)
from uort._worker.launch import ChildProcess

__all__ = ["NotSerializable", "RemoteError", "Worker", "WorkerDied", "WorkerTimeout"]

_GRACE = 2.0  # Seconds that a worker gets to exit by itself.
_IDLE_GRACE = 0.1  # On a busy machine an idle worker takes seconds even to die.
_SLICE = 0.1  # Seconds between checks on a silent worker, and for Ctrl-C on Windows.


class Worker:
    """A child process that serves an instance of `target`, given as `package.module:Class`.

    `env` adds environment variables. The child's output goes to this process's standard error,
    unless `quiet`. The constructor does not wait for the child's imports; if they fail, calls do.
    `native` chooses the C++ channel over the Python one. The `priority` holds from before the
    child's imports.
    """

    def __init__(
        self,
        target: str,
        *,
        env: Mapping[str, str] = {},
        quiet: bool = False,
        native: bool = NATIVE,
        priority: Priority = "normal",
    ) -> None:
        try:
            self._connection = _Connection(target, env, quiet, native, priority)
        except OSError as error:
            raise WorkerDied(f"a worker could not start: {error}") from error

    @property
    def pid(self) -> int:
        """The child's process id."""
        return self._connection.child.process.pid

    @property
    def alive(self) -> bool:
        """Whether the child is running and can take calls."""
        return self._connection.end_reason is None and self._connection.child.process.poll() is None

    def call(
        self,
        method: str,
        *args: object,
        timeout: float | None = None,
        cancelled: Callable[[], bool] | None = None,
    ) -> Any:
        """Run a method of the target and return its result, which the caller owns.

        Calls from several threads queue, and each one's time limit starts with its turn. In the
        child, array arguments are valid only until the method returns. `cancelled` is asked ten
        times a second while the child is silent, and if it says so the child is killed.

        Raises RemoteError if the method raised, WorkerDied if the child is gone, WorkerTimeout
        or WorkerCancelled if it was killed, and NotSerializable if an argument cannot be sent.
        """
        connection = self._connection
        with connection.lock:
            return connection.call(method, args, timeout, cancelled)

    def kill(self) -> None:
        """End the child at once, from any thread. A call in progress raises WorkerDied."""
        self._connection.kill("was killed by its parent")
        self.close()

    def close(self) -> None:
        """End the child and free what it held. An idle child first gets to free its target."""
        self._connection.close()

    def __del__(self) -> None:
        # Not at `atexit`, when other handlers and daemon threads may still want the worker.
        try:  # noqa: SIM105
            self.close()
        except Exception:  # It never started, or Python is too far gone. The system ends it.
            pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class _Connection:
    """A worker's process and channel, and the state of the conversation over it."""

    def __init__(
        self, target: str, env: Mapping[str, str], quiet: bool, native: bool, priority: Priority
    ) -> None:
        self.lock = threading.Lock()
        self.end_reason: str | None = None  # Why no more calls can be made.
        self._owner = os.getpid()
        self._grace = _IDLE_GRACE if priority == "idle" else _GRACE
        self._used = self._awaiting_reply = False
        self._link, far = ipc.Link.pair()
        try:
            self._channel = Channel(self._link, native)
            setup = {"target": target, "native": native, "priority": priority}
            self.child = ChildProcess(self._link, far, setup, env, quiet)
        except BaseException:
            self._link.close()
            raise
        finally:
            far.close()
        _connections.add(self)

    def call(
        self,
        method: str,
        args: tuple[object, ...],
        timeout: float | None,
        cancelled: Callable[[], bool] | None,
    ) -> Any:
        if self.end_reason is not None:
            self._fail()
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        if self._awaiting_reply:  # To a call that was interrupted.
            self._receive(deadline, timeout, cancelled)
        self._channel.write((method, args))
        try:
            self._used = self._awaiting_reply = True
            self._channel.post()
        except BaseException as error:
            self._broke(error)
        self._receive(deadline, timeout, cancelled)
        try:
            match self._channel.read(False):
                case (True, result):
                    return result
                case (False, (str(message), str(kind), list(details))):
                    raise RemoteError(message, kind, details)
            raise CorruptMessage("it is neither a result nor an error")
        except CorruptMessage as error:
            self.kill(f"sent a corrupt reply ({error})")
            self._fail()

    def kill(self, end_reason: str) -> None:
        if self._owner == os.getpid():
            if self.end_reason is None and self.child.process.poll() is None:
                self.end_reason = end_reason
            self.child.process.kill()

    def close(self) -> None:
        if self._owner != os.getpid():
            return
        if self._awaiting_reply or not self._used:
            self.kill("was closed")
        self.end_reason = self.end_reason or "was closed"
        # A thread that holds the lock finds the child dead, and releases the channel itself.
        if self.lock.acquire(blocking=False):
            try:
                self._link.hang_up()
                self._release()
            finally:
                self.lock.release()
        else:
            self.child.process.kill()
            self.child.wait(self._grace)

    def disown(self) -> None:
        """In a forked child: let go of the parent's worker without disturbing it."""
        self.lock = threading.Lock()
        self.end_reason = "belongs to the process that this one was forked from"
        self._channel.close()

    def _receive(
        self, deadline: float, timeout: float | None, cancelled: Callable[[], bool] | None
    ) -> None:
        pause = _SLICE if timeout is None else max(0, min(_SLICE, timeout))
        while not self._channel.wait(pause):
            # The channel stays open after a death if some other process has inherited it.
            if self.child.process.poll() is not None:
                self._fail()
            if cancelled is not None and cancelled():
                self.kill("was killed because its call was cancelled")
                self._fail(WorkerCancelled)
            pause = min(_SLICE, deadline - time.monotonic())
            if pause <= 0:
                self.kill(f"passed its time limit of {timeout:g} s and was killed")
                self._fail(WorkerTimeout)
        try:
            self._channel.collect()
            self._awaiting_reply = False
        except BaseException as error:
            self._broke(error)

    def _broke(self, error: BaseException) -> NoReturn:
        """A message was handed over only in part, so the two ends no longer agree."""
        if not isinstance(error, EOFError | OSError):
            self.kill("was killed because a call to it was interrupted")
            self._release()
            raise error
        if not self.child.wait(self._grace):
            self.kill(f"was killed because its channel failed ({error!r})")
        self._fail()

    def _fail(self, kind: type[WorkerDied] = WorkerDied) -> NoReturn:
        output = ""
        if self._owner == os.getpid():
            self._release()
            self.end_reason = self.end_reason or ipc.describe_exit(self.child.process.returncode)
            output = self.child.last_output()
        reason = f"the worker process {self.end_reason}"
        raise kind(f"{reason}. Its last output:\n{output}" if output else reason) from None

    def _release(self) -> None:
        if not self.child.wait(self._grace):
            self.kill("stopped answering and was killed")
            self.child.wait(self._grace)
        self._channel.close()


_connections: weakref.WeakSet[_Connection] = weakref.WeakSet()


def _disown_all() -> None:
    for connection in list(_connections):
        connection.disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_all)
