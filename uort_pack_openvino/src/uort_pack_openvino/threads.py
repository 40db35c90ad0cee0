"""Makes OpenVINO's threads end with their session.

OpenVINO keeps the two threads of every model that it has compiled for the processor in a list, for
a later model to reuse. So 200 sessions that were open together leave 400 behind. It empties that
list only when a CPU plugin object is destroyed, which leaves each model the sole owner of its own:
https://github.com/openvinotoolkit/openvino/pull/4778
"""

import ctypes
import functools
import threading
from pathlib import Path

_lock = threading.Lock()
_spare_plugin = (ctypes.c_void_p * 2)()
"""A `std::shared_ptr`, which starts empty. Its last object is never destroyed."""


def disown_earlier_sessions(cpu_plugin: Path) -> None:
    """Replace a spare plugin object, so that the old one's destructor empties the list."""
    if _lock.acquire(blocking=False):  # Or another thread is doing just that.
        try:
            _library(cpu_plugin).create_plugin_engine(_spare_plugin)
        finally:
            _lock.release()


@functools.cache
def _library(path: Path) -> ctypes.CDLL:
    library = ctypes.CDLL(str(path))
    library.create_plugin_engine.restype = None
    return library
