"""A link on Windows: unnamed events and file mappings, and a job object that ends the child."""

import ctypes
import subprocess
import sys
import weakref
from collections.abc import Sequence
from ctypes import wintypes
from typing import Any, Self

from uort._host.ipc import win32

assert sys.platform == "win32"  # Type checkers for other systems stop here.

Handle = win32.Handle

PYTHON_NAMES = ("python.exe",)

_PAGE = 4096
_HUNG_UP = 2**64 - 1
_CRASHES = {
    0xC0000005: "an access violation",
    0xC000001D: "an illegal instruction",
    0xC0000094: "a division by zero",
    0xC00000FD: "a stack overflow",
    0xC0000135: "a missing DLL",
    0xC0000374: "heap corruption",
    0xC0000409: "an abort",
}


class Memory:
    """Shared memory of a fixed size. It stays mapped for as long as anything refers to `view`."""

    def __init__(self, size: int) -> None:
        self.handle = Handle(
            win32.CreateFileMappingW(-1, None, win32.PAGE_READWRITE, *divmod(size, 2**32), None)
        )
        self.view = _map(self.handle, size)


class _Mailbox(ctypes.Structure):
    """What one end has been sent. `memory` is a handle, as the child knows it."""

    _fields_ = [(name, ctypes.c_uint64) for name in ("notice", "memory", "size")]


class Link:
    """One end of the link. Its methods raise EOFError or OSError once the other end is gone."""

    def __init__(self, handles: Sequence[Handle], in_child: bool) -> None:
        self.in_child = in_child
        self._handles = list(handles)
        self._bell, self._their_bell, page, self._peer = handles
        shared = _map(page, _PAGE)
        self.page = shared[: _PAGE // 2]
        boxes = (_Mailbox * 2).from_buffer(shared, _PAGE // 2)
        self._inbox, self._outbox = boxes[in_child], boxes[not in_child]

    @classmethod
    def pair(cls) -> tuple[Self, Self]:
        """Make a link. Return the parent's end, and the end to hand to `spawn`."""
        near, far = (Handle(win32.CreateEventW(None, True, False, None)) for _ in range(2))
        page = Memory(_PAGE).handle
        inherited = [_inheritable(handle) for handle in (far, near, page)]
        inherited.append(_inheritable(win32.THIS_PROCESS, win32.SYNCHRONIZE))
        return cls([near, far, page, Handle(None)], False), cls(inherited, True)

    @classmethod
    def inherit(cls, handles: Sequence[int]) -> Self:
        """Open the child's end. The job that `spawn` made ends this process with its parent."""
        win32.SetErrorMode(win32.NO_ERROR_DIALOGUES)  # They would keep a crashed process alive.
        for handle in handles:
            win32.SetHandleInformation(handle, win32.HANDLE_FLAG_INHERIT, 0)
        return cls([Handle(handle) for handle in handles], True)

    def handles(self) -> list[int]:
        """Return what `inherit` needs in the child."""
        return [handle.value or 0 for handle in self._handles]

    def spawn(self, far: Self, argv: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
        """Start the child, with no window. Ctrl-C at the console misses it."""
        job = Handle(win32.CreateJobObjectW(None, None))
        self._handles.append(job)
        limits = win32.JobLimits(flags=win32.KILL_ON_JOB_CLOSE)
        win32.SetInformationJobObject(
            job, win32.EXTENDED_LIMITS, ctypes.byref(limits), ctypes.sizeof(limits)
        )
        process = subprocess.Popen(
            argv,
            startupinfo=subprocess.STARTUPINFO(lpAttributeList={"handle_list": far.handles()}),
            creationflags=subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP,
            **options,
        )
        try:
            self._peer.value = win32.OpenProcess(win32.CHILD_ACCESS, False, process.pid)
            # If this process is killed before the next line, the child's first wait tells it so.
            win32.AssignProcessToJobObject(job, self._peer)
        except OSError:
            with process:
                process.kill()
            raise
        return process

    def ring(self, notice: int) -> None:
        """Wake the other end with a number. The two ends take turns."""
        self._outbox.notice = notice
        win32.SetEvent(self._their_bell)

    def wait(self, timeout: float | None) -> bool:
        """Wait until `take` has something, and say whether it has. It is safe to interrupt."""
        return self._first_ready(timeout) != win32.WAIT_TIMEOUT

    def take(self) -> int:
        """Return the number that the other end rang with."""
        if self._first_ready(0) != 0 or self._inbox.notice == _HUNG_UP:
            raise EOFError
        win32.ResetEvent(self._bell)
        return int(self._inbox.notice)

    # The parent moves handles both ways. So the child needs no rights over it, and a handle in
    # transit always belongs to the child, whose death frees it.

    def give(self, memory: Memory) -> None:
        """Offer memory to the other end, which must `accept` it before the next offer."""
        child = win32.THIS_PROCESS if self.in_child else self._peer
        self._outbox.memory = _duplicate(win32.THIS_PROCESS, memory.handle, child)
        self._outbox.size = len(memory.view)

    def accept(self) -> memoryview:
        """Map the memory that the other end has already offered."""
        child = win32.THIS_PROCESS if self.in_child else self._peer
        handle = _duplicate(child, self._inbox.memory, win32.THIS_PROCESS, win32.CLOSE_SOURCE)
        return _map(Handle(handle), self._inbox.size)

    def hang_up(self) -> None:
        """End the conversation, but leave the child time to finish."""
        if self._their_bell:
            self.ring(_HUNG_UP)

    def close(self) -> None:
        """Let go of this process's copy of the link. When the parent's goes, the child dies."""
        self.page = memoryview(bytearray())
        self._inbox = self._outbox = _Mailbox()
        for handle in self._handles:
            handle.close()

    def _first_ready(self, timeout: float | None) -> int:
        either = (wintypes.HANDLE * 2)(self._bell.value, self._peer.value)
        milliseconds = win32.INFINITE if timeout is None else round(timeout * 1000)
        ready = int(win32.WaitForMultipleObjects(2, either, False, milliseconds))
        if ready == win32.WAIT_FAILED:
            raise ctypes.WinError(ctypes.get_last_error())
        return ready


def interpreter(python: str) -> tuple[str, dict[str, str]]:
    """Return the program that runs that Python, and the variables that it needs."""
    # A virtual environment's python.exe only starts the real one, which has to be our child.
    real = getattr(sys, "_base_executable", python) if python == sys.executable else python
    return real, {} if real == python else {"__PYVENV_LAUNCHER__": python}


def describe_exit(status: int) -> str:
    """Say how a process ended, in words that follow its name, such as "exited with..."."""
    if status < 0x8000_0000:
        return f"exited with status {status}"
    return f"crashed with {_CRASHES.get(status, 'an exception')} (0x{status:08X})"


def _map(mapping: Handle, size: int) -> memoryview:
    address = win32.MapViewOfFile(mapping, win32.FILE_MAP_WRITE, 0, 0, size)
    memory = (ctypes.c_ubyte * size).from_address(address)
    weakref.finalize(memory, win32.UnmapViewOfFile, address).atexit = False
    return memoryview(memory).cast("B")


def _duplicate(source: Handle | int, handle: Handle | int, to: Handle | int, flags: int = 0) -> int:
    copy = wintypes.HANDLE()
    win32.DuplicateHandle(source, handle, to, copy, 0, False, win32.SAME_ACCESS | flags)
    return copy.value or 0


def _inheritable(handle: Handle | int, access: int = 0) -> Handle:
    copy, here = Handle(None), win32.THIS_PROCESS
    flags = 0 if access else win32.SAME_ACCESS
    win32.DuplicateHandle(here, handle, here, copy, access, True, flags)
    return copy
