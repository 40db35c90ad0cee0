"""Imports `onnxruntime`: chooses the runtime, runs it, and then attaches the packs.

`_uort_hook` calls it on whichever thread first imports the package, under Python's import lock.
"""

import contextlib
import importlib.util
import os
import sys
import warnings
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from uort._dropin import conflicts, debug_info
from uort._errors import FallbackWarning, UortError
from uort._host import system, variables
from uort._packs import runtimes, stock
from uort._upstream import builds


def enable(packs_dir: str | os.PathLike[str] | None = None) -> None:
    """Make `onnxruntime` see the packs, where Python did not read UORT's `.pth` file.

    `packs_dir` adds the packs in a folder that `uort install --target` wrote. Call it before
    `import onnxruntime` if you can: afterwards it is too late to switch to a pack's own runtime.
    """
    import _uort_hook
    from uort._packs import packs_dir as folders

    folders.use(packs_dir)
    stock.put_own_on_path()
    if _uort_hook.Finder not in sys.meta_path:
        sys.meta_path.insert(0, _uort_hook.Finder)
    if "onnxruntime" in sys.modules and not system.flag("UORT_DISABLE"):
        _attach(sys.modules["onnxruntime"])


def find_spec() -> ModuleSpec | None:
    """Return the spec of `onnxruntime`, which also times its sessions if a command watches them."""
    spec = _spec_of_runtime()
    if spec and spec.loader and variables.TRACE in os.environ:
        from uort._dropin.watching import WatchingLoader

        spec.loader = WatchingLoader(spec.loader)  # type: ignore[assignment]
    return spec


def _spec_of_runtime() -> ModuleSpec | None:
    """The spec of the runtime that an import gives, with a loader that attaches the packs.

    A build that is too old for UORT keeps Python's own spec, as every build does while UORT is off.
    """
    if stock.is_searching():
        return None
    spec = _spec_in_use() or stock.find_spec()
    if spec is None or spec.origin is None or system.flag("UORT_DISABLE"):
        return spec
    stock_build = builds.Build(spec.origin, spec.loader)
    too_old = stock.is_too_old(stock.version_in(stock_build.folder))
    if too_old and runtimes.asked_for() in ("", runtimes.STOCK):
        return spec
    choice = runtimes.imported() or runtimes.choose(stock_build.folder)
    if choice.carried:
        spec = _CarriedSpec(choice.carried)
    spec.loader = _AttachingLoader(spec.loader, stock_build, choice)  # type: ignore[assignment]
    return spec


def cx_freeze_spec(name: str) -> ModuleSpec | None:
    """Return the spec of UORT's hook for cx_Freeze, under the name that cx_Freeze looks for."""
    file = os.path.join(stock.CORE_SITE, "uort", "_shipping", "cx_freeze.py")
    return importlib.util.spec_from_file_location(name, file)


def become(module: ModuleType, stock_folder: str) -> None:
    """Turn a bundle's `onnxruntime` package into the best of the runtimes that it carries."""
    stock_build = builds.Build.in_folder(stock_folder)
    if system.flag("UORT_DISABLE"):
        stock_build.run(module)
    else:
        _import(module, stock_build, runtimes.imported() or runtimes.choose(stock_folder))


def _spec_in_use() -> ModuleSpec | None:
    """For a reload, which must stay with the runtime that was imported."""
    origin = getattr(getattr(sys.modules.get("onnxruntime"), "__spec__", None), "origin", None)
    return importlib.util.spec_from_file_location("onnxruntime", origin) if origin else None


class _CarriedSpec(ModuleSpec):
    """The spec of a pack's runtime. Asking it for the folder loads the libraries that it links to.

    Libraries such as onnxruntime-genai never import the package: they read the folder from the spec
    and open the C library there. An import, or a test for whether it is installed, loads nothing.
    """

    importing = False

    def __init__(self, carried: runtimes.Carried) -> None:
        build = builds.Build.in_folder(carried.folder)
        super().__init__("onnxruntime", build.loader, origin=build.origin)
        self._carried, self._folders = carried, [carried.folder]
        self.has_location = True

    @property
    def parent(self) -> str:
        return self.name

    @property
    def submodule_search_locations(self) -> list[str]:
        if not self.importing and self._folders == [self._carried.folder]:
            with contextlib.suppress(UortError):  # The caller may want only the CPU provider.
                getattr(self._carried.rules(), "load_libraries", lambda: None)()
        return self._folders

    @submodule_search_locations.setter
    def submodule_search_locations(self, folders: list[str]) -> None:
        self._folders = folders


class _AttachingLoader:
    """Takes the place of the chosen runtime's loader until the package is run."""

    def __init__(self, loader: Any, stock_build: builds.Build, choice: runtimes.Choice) -> None:
        self._loader, self._stock_build, self._choice = loader, stock_build, choice

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def create_module(self, spec: ModuleSpec) -> Any:
        if isinstance(spec, _CarriedSpec):
            spec.importing = True
        return self._loader.create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        conflicts.warn_if_damaged(self._stock_build.folder)
        _import(module, self._stock_build, self._choice)
        if isinstance(module.__spec__, _CarriedSpec):
            module.__spec__.importing = False


def _import(module: ModuleType, stock_build: builds.Build, choice: runtimes.Choice) -> None:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    first_time = runtimes.imported() is None
    if tried := choice.carried:
        choice = _try_carried(module, choice, tried)
    for fault in choice.faults if first_time else ():
        _report(*fault)
    if choice.carried is None:
        with builds.apart_from_other_bindings() if tried else contextlib.nullcontext():
            stock_build.run(module)
    if first_time:
        runtimes.remember(choice, stock_build.folder)
    _attach(module)


def _try_carried(
    module: ModuleType, choice: runtimes.Choice, carried: runtimes.Carried
) -> runtimes.Choice:
    """Import a pack's own runtime. If that fails, return a choice of the stock one."""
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
    warnings.warn(
        system.printable(f"UORT fell back to another runtime: {fault}"),
        FallbackWarning,
        stacklevel=4,
    )


def _attach(onnxruntime: ModuleType) -> None:
    from uort._dropin import patch

    debug_info.extend(onnxruntime)
    patch.apply(onnxruntime)
