"""A link on Linux and macOS: socket pairs, and memory passed along them as file descriptors."""

import sys

assert sys.platform != "win32"

import contextlib
import ctypes
import fcntl
import mmap
import os
import resource
import select
import signal
import socket
import subprocess
from collections.abc import Sequence
from typing import Any, Self

_PR_SET_PDEATHSIG = 1
# A write to a dead peer must not kill a program that has restored SIGPIPE's default action.
_NO_SIGPIPE = getattr(socket, "MSG_NOSIGNAL", 0)


class Memory:
    """Shared memory of a fixed size. It stays mapped for as long as anything refers to `view`."""

    def __init__(self, size: int) -> None:
        with open(_anonymous_file(size), "rb", buffering=0, closefd=True) as file:
            self.view = memoryview(mmap.mmap(file.fileno(), size))
            self.handle = os.dup(file.fileno())

    def __del__(self, close: Any = os.close) -> None:
        if hasattr(self, "handle"):
            close(self.handle)


class Link:
    """One end of the link. Its methods raise EOFError or OSError once the other end is gone."""

    def __init__(self, sockets: Sequence[socket.socket]) -> None:
        self._sockets = self._bell, self._courier, self._lifeline = sockets
        for end in sockets:
            end.setblocking(True)  # Whatever socket.setdefaulttimeout says.
            end.set_inheritable(False)
        self._poll = select.poll()
        self._poll.register(self._bell, select.POLLIN)

    @classmethod
    def pair(cls) -> tuple[Self, Self]:
        """The parent's end, and the end to hand to `spawn`."""
        near, far = zip(*(_socket_pair() for _ in range(3)), strict=True)
        return cls(near), cls(far)

    @classmethod
    def inherit(cls, handles: Sequence[int]) -> Self:
        """The child's end. From here on, this process dies when its parent does."""
        link = cls([socket.socket(fileno=handle) for handle in handles])
        _die_with_parent(link._lifeline)
        # The parent survives a crash here and may retry it many times: leave no core files.
        resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
        return link

    def handles(self) -> list[int]:
        """What `inherit` needs in the child."""
        return [end.fileno() for end in self._sockets]

    def spawn(self, far: Self, argv: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
        """Start the child, from a thread that outlives it. Ctrl-C at the terminal misses it."""
        return subprocess.Popen(argv, pass_fds=far.handles(), start_new_session=True, **options)

    def ring(self, notice: int) -> None:
        """Wake the other end with a number. The two ends take turns."""
        self._bell.sendall(notice.to_bytes(8, "little"), _NO_SIGPIPE)

    def wait(self, timeout: float | None) -> bool:
        """Whether `take` has something to say. Interrupting this loses nothing."""
        return bool(self._poll.poll(None if timeout is None else timeout * 1000))

    def take(self) -> int:
        """The number that the other end rang with."""
        notice = self._bell.recv(8, socket.MSG_DONTWAIT)
        if len(notice) != 8:
            raise EOFError
        return int.from_bytes(notice, "little")

    def give(self, memory: Memory) -> None:
        """Offer memory to the other end, which must `accept` it before the next offer."""
        socket.send_fds(self._courier, [b"m"], [memory.handle], _NO_SIGPIPE)

    def accept(self) -> memoryview:
        """Map the memory that the other end has already offered."""
        self._courier.setblocking(False)
        _, handles, _, _ = socket.recv_fds(self._courier, 1, 1)
        if not handles:
            raise EOFError
        try:
            return memoryview(mmap.mmap(handles[0], os.fstat(handles[0]).st_size))
        finally:
            os.close(handles[0])

    def hang_up(self) -> None:
        """End the conversation, but leave the child time to finish."""
        with contextlib.suppress(OSError):
            self._bell.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        """Let go of this process's copy of the link. When the parent's goes, the child dies."""
        for end in self._sockets:
            end.close()


def interpreter() -> tuple[str, dict[str, str]]:
    """The program that runs this Python, and the environment variables that it needs."""
    return sys.executable, {}


def describe_exit(status: int) -> str:
    """How a process ended, as the rest of a sentence that starts with its name."""
    if status >= 0:
        return f"exited with status {status}"
    try:
        return f"was killed by {signal.Signals(-status).name}"
    except ValueError:
        return f"was killed by signal {-status}"


def _socket_pair() -> list[socket.socket]:
    """Two joined sockets, clear of the standard streams' numbers, which a daemon leaves free."""
    ends = []
    for end in socket.socketpair():
        with end:
            ends.append(socket.socket(fileno=fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 3)))
    return ends


def _anonymous_file(size: int) -> int:
    sealable = hasattr(os, "memfd_create") and hasattr(fcntl, "F_ADD_SEALS")
    if sys.platform == "linux" and sealable:
        # Unlike /dev/shm, this is not capped at 64 MB in a container.
        handle = os.memfd_create("uort", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
    else:
        import _posixshmem

        name = f"/uort-{os.urandom(10).hex()}"
        handle = _posixshmem.shm_open(name, os.O_CREAT | os.O_EXCL | os.O_RDWR, 0o600)
        _posixshmem.shm_unlink(name)
    try:
        os.ftruncate(handle, size)
        if sys.platform == "linux" and sealable:
            # If one end could shorten the file, the other's next read would be a SIGBUS.
            fcntl.fcntl(handle, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
    except BaseException:
        os.close(handle)
        raise
    return handle


def _die_with_parent(lifeline: socket.socket) -> None:
    """Have the kernel end this process, since Python cannot while native code holds the GIL."""
    libc = ctypes.CDLL(None)
    # Nothing is ever written to the lifeline, so SIGIO means that the parent's end has closed.
    libc.signal(signal.SIGIO, libc._exit)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGIO])
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, fcntl.fcntl(lifeline, fcntl.F_GETFL) | os.O_ASYNC)
    if sys.platform == "linux":
        # A fork that bypasses Python keeps the lifeline open. This follows the spawning thread.
        libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    closed = select.poll()
    closed.register(lifeline, select.POLLIN)
    if closed.poll(0):
        os._exit(1)
