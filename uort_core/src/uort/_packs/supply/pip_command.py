"""Writes command lines for pip or uv, giving each of UORT's own packages by its location."""

import importlib.util
import os
import shutil
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from uort._host import system
from uort._packs import catalog, distributions
from uort._packs.catalog import CORE
from uort._packs.distributions import is_own
from uort._packs.supply import provenance
from uort._packs.supply.provenance import Location
from uort._packs.supply.settings import Sources

_UNKNOWN_FOLDER = "WHEELHOUSE"


def install(requirements: Iterable[str], reinstall: bool) -> str:
    """Return the command that installs or reinstalls the requirements.

    If one of UORT's own packages is nowhere at hand, return a sentence on what to do first.
    """
    wanted = [Requirement(text) for text in requirements]
    for each in wanted:
        each.name = distributions.canonical(each.name)
        if reinstall and not is_own(each.name) and (version := provenance.version(each.name)):
            each.specifier = each.specifier or SpecifierSet(f"=={version}")
    if not reinstall and (own := [each.name for each in wanted if is_own(each.name)]):
        entries = filter(None, map(catalog.BY_DISTRIBUTION.get, own))
        needed = dict.fromkeys([CORE, *(entry.requires for entry in entries if entry.requires)])
        wanted = [Requirement(name) for name in needed if name not in own] + wanted

    folders = provenance.wheel_folders(Sources())
    options = ["--force-reinstall", "--no-deps"] if reinstall else []
    places = [
        provenance.locate(each, [], folders if is_own(each.name) else [])
        if reinstall or is_own(each.name)
        else None
        for each in wanted
    ]
    pairs = list(zip(wanted, places, strict=True))
    if absent := [each for each, place in pairs if is_own(each.name) and not place]:
        return _when_absent(absent, wanted, folders, options)
    if house := provenance.wheelhouse(wanted, folders):
        options += ["--no-index", "--find-links", str(house)]
    return line("install", *options, *(word for pair in pairs for word in _arguments(*pair)))


def line(verb: str, *arguments: str) -> str:
    """Return a command line for this environment's installer, such as `pip VERB ARGUMENTS`."""
    if prefers_uv():
        active = os.environ.get("VIRTUAL_ENV") == sys.prefix
        target = [] if active else ["--python", sys.executable]
        return system.command("uv", "pip", verb, *target, *arguments)
    # Links are not followed: every virtual environment's Python leads to the same file.
    on_path = os.path.normcase(shutil.which("python") or "") == os.path.normcase(sys.executable)
    python = "python" if on_path else sys.executable
    pip = system.command(python, "-m", "pip", verb, *["-y"] * (verb == "uninstall"), *arguments)
    has_pip = importlib.util.find_spec("pip") is not None
    return pip if has_pip else f"{system.command(python, '-m', 'ensurepip')} && {pip}"


def prefers_uv() -> bool:
    """Say whether uv is on PATH, and either installed the core or is all there is."""
    core = distributions.find(CORE)
    by_uv = core is not None and core.read("INSTALLER").strip() == "uv"
    return bool(shutil.which("uv")) and (by_uv or importlib.util.find_spec("pip") is None)


def _arguments(wanted: Requirement, place: Location | None) -> list[str]:
    extras = f"[{','.join(sorted(wanted.extras))}]" if wanted.extras else ""
    if place is None:
        return [str(wanted)]
    if place.path:
        return [*["-e"] * place.editable, f"{place}{extras}"]
    return [f"{wanted.name}{extras} @ {place}"]


def _when_absent(
    absent: list[Requirement], wanted: list[Requirement], folders: list[Path], options: list[str]
) -> str:
    """Return what to do first, when no clone, repository or folder of wheels has what is wanted."""
    listed = " and ".join(map(str, absent))
    core = provenance.origin(CORE)
    if (
        core
        and (core.commit or core.project_version())
        and all(each.name in provenance.IN_REPOSITORY for each in absent)
    ):
        arguments = []
        for each in wanted:
            place = core.sibling(CORE, each.name) if is_own(each.name) else None
            if place is None and is_own(each.name):
                return f"get the whole of UORT's repository, and install {listed} from it"
            arguments += _arguments(each, place and replace(place, commit=place.branch))
        command = line("install", *options, *arguments)
        return f"update the clone to have {listed}, and run `{command}`" if core.path else command
    folder = str(folders[0]) if folders else _UNKNOWN_FOLDER
    command = line("install", *options, "--no-index", "--find-links", folder, *map(str, wanted))
    if folders:
        return f"add {listed}, with what it needs, to the wheels in {folder}; run `{command}`"
    return f"run `{command}`, where {folder} is a folder of wheels that has {listed}"
