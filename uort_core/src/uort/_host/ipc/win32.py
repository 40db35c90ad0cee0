"""The parts of the Windows API that a link uses. A call that fails raises OSError."""

import ctypes
import sys
from ctypes import c_size_t, c_uint64
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPHANDLE, LPVOID, UINT
from typing import Any

assert sys.platform == "win32"  # Type checkers for other systems stop here.

THIS_PROCESS = -1
INFINITE = WAIT_FAILED = 0xFFFF_FFFF
WAIT_TIMEOUT = 0x102
PAGE_READWRITE = 0x4
FILE_MAP_WRITE = 0x2
HANDLE_FLAG_INHERIT = 0x1
CLOSE_SOURCE = 0x1
SAME_ACCESS = 0x2
SYNCHRONIZE = 0x10_0000
CHILD_ACCESS = SYNCHRONIZE | 0x1 | 0x40 | 0x100  # To end it, share handles and put it in a job.
NO_ERROR_DIALOGUES = 0x1 | 0x2 | 0x8000  # For critical errors, crashes and missing files.
EXTENDED_LIMITS = 9
KILL_ON_JOB_CLOSE = 0x2000

_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)


def _function(name: str, result: type, *arguments: type, checked: bool = True) -> Any:
    function = _kernel32[name]
    function.restype, function.argtypes = result, arguments
    if checked:
        function.errcheck = _check
    return function


def _check(result: Any, *_: object) -> Any:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result


AssignProcessToJobObject = _function("AssignProcessToJobObject", BOOL, HANDLE, HANDLE)
CloseHandle = _function("CloseHandle", BOOL, HANDLE, checked=False)
CreateEventW = _function("CreateEventW", HANDLE, LPVOID, BOOL, BOOL, LPVOID)
CreateFileMappingW = _function(
    "CreateFileMappingW", HANDLE, HANDLE, LPVOID, DWORD, DWORD, DWORD, LPVOID
)
CreateJobObjectW = _function("CreateJobObjectW", HANDLE, LPVOID, LPVOID)
DuplicateHandle = _function(
    "DuplicateHandle", BOOL, HANDLE, HANDLE, HANDLE, LPHANDLE, DWORD, BOOL, DWORD
)
MapViewOfFile = _function("MapViewOfFile", LPVOID, HANDLE, DWORD, DWORD, DWORD, c_size_t)
OpenProcess = _function("OpenProcess", HANDLE, DWORD, BOOL, DWORD)
ResetEvent = _function("ResetEvent", BOOL, HANDLE)
SetErrorMode = _function("SetErrorMode", UINT, UINT, checked=False)
SetEvent = _function("SetEvent", BOOL, HANDLE)
SetHandleInformation = _function("SetHandleInformation", BOOL, HANDLE, DWORD, DWORD)
SetInformationJobObject = _function("SetInformationJobObject", BOOL, HANDLE, DWORD, LPVOID, DWORD)
UnmapViewOfFile = _function("UnmapViewOfFile", BOOL, LPVOID, checked=False)
WaitForMultipleObjects = _function(
    "WaitForMultipleObjects", DWORD, DWORD, LPVOID, BOOL, DWORD, checked=False
)


class Handle(ctypes.c_void_p):
    """A handle that is closed once, at the latest when nothing refers to it."""

    def close(self, close_handle: Any = CloseHandle) -> None:  # Bound early, to work during exit.
        """Close it, unless that has been done."""
        value, self.value = self.value, None
        if value:
            close_handle(value)

    def __del__(self) -> None:
        self.close()


class JobLimits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION on 64-bit Windows, with one field of interest."""

    _fields_ = (("before", c_uint64 * 2), ("flags", DWORD), ("after", c_uint64 * 15))
