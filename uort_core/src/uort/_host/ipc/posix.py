"""A link on Linux and macOS: socket pairs, and memory passed along them as file descriptors."""

import array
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
import sys
from collections.abc import Sequence
from typing import Any, Self

assert sys.platform != "win32"  # Type checkers for other systems stop here.

PYTHON_NAMES = (f"bin/python{sys.version_info.major}.{sys.version_info.minor}",)

_PR_SET_PDEATHSIG = 1
_MFD_CLOEXEC_AND_ALLOW_SEALING = 3
_F_ADD_SEALS, _F_SEAL_SHRINK = 1033, 2
_SO_NOSIGPIPE = 0x1022  # macOS
# A write to a dead peer must not kill a program that has restored SIGPIPE's default action.
_NO_SIGPIPE = socket.MSG_NOSIGNAL if sys.platform == "linux" else 0

_libc = ctypes.CDLL(None)


class Memory:
    """Shared memory of a fixed size. It stays mapped for as long as anything refers to `view`."""

    def __init__(self, size: int) -> None:
        self.handle = _sealed_file(size) or unlinked_file(size)
        self.view = memoryview(mmap.mmap(self.handle, size))

    def __del__(self, close: Any = os.close) -> None:
        if hasattr(self, "handle"):
            close(self.handle)


class Link:
    """One end of the link. Its methods raise EOFError or OSError once the other end is gone."""

    def __init__(self, sockets: Sequence[socket.socket], in_child: bool) -> None:
        self.in_child = in_child
        self.page = memoryview(bytearray())
        self._sockets = self._bell, self._transfer, self._sentinel = sockets
        for end in sockets:
            end.setblocking(True)  # Whatever socket.setdefaulttimeout says.
            end.set_inheritable(False)
            if sys.platform == "darwin":
                with contextlib.suppress(OSError):  # The other end has already gone.
                    end.setsockopt(socket.SOL_SOCKET, _SO_NOSIGPIPE, 1)
        self._poll = select.poll()
        self._poll.register(self._bell, select.POLLIN)

    @classmethod
    def pair(cls) -> tuple[Self, Self]:
        """Make a link. Return the parent's end, and the end to hand to `spawn`."""
        near, far = zip(*(_socket_pair() for _ in range(3)), strict=True)
        link, page = cls(near, False), Memory(mmap.PAGESIZE)
        link.page = page.view
        link.give(page)
        return link, cls(far, True)

    @classmethod
    def inherit(cls, handles: Sequence[int]) -> Self:
        """Open the child's end. From here on, this process dies when its parent does."""
        link = cls([socket.socket(fileno=handle) for handle in handles], True)
        _die_with_parent(link._sentinel)
        link.page = link.accept()
        # The parent survives a crash here and may retry it many times: leave no core files.
        resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
        return link

    def handles(self) -> list[int]:
        """Return what `inherit` needs in the child."""
        return [end.fileno() for end in self._sockets]

    def spawn(self, far: Self, argv: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
        """Start the child, from a thread that outlives it. Ctrl-C at the terminal misses it.

        It stays in this session, since Linux may apply priorities only within one.
        """
        return subprocess.Popen(argv, pass_fds=far.handles(), process_group=0, **options)

    def ring(self, notice: int) -> None:
        """Wake the other end with a number. The two ends take turns."""
        self._bell.sendall(notice.to_bytes(8, "little"), _NO_SIGPIPE)

    def wait(self, timeout: float | None) -> bool:
        """Wait until `take` has something, and say whether it has. It is safe to interrupt."""
        return bool(self._poll.poll(None if timeout is None else timeout * 1000))

    def take(self) -> int:
        """Return the number that the other end rang with."""
        notice = self._bell.recv(8, socket.MSG_DONTWAIT)
        if len(notice) != 8:
            raise EOFError
        return int.from_bytes(notice, "little")

    def give(self, memory: Memory) -> None:
        """Offer memory to the other end, which must `accept` it before the next offer."""
        rights = socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [memory.handle])
        self._transfer.sendmsg([b"m"], [rights], _NO_SIGPIPE)  # socket.send_fds drops its flags.

    def accept(self) -> memoryview:
        """Map the memory that the other end has already offered."""
        self._transfer.setblocking(False)
        _, handles, _, _ = socket.recv_fds(self._transfer, 1, 1)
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
        self.page = memoryview(bytearray())
        for end in self._sockets:
            end.close()


def interpreter(python: str) -> tuple[str, dict[str, str]]:
    """Return the program that runs that Python, and the variables that it needs."""
    return python, {}


def describe_exit(status: int) -> str:
    """Say how a process ended, in words that follow its name, such as "exited with..."."""
    if status >= 0:
        return f"exited with status {status}"
    try:
        return f"was killed by {signal.Signals(-status).name}"
    except ValueError:
        return f"was killed by signal {-status}"


def unlinked_file(size: int) -> int:
    """Create POSIX shared memory, as on macOS: private, and named only for an instant."""
    import _posixshmem  # type: ignore[import-not-found]

    name = f"/uort-{os.urandom(10).hex()}"  # macOS allows 31 characters.
    handle = _posixshmem.shm_open(name, os.O_CREAT | os.O_EXCL | os.O_RDWR, 0o600)
    _posixshmem.shm_unlink(name)
    return _sized(handle, size)


def _socket_pair() -> list[socket.socket]:
    first, second = socket.socketpair()
    with first, second:
        return [socket.socket(fileno=_above_streams(end.detach())) for end in (first, second)]


def _above_streams(handle: int) -> int:
    """Move a descriptor clear of the standard streams' numbers, which a daemon leaves free."""
    try:
        return fcntl.fcntl(handle, fcntl.F_DUPFD_CLOEXEC, 3)
    finally:
        os.close(handle)


def _sealed_file(size: int) -> int | None:
    """Create Linux's anonymous file. Unlike /dev/shm, a container does not cap it at 64 MB."""
    # Python has no os.memfd_create if it was built for an old C library, as conda's is.
    if sys.platform != "linux" or not hasattr(_libc, "memfd_create"):
        return None
    if (created := _libc.memfd_create(b"uort", _MFD_CLOEXEC_AND_ALLOW_SEALING)) < 0:
        return None
    handle = _sized(created, size)
    # If one end could shorten the file, the other's next read would be a SIGBUS.
    with contextlib.suppress(OSError):
        fcntl.fcntl(handle, _F_ADD_SEALS, _F_SEAL_SHRINK)
    return handle


def _sized(handle: int, size: int) -> int:
    handle = _above_streams(handle)
    try:
        os.ftruncate(handle, size)
    except BaseException:
        os.close(handle)
        raise
    return handle


def _die_with_parent(sentinel: socket.socket) -> None:
    """Have the kernel end this process, since Python cannot while native code holds the GIL."""
    # Nothing is ever written to the sentinel, so SIGIO means that the parent's end has closed.
    _libc.signal(signal.SIGIO, _libc._exit)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGIO])
    fcntl.fcntl(sentinel, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(sentinel, fcntl.F_SETFL, fcntl.fcntl(sentinel, fcntl.F_GETFL) | os.O_ASYNC)
    if sys.platform == "linux":
        # A fork that bypasses Python keeps the sentinel open. This follows the spawning thread.
        _libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    closed = select.poll()
    closed.register(sentinel, select.POLLIN)
    if closed.poll(0):
        os._exit(1)
