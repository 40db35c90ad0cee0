"""Runs one build of the `onnxruntime` package in the module that is being imported."""

import contextlib
import os
import sys
from collections.abc import Iterator
from importlib.machinery import EXTENSION_SUFFIXES, SourceFileLoader
from types import ModuleType
from typing import Any, NamedTuple

from uort._host import binaries

_BINDING = "onnxruntime_pybind11_state"

_displaced: list[object] = []


class Build(NamedTuple):
    """A copy of the package: its `__init__` file, and the loader that runs it."""

    origin: str
    loader: Any

    @classmethod
    def in_folder(cls, folder: str) -> "Build":
        """Describe the build whose source files are in a folder."""
        origin = os.path.join(folder, "__init__.py")
        return cls(origin, SourceFileLoader("onnxruntime", origin))

    @property
    def folder(self) -> str:
        """The package's folder."""
        return os.path.dirname(self.origin)

    def check(self) -> None:
        """Raise ImportError if its binding is damaged. A truncated one would kill the process."""
        for suffix in EXTENSION_SUFFIXES:
            binding = os.path.join(self.folder, "capi", _BINDING + suffix)
            if os.path.exists(binding) and (problem := binaries.defect(binding)):
                raise ImportError(problem)

    def run(self, module: ModuleType) -> None:
        """Make the module this build. Its submodules then come from the same folder.

        The module and its spec are changed in place, as other threads may be waiting on them.
        """
        spec = module.__spec__
        assert spec is not None
        spec.loader = module.__loader__ = self.loader
        if spec.origin != self.origin:
            spec.origin = module.__file__ = self.origin
            spec.submodule_search_locations = module.__path__ = [self.folder]
            spec.cached = None
            vars(module).pop("__cached__", None)
        self.loader.exec_module(module)


@contextlib.contextmanager
def undone_on_failure(module: ModuleType) -> Iterator[None]:
    """If running a build raises, clear the way for another."""
    names, modules = set(vars(module)), set(sys.modules)
    try:
        yield
    except Exception:
        for name in set(vars(module)) - names:
            delattr(module, name)
        left = [name for name in set(sys.modules) - modules if name.startswith("onnxruntime.")]
        for name in left:
            del sys.modules[name]
        raise


@contextlib.contextmanager
def apart_from_other_bindings() -> Iterator[None]:
    """Let a binding load although another build's did, before that build failed.

    pybind11 keeps its modules and types in the interpreter's state, where two bindings collide.
    With those entries out of sight the second makes its own, and holds on to them.
    """
    import ctypes

    api = ctypes.PyDLL(ctypes.pythonapi._name, handle=ctypes.pythonapi._handle)
    api.PyInterpreterState_Get.restype = api.PyInterpreterState_GetDict.restype = ctypes.c_void_p
    address = api.PyInterpreterState_GetDict(ctypes.c_void_p(api.PyInterpreterState_Get()))
    state = ctypes.cast(address, ctypes.py_object).value
    hidden = {key: state.pop(key) for key in list(state) if str(key).startswith("__pybind11")}
    try:
        yield
    finally:
        _displaced.extend(state[key] for key in hidden if key in state)
        state.update(hidden)
