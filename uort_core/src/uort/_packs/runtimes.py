"""Chooses which build of the `onnxruntime` package this process uses.

A runtime pack is recognised by its files, because reading entry points would slow the import:

    uort_pack_NAME/runtime/onnxruntime/   the build
    uort_pack_NAME/carried.py             `RANK`, `objection()` and the optional functions

`objection()` says why this machine cannot use the build, or gives None. It runs during
`import onnxruntime`, so it must be quick and start no device. `importing(module)` is a context
manager around the import of the build. `load_libraries()` loads what the build's providers link to.
"""

import contextlib
import importlib
import os
import sys
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from uort._packs import catalog, stock

STOCK = "stock"
CORE = "core"
"""The name that asks for the core's CPU build although another build is installed."""
VARIABLE = "UORT_RUNTIME"

_PREFIX = "uort_pack_"


class Loaded(NamedTuple):
    """Describes the build of ONNX Runtime in this process."""

    name: str
    """`stock`, or the name of the runtime pack that carries it."""
    version: str
    """The build's version."""
    stock_version: str | None
    """The stock build's version, if there is one."""
    reason: str
    """Why this build was chosen."""


class Carried(NamedTuple):
    """A private build of ONNX Runtime that a pack, or the core, carries with it."""

    name: str
    folder: str
    release: str = ""
    """The version of the pack that carries it, where its metadata lies beside it."""

    @property
    def distribution(self) -> str:
        """The distribution to reinstall if it is damaged."""
        if self.name == CORE:
            return catalog.CORE
        return f"{_PREFIX}{self.name}".replace("_", "-")

    @property
    def version(self) -> str | None:
        """Its release of ONNX Runtime, read without importing it."""
        return stock.version_in(self.folder)

    def rules(self) -> Any:
        """Import and return the pack's `carried` module, or None for the core's build."""
        if self.name == CORE:
            return None
        return importlib.import_module(f"{_PREFIX}{self.name}.carried")


class Choice(NamedTuple):
    """A runtime to import, and why."""

    carried: Carried | None
    """None stands for the stock runtime."""
    reason: str
    faults: tuple[tuple[str, Carried | None], ...] = ()
    """What went wrong on the way, each with the pack at fault if there is one."""


_imported: tuple[Choice, str] | None = None


def installed() -> list[Carried]:
    """List the packs' own runtimes, by name. As on import, the first copy on the path wins."""
    found: dict[str, Carried] = {}
    for site in _sites():
        try:
            names = [name for name in os.listdir(site) if name.startswith(_PREFIX)]
        except OSError:
            continue
        infos = (name.removesuffix(".dist-info") for name in names if name.endswith(".dist-info"))
        releases = dict(info.partition("-")[::2] for info in infos)
        for package in names:
            name = package.removeprefix(_PREFIX)
            folder = os.path.join(site, package, "runtime", "onnxruntime")
            # Another pack's file can keep the folder in being after its owner is uninstalled.
            if name.isidentifier() and os.path.isfile(os.path.join(folder, "__init__.py")):
                found.setdefault(name, Carried(name, folder, releases.get(package, "")))
    return sorted(found.values())


def asked_for() -> str:
    """Return the runtime that `UORT_RUNTIME` names, if any."""
    name = os.environ.get(VARIABLE, "").strip().lower()
    return catalog.ALIASES.get(name, name)


def choose(stock_folder: str) -> Choice:
    """Choose the runtime that `UORT_RUNTIME` names, or else the best that this machine can use."""
    asked = asked_for()
    if asked == STOCK:
        return Choice(None, f"{VARIABLE} is {STOCK}")
    named = {carried.name: carried for carried in installed()}
    if not asked:
        return _best(list(named.values()), stock_folder)
    if own := stock.own_folder():
        named[CORE] = Carried(CORE, own)
    if asked not in named:
        reason = f"{VARIABLE} is {asked!r}, which is not one of: {', '.join([STOCK, *named])}"
        return Choice(None, reason, ((reason, None),))
    if unsafe := _unsafe(named[asked]):
        return Choice(None, unsafe, ((unsafe, named[asked]),))
    return Choice(named[asked], f"{VARIABLE} is {asked}")


def remember(choice: Choice, stock_folder: str) -> None:
    """Note which runtime was imported. A process cannot change it afterwards."""
    global _imported
    _imported = choice, stock_folder


def imported() -> Choice | None:
    """Return the choice that this process made, if it has made one."""
    return _imported and _imported[0]


def loaded() -> Loaded:
    """Describe the runtime in this process, importing it if need be."""
    import onnxruntime

    version = onnxruntime.__version__
    if _imported is None:
        return Loaded(STOCK, version, version, "onnxruntime was imported while UORT was off")
    choice, stock_folder = _imported
    if choice.carried is None:
        return Loaded(STOCK, version, version, choice.reason)
    return Loaded(choice.carried.name, version, stock.version_in(stock_folder), choice.reason)


def _best(candidates: list[Carried], stock_folder: str) -> Choice:
    ranked: list[tuple[int, Carried]] = []
    faults: list[tuple[str, Carried | None]] = []
    reasons: list[str] = []

    def fault(carried: Carried, reason: str) -> None:
        reasons.append(reason)
        faults.append((reason, carried))

    for carried in candidates:
        try:
            if unsafe := _unsafe(carried):
                fault(carried, unsafe)
            else:
                ranked.append((int(carried.rules().RANK), carried))
        except Exception as error:
            fault(carried, f"the {carried.name} runtime's pack failed: {error!r}")
    for _, carried in sorted(ranked):
        try:
            objection = _would_hide(carried, stock_folder) or carried.rules().objection()
        except Exception as error:
            fault(carried, f"the {carried.name} runtime's pack failed: {error!r}")
            continue
        if objection is None:
            reasons.insert(0, "it is the best installed runtime that this machine can use")
            return Choice(carried, "; ".join(reasons), tuple(faults))
        reasons.append(f"not {carried.name}, because {objection}")
    return Choice(None, "; ".join(reasons) or "no runtime pack is installed", tuple(faults))


def _unsafe(carried: Carried) -> str | None:
    reason = catalog.why_unsafe(carried.distribution, carried.release)
    return reason and f"the {carried.name} runtime's pack was set aside: {reason}"


def _would_hide(carried: Carried, stock_folder: str) -> str | None:
    """Object to a runtime that would take a provider of the installed build from the program."""
    build = (stock.built_as(stock_folder) or catalog.RUNTIME).replace("_", "-")
    entry = catalog.BY_DISTRIBUTION.get(carried.distribution)
    if build == catalog.RUNTIME:
        return None
    if entry is None or build not in entry.replaces:
        return f"it lacks the providers of {build}, which is installed"
    for other in catalog.CATALOG:
        if other.requires == entry.distribution and _only_stock_has(other, carried, stock_folder):
            return f"{build} can use {other.provider}, and {other.distribution} is not installed"
    return None


def _only_stock_has(entry: catalog.Entry, carried: Carried, stock_folder: str) -> bool:
    """Say whether the installed build can load this pack's provider, and the carried one cannot."""
    from uort._host import search

    def has_provider(package: str) -> bool:
        files = os.listdir(os.path.join(package, "capi"))
        return any(f"providers_{entry.provider}." in file for file in files)

    if has_provider(carried.folder) or not has_provider(stock_folder):
        return False
    site = Path(stock_folder).parent
    return any(
        search.find_library(PurePosixPath(path).name, [(site / path).parent], system=True)
        for path in entry.libraries
    )


def _sites() -> list[str]:
    """List where packs can be: on the path, less the working folder, or beside UORT in a bundle."""
    sites = [entry for entry in sys.path if isinstance(entry, str) and os.path.isabs(entry)]
    with contextlib.suppress(OSError):
        here = os.getcwd()
        sites = [site for site in sites if site != here]
    return list(dict.fromkeys([*sites, stock.CORE_SITE]))
