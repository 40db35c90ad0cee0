"""Running one build of the `onnxruntime` package in the module that is being imported."""

import contextlib
import os
import sys
from collections.abc import Iterator
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any, NamedTuple

_BINDING = "onnxruntime_pybind11_state"


class Build(NamedTuple):
    """A copy of the package: its `__init__` file, and the loader that runs it."""

    origin: str
    loader: Any

    @classmethod
    def in_folder(cls, folder: str) -> "Build":
        """The build whose source files are in a folder."""
        origin = os.path.join(folder, "__init__.py")
        return cls(origin, SourceFileLoader("onnxruntime", origin))

    @property
    def folder(self) -> str:
        """The package's folder."""
        return os.path.dirname(self.origin)

    def check(self) -> None:
        """Raise ImportError if its binding is damaged. A truncated one would kill the process."""
        from pathlib import Path

        from uort._host import binaries

        for binding in Path(self.folder, "capi").glob(f"{_BINDING}*"):
            if binaries.is_library(binding) and (problem := binaries.defect(binding)):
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
