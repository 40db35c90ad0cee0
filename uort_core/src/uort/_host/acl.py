"""Reads a file's owner and access control list on Windows. A call that fails raises OSError."""

import ctypes
import functools
import struct
import sys
from ctypes import byref, c_void_p
from ctypes.wintypes import DWORD, HANDLE, LPWSTR
from pathlib import Path

assert sys.platform == "win32"  # Type checkers for other systems stop here.

ADMINISTRATORS = (
    "S-1-5-18",  # The system.
    "S-1-5-32-544",  # The group of administrators.
    "S-1-5-80-956008885-3418522649-1831038044-1853292631-2271478464",  # TrustedInstaller.
)
_OWNER_RIGHTS = "S-1-3-4"

_FILE_OBJECT, _OWNER_AND_LIST = 1, 0x1 | 0x4
_ALLOWING_ENTRIES, _INHERIT_ONLY = (0x0, 0x9), 0x8
_WRITE_APPEND_OR_DELETE_CHILD = 0x2 | 0x4 | 0x40
_DELETE_OR_TAKE_OVER = 0x1_0000 | 0x4_0000 | 0x8_0000
_GENERIC_WRITE_OR_ALL = 0x4000_0000 | 0x1000_0000
_CHANGES = _WRITE_APPEND_OR_DELETE_CHILD | _DELETE_OR_TAKE_OVER | _GENERIC_WRITE_OR_ALL
_THIS_PROCESS, _TOKEN_QUERY, _TOKEN_USER = -1, 0x8, 1

_advapi32 = ctypes.WinDLL("advapi32", use_last_error=True)
_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)


def read(path: Path) -> tuple[str, set[str]]:
    """Return a path's owner, and everyone whom an entry allows to change it."""
    owner, entries, descriptor = c_void_p(), c_void_p(), c_void_p()
    results = byref(owner), None, byref(entries), None, byref(descriptor)
    if code := _advapi32.GetNamedSecurityInfoW(str(path), _FILE_OBJECT, _OWNER_AND_LIST, *results):
        raise ctypes.WinError(code)
    try:
        # Without a list, as on a FAT volume, everything is allowed.
        writers = _writers(entries.value) if entries.value else {"everyone"}
        return _name(owner.value), writers - {_OWNER_RIGHTS}
    finally:
        _kernel32.LocalFree(descriptor)


@functools.cache
def this_user() -> str:
    """Return the user that this process runs as."""
    token, user, size = HANDLE(), ctypes.create_string_buffer(256), DWORD()
    _check(_advapi32.OpenProcessToken(HANDLE(_THIS_PROCESS), _TOKEN_QUERY, byref(token)))
    try:
        _check(_advapi32.GetTokenInformation(token, _TOKEN_USER, user, len(user), byref(size)))
    finally:
        _kernel32.CloseHandle(token)
    return _name(c_void_p.from_buffer(user).value)


def _writers(address: int) -> set[str]:
    """Walk an `ACL`: a header of 8 bytes, and then entries that each end in an identifier."""
    (count,) = struct.unpack("<4xH2x", ctypes.string_at(address, 8))
    writers, at = set(), address + 8
    for _ in range(count):
        kind, flags, size, rights = struct.unpack("<BBHI", ctypes.string_at(at, 8))
        if kind in _ALLOWING_ENTRIES and not flags & _INHERIT_ONLY and rights & _CHANGES:
            writers.add(_name(at + 8))
        at += size
    return writers


def _name(identifier: int | None) -> str:
    text = LPWSTR()
    _check(_advapi32.ConvertSidToStringSidW(c_void_p(identifier), byref(text)))
    try:
        return str(text.value)
    finally:
        _kernel32.LocalFree(text)


def _check(succeeded: int) -> None:
    if not succeeded:
        raise ctypes.WinError(ctypes.get_last_error())
