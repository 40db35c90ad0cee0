"""Which build of the `onnxruntime` package this process uses.

A runtime pack is recognised by its files, because reading entry points would slow the import:

    uort_pack_NAME/runtime/onnxruntime/   the build
    uort_pack_NAME/carried.py             `RANK`, `objection()` and maybe `importing(module)`

`objection()` says why this machine cannot use the build, or gives None. It runs during
`import onnxruntime`, so it must be quick and start no device. `importing` is a context manager
around the import of the build.
"""

import contextlib
import importlib
import os
import re
import sys
from types import ModuleType
from typing import NamedTuple

STOCK = "stock"
VARIABLE = "UORT_RUNTIME"

_PREFIX = "uort_pack_"


class Loaded(NamedTuple):
    """The runtime in this process."""

    name: str
    """`stock`, or the name of the runtime pack that carries it."""
    version: str
    stock_version: str | None
    reason: str


class Carried(NamedTuple):
    """An installed runtime pack's build."""

    name: str
    folder: str

    @property
    def distribution(self) -> str:
        """The distribution to reinstall if it is damaged."""
        return f"{_PREFIX}{self.name}".replace("_", "-")

    @property
    def version(self) -> str | None:
        """Its release of ONNX Runtime, read without importing it."""
        return version_in(self.folder)

    def rules(self) -> ModuleType:
        """The pack's `carried` module."""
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
    """Every carried runtime, by name. As on import, the first copy on the path wins."""
    found: dict[str, Carried] = {}
    for site in _sites():
        try:
            packages = [name for name in os.listdir(site) if name.startswith(_PREFIX)]
        except OSError:
            continue
        for package in packages:
            name = package.removeprefix(_PREFIX)
            folder = os.path.join(site, package, "runtime", "onnxruntime")
            # Another pack's file can keep the folder in being after its owner is uninstalled.
            if name.isidentifier() and os.path.isfile(os.path.join(folder, "__init__.py")):
                found.setdefault(name, Carried(name, folder))
    return sorted(found.values())


def choose() -> Choice:
    """The runtime that `UORT_RUNTIME` names, else the best that this machine can use."""
    asked = os.environ.get(VARIABLE, "").strip().lower()
    if asked == STOCK:
        return Choice(None, f"{VARIABLE} is {STOCK}")
    named = {carried.name: carried for carried in installed()}
    if not asked:
        return _best(list(named.values()))
    from uort._packs import catalog

    if (asked := catalog.ALIASES.get(asked, asked)) in named:
        return Choice(named[asked], f"{VARIABLE} is {asked}")
    reason = f"{VARIABLE} is {asked!r}, which is not one of: {', '.join([STOCK, *named])}"
    return Choice(None, reason, ((reason, None),))


def remember(choice: Choice, stock_folder: str) -> None:
    """Note which runtime was imported. A process cannot change it afterwards."""
    global _imported
    _imported = choice, stock_folder


def imported() -> Choice | None:
    """The choice that this process made, if it has made one."""
    return _imported and _imported[0]


def loaded() -> Loaded:
    """Describe the runtime in this process, importing it if need be."""
    import onnxruntime

    version = onnxruntime.__version__
    if _imported is None:
        return Loaded(STOCK, version, version, "onnxruntime was imported without UORT's hook")
    choice, stock_folder = _imported
    if choice.carried is None:
        return Loaded(STOCK, version, version, choice.reason)
    return Loaded(choice.carried.name, version, version_in(stock_folder), choice.reason)


def version_in(folder: str) -> str | None:
    """The release of the `onnxruntime` package in a folder."""
    with contextlib.suppress(OSError), open(os.path.join(folder, "__init__.py"), "rb") as file:
        if match := re.search(rb"^__version__ = .([\w.+]+)", file.read(4096), re.MULTILINE):
            return match[1].decode()
    return None


def _best(candidates: list[Carried]) -> Choice:
    ranked: list[tuple[int, Carried]] = []
    faults: list[tuple[str, Carried | None]] = []
    reasons: list[str] = []

    def fault(carried: Carried, error: Exception) -> None:
        reasons.append(f"the {carried.name} runtime's pack failed: {error!r}")
        faults.append((reasons[-1], carried))

    for carried in candidates:
        try:
            ranked.append((int(carried.rules().RANK), carried))
        except Exception as error:
            fault(carried, error)
    for _, carried in sorted(ranked):
        try:
            objection = carried.rules().objection()
        except Exception as error:
            fault(carried, error)
            continue
        if objection is None:
            reasons.insert(0, "it is the best installed runtime that this machine can use")
            return Choice(carried, "; ".join(reasons), tuple(faults))
        reasons.append(f"not {carried.name}, because {objection}")
    return Choice(None, "; ".join(reasons) or "no runtime pack is installed", tuple(faults))


def _sites() -> list[str]:
    """Where packs can be: on the path, less the working folder, or beside UORT in a bundle."""
    sites = [entry for entry in sys.path if isinstance(entry, str) and os.path.isabs(entry)]
    with contextlib.suppress(OSError):
        here = os.getcwd()
        sites = [site for site in sites if site != here]
    home = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    return list(dict.fromkeys([*sites, home]))
