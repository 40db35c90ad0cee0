"""Paths for native code that cannot take every letter."""

import sys
from pathlib import Path


def narrow(file: Path) -> str:
    """A name for the file that survives conversion to Windows' code page, if it has one.

    ONNX Runtime makes that conversion on a plugin's path, and its older releases on the path of a
    model that goes to a plugin. Both fail on a letter that does not fit, and a short (8.3) name
    has none. A volume that keeps no short names gives the long one.
    """
    if sys.platform == "win32" and not str(file).isascii():
        import ctypes

        kept = file.name if file.name.isascii() else ""  # A library must keep its own name.
        short = ctypes.create_unicode_buffer(32768)
        long = str(file.parent if kept else file)
        if ctypes.windll.kernel32.GetShortPathNameW(long, short, len(short)):
            return str(Path(short.value, kept))
    return str(file)
