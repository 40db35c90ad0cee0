"""Lists what a frozen app needs that a freezer cannot find by following imports."""

import importlib.machinery
import importlib.util
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from uort._host import system
from uort._install.components import Component, Inventory
from uort._packs import stock
from uort._packs.catalog import CORE, RUNTIME
from uort._shipping import layout, verify

FOR_LATER_PACKS = (
    *("ctypes.util", "ctypes.wintypes", "dataclasses", "enum", "glob", "importlib.metadata"),
    *("importlib.resources", "json", "locale", "logging", "operator", "platform", "shutil"),
    *("struct", "sysconfig", "tomllib", "uuid", "weakref"),
)
"""The standard modules that a pack which is added after freezing can count on."""

START = Path(__file__).with_name("pyinstaller") / "rthooks" / "pyi_rth_uort.py"
"""The script that must run before the app's own."""


class Needs(NamedTuple):
    """The modules that a freezer must include, and the files, each with its folder in the app."""

    modules: list[str]
    files: list[tuple[str, str]]


def is_wanted() -> bool:
    """Say whether an app that imports only `onnxruntime` gets UORT, as it does unfrozen."""
    too_old = stock.is_too_old(stock.version_in(stock.folder() or ""))
    return not (too_old or system.flag("UORT_DISABLE"))


def needs(packs: str | Sequence[str] | None = None) -> Needs:
    """List what the app needs for the installed packs with these names, or for all of them.

    Every file keeps its place, so packs find their libraries and runtimes as they do unfrozen.
    """
    inventory = Inventory.installed()
    chosen = inventory.choose(packs.split(",") if isinstance(packs, str) else packs)
    core = Path(__file__).parents[1]
    names = [name for name, _ in _in_folder(core) if not layout.COMMAND_LINE.fullmatch(name)]
    modules = ["_uort_hook", RUNTIME, *_modules(names), *FOR_LATER_PACKS]
    files = [
        item for name in (CORE, RUNTIME) if name in inventory for item in _info(inventory[name])
    ]
    for component in inventory.needed_by(
        [*chosen, *inventory.stand_ins(chosen)], without=[CORE, RUNTIME]
    ):
        own = [item for item in _files(component) if not layout.FOR_COMPILERS.fullmatch(item[0])]
        files += [*_info(component), *own]
        if component.is_pack:  # A pack's own runtime is not among its modules: it stays as files.
            modules += _modules(name for name, _ in own if f"/{RUNTIME}/" not in name)
    places = {name: (str(path), str(PurePosixPath(name).parent)) for name, path in files}
    return Needs(modules, list(places.values()))


def _files(component: Component) -> Iterator[tuple[str, Path]]:
    if not component.editable:
        yield from ((file.name, component.site / file.name) for file in component.files())
    elif spec := importlib.util.find_spec(component.name.replace("-", "_")):
        for folder in spec.submodule_search_locations or ():
            yield from _in_folder(Path(folder))


def _info(component: Component) -> Iterator[tuple[str, Path]]:
    """Its metadata, less the note of where on the developer's machine it was installed from."""
    found = _in_folder(component.site / component.info.name)
    return (item for item in found if item[1].name != "direct_url.json")


def _in_folder(folder: Path) -> Iterator[tuple[str, Path]]:
    return ((f"{folder.name}/{name}", folder / name) for name, _ in verify.walk(folder))


def _modules(names: Iterable[str]) -> Iterator[str]:
    suffixes = set(importlib.machinery.all_suffixes()) - {".so"}  # Any library may end in that.
    for name in names:
        path, dot, suffix = name.partition(".")
        if dot + suffix in suffixes:
            yield path.removesuffix("/__init__").replace("/", ".")
