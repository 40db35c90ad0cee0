"""`uort.probe`: asks an ONNX Runtime library for its version, in a process that it may crash."""

import ctypes
import os
from pathlib import Path

from uort._errors import ProviderError
from uort._host import binaries, libraries
from uort._worker.process import RemoteError, Worker, WorkerDied

_TIME_LIMIT = 60


def probe(path: str | os.PathLike[str]) -> str:
    """Return the version of an ONNX Runtime shared library, such as `1.32.0`.

    The library is loaded in a child process. Raises ProviderError if the file is not such a
    library, or will not load.
    """
    file = Path(path).absolute()
    if problem := binaries.defect(file):
        raise ProviderError(problem)
    try:
        with Worker(f"{__name__}:_Library", quiet=True) as worker:
            return str(worker.call("version", str(file), timeout=_TIME_LIMIT))
    except (RemoteError, WorkerDied) as error:
        raise ProviderError(f"{file} gives no ONNX Runtime version: {error.reason}") from error


class _ApiBase(ctypes.Structure):
    _fields_ = (("api", ctypes.c_void_p), ("version", ctypes.CFUNCTYPE(ctypes.c_char_p)))


class _Library:
    def version(self, path: str) -> str:
        libraries.add_folder(Path(path).parent)
        entry = getattr(ctypes.CDLL(path), "OrtGetApiBase", None)
        if entry is None:
            raise LookupError("it does not export OrtGetApiBase")
        entry.restype = ctypes.POINTER(_ApiBase)
        return str(entry().contents.version().decode())
