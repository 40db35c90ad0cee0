"""Importing `onnxruntime`: choose the runtime, run it, then attach the packs."""

import contextlib
import os
import sys
import threading
import warnings
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from uort._dropin import conflicts, debug_info
from uort._errors import FallbackWarning, UortError
from uort._host import system
from uort._packs import runtimes
from uort._upstream import builds

_searching = threading.local()


def enable(packs_dir: str | os.PathLike[str] | None = None) -> None:
    """Make `onnxruntime` see the packs where `.pth` files are not read, and those in `packs_dir`.

    It works before or after `import onnxruntime`, but only before can it choose a carried runtime.
    """
    import _uort_hook
    from uort._packs import packs_dir as folders

    folders.use(packs_dir)
    if _uort_hook.Finder not in sys.meta_path:
        sys.meta_path.insert(0, _uort_hook.Finder)
    if "onnxruntime" in sys.modules and not system.flag("UORT_DISABLE"):
        _attach(sys.modules["onnxruntime"])


def find_spec() -> ModuleSpec | None:
    """The stock runtime's spec, with a loader that chooses; or None to leave it all to Python."""
    if system.flag("UORT_DISABLE") or getattr(_searching, "active", False):
        return None
    spec = _stock_spec()
    if spec is None or spec.origin is None:
        return conflicts.hollow(spec)
    stock = builds.Build(spec.origin, spec.loader)
    spec.loader = _ChoosingLoader(stock)  # type: ignore[assignment]
    return spec


def become(module: ModuleType, stock_folder: str) -> None:
    """Turn a bundle's `onnxruntime` package into the best of the runtimes that it carries."""
    stock = builds.Build.in_folder(stock_folder)
    if system.flag("UORT_DISABLE"):
        stock.run(module)
    else:
        _import(module, stock)


def _stock_spec() -> ModuleSpec | None:
    import importlib.util

    if "onnxruntime" in sys.modules:  # A reload, which must stay with the runtime in use.
        in_use = sys.modules["onnxruntime"].__spec__
        if in_use is not None and in_use.origin is not None:
            return importlib.util.spec_from_file_location("onnxruntime", in_use.origin)
    _searching.active = True
    try:
        return importlib.util.find_spec("onnxruntime")
    finally:
        _searching.active = False


class _ChoosingLoader:
    """Stands in for the stock runtime's loader until the package is run."""

    def __init__(self, stock: builds.Build) -> None:
        self._stock = stock

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stock.loader, name)

    def exec_module(self, module: ModuleType) -> None:
        conflicts.warn_if_mixed(self._stock.folder)
        _import(module, self._stock)


def _import(module: ModuleType, stock: builds.Build) -> None:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    earlier = runtimes.imported()
    choice = earlier or runtimes.choose()
    if tried := choice.carried:
        choice = _try_carried(module, choice, tried)
    for fault in () if earlier else choice.faults:
        _report(*fault)
    if choice.carried is None:
        with builds.apart_from_other_bindings() if tried else contextlib.nullcontext():
            stock.run(module)
    if earlier is None:
        runtimes.remember(choice, stock.folder)
    _attach(module)


def _try_carried(
    module: ModuleType, choice: runtimes.Choice, carried: runtimes.Carried
) -> runtimes.Choice:
    """Run a carried runtime. If it fails, the choice that results is the stock one."""
    build = builds.Build.in_folder(carried.folder)
    try:
        with builds.undone_on_failure(module):
            build.check()
            with getattr(carried.rules(), "importing", contextlib.nullcontext)(module):
                build.run(module)
    except Exception as error:
        reason = f"the {carried.name} runtime failed to import: {error}"
        return runtimes.Choice(None, reason, (*choice.faults, (reason, carried)))
    return choice


def _report(reason: str, culprit: runtimes.Carried | None) -> None:
    from uort._packs.supply.commands import install_command

    if culprit is None:
        fault = UortError(reason, f"set {runtimes.VARIABLE} to one of those, or unset it")
    else:
        fault = UortError(reason, install_command(culprit.distribution, reinstall=True))
    if system.flag("UORT_STRICT"):
        raise ImportError(str(fault), name="onnxruntime")
    warnings.warn(system.printable(f"UORT left a runtime: {fault}"), FallbackWarning, stacklevel=4)


def _attach(onnxruntime: ModuleType) -> None:
    from uort._dropin import patch

    debug_info.extend(onnxruntime)
    patch.apply(onnxruntime)
