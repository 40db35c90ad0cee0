"""Importing `onnxruntime`: choose the runtime, run it, then attach the packs."""

import os
import sys
import threading
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from uort._host import system

_searching = threading.local()


def enable() -> None:
    """Make `onnxruntime` see the packs, where `.pth` files are not read.

    It works before or after `import onnxruntime`, but only before can it choose a carried runtime.
    """
    import _uort_hook

    if _uort_hook.Finder not in sys.meta_path:
        sys.meta_path.insert(0, _uort_hook.Finder)
    if "onnxruntime" in sys.modules and not system.flag("UORT_DISABLE"):
        _attach(sys.modules["onnxruntime"])


def find_spec() -> ModuleSpec | None:
    """The spec of the runtime to import, or None to leave the import to Python."""
    if system.flag("UORT_DISABLE") or getattr(_searching, "active", False):
        return None
    spec = _stock_spec()
    if spec is not None and spec.loader is not None:
        spec.loader = _AttachingLoader(spec.loader)
    return spec


def _stock_spec() -> ModuleSpec | None:
    import importlib.util

    _searching.active = True
    try:
        return importlib.util.find_spec("onnxruntime")
    finally:
        _searching.active = False


class _AttachingLoader(Loader):
    """Runs the package with its own loader, which then takes this one's place again."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        module.__spec__.loader = module.__loader__ = self._loader
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        self._loader.exec_module(module)
        _attach(module)


def _attach(onnxruntime: ModuleType) -> None:
    from uort._dropin import patch

    patch.apply(onnxruntime)
