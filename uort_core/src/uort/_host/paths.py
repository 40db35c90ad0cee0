"""Paths for native code that cannot take every letter."""

import sys
from pathlib import Path


def narrow(file: Path) -> str:
    """A name for the file that survives conversion to Windows' code page, if it has one.

    ONNX Runtime makes that conversion on a plugin's path, and fails on a letter that does not fit.
    The folder's short (8.3) name has none. A volume that keeps no short names gives the long one.
    """
    if sys.platform == "win32" and not str(file.parent).isascii():
        import ctypes

        short = ctypes.create_unicode_buffer(32768)
        if ctypes.windll.kernel32.GetShortPathNameW(str(file.parent), short, len(short)):
            return str(Path(short.value, file.name))
    return str(file)
