"""Makes shared libraries loadable, always by absolute path and never from the working folder.

What it adds lasts as long as the process. It takes no lock: doing either job twice is harmless.
"""

import ctypes
import os
import sys
from pathlib import Path

from uort._errors import ProviderError
from uort._host import binaries

_folders: dict[Path, object] = {}
_loaded: dict[Path, ctypes.CDLL] = {}


def add_folder(folder: Path) -> None:
    """Let libraries find the ones in `folder` by name.

    Windows searches two lists, depending on how a library is asked for, so the folder joins both.
    Elsewhere a library finds its neighbours by its own run path, or they are preloaded.
    """
    folder = folder.absolute()
    if sys.platform == "win32" and folder not in _folders and folder.is_dir():
        _folders[folder] = os.add_dll_directory(str(folder))
        os.environ["PATH"] = os.pathsep.join(filter(None, [str(folder), os.environ.get("PATH")]))


def preload(path: str | os.PathLike[str]) -> None:
    """Load a shared library for the life of the process, so that others find it by name.

    Raises ProviderError if it is missing, truncated, for another architecture or will not load.
    """
    file = Path(path).absolute()
    if file in _loaded:
        return
    if problem := binaries.defect(file):
        raise ProviderError(problem)
    try:
        _loaded[file] = ctypes.CDLL(str(file))
    except OSError as error:
        raise ProviderError(f"{file} will not load: {error}", "run `uort doctor`") from error
