"""Finds the user's cache, and spells paths for native code that cannot take every character."""

import os
import sys
from pathlib import Path


def user_cache(name: str) -> Path:
    """Return a program's folder in the user's cache. Raises RuntimeError if there is no home.

    On Linux, importing `platformdirs` would add a fiftieth to the time of a short program.
    """
    if sys.platform == "linux":
        chosen = Path(os.environ.get("XDG_CACHE_HOME", ""))
        return (chosen if chosen.is_absolute() else Path.home() / ".cache") / name
    else:  # noqa: RET505, since mypy skips only a branch.
        import platformdirs

        return platformdirs.user_cache_path(name, appauthor=False)


def narrow(file: Path) -> str:
    """Return a spelling of the path that survives ONNX Runtime's conversions, if there is one.

    On Windows, it converts a plugin's path to the code page, and its older releases do so with the
    path of a model that goes to a plugin. Both fail on a letter that does not fit, and a short
    (8.3) name has none. A volume that keeps no short names gives the long one.

    Elsewhere it encodes every path as UTF-8, whichever encoding Python read the name with.
    """
    if sys.platform == "win32" and not str(file).isascii():
        import ctypes

        kept = file.name if file.name.isascii() else ""  # A library must keep its own name.
        short = ctypes.create_unicode_buffer(32768)
        long = str(file.parent if kept else file)
        if ctypes.windll.kernel32.GetShortPathNameW(long, short, len(short)):
            return str(Path(short.value, kept))
    return os.fsencode(file).decode(errors="surrogateescape")
