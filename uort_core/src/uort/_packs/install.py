"""The command that installs, repairs or removes a distribution, given how UORT was installed.

Anyone could publish a package under one of UORT's names, so no command here lets an installer look
one up: each is given as a folder, a wheel or a URL, or else the index is turned off.
"""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from uort._host import system

if TYPE_CHECKING:
    from uort._packs.provenance import Source

CORE = "uort-core"

IN_REPOSITORY = {
    CORE: (),
    "uort-pack-openvino": (CORE,),
    "uort-pack-cuda": (CORE,),
    "uort-pack-cuda12": (CORE,),
    "uort-pack-tensorrt": (CORE, "uort-pack-cuda"),
    "uort-pack-dml": (CORE,),
}
"""The distributions that are built from UORT's repository, and which of them each one requires."""

_UNKNOWN_FOLDER = "WHEELHOUSE"


class _Wanted(NamedTuple):
    name: str
    extras: str = ""
    versions: str = ""

    @classmethod
    def parse(cls, requirement: str) -> "_Wanted":
        name, extras, versions = re.split(r"(\[.*\]|(?=[<>=!~])|$)", requirement, maxsplit=1)
        return cls(re.sub(r"[-_.]+", "-", name.strip()).lower(), extras, versions.strip())

    @property
    def own(self) -> bool:
        return self.name.startswith("uort-")


def install_command(*distributions: str, reinstall: bool = False) -> str:
    """A command line that installs the distributions into this environment.

    Each is a name, with extras or a version range if need be. `reinstall` replaces the files of
    what is installed and leaves its dependencies alone. Where no command can do the job, as in a
    frozen app, the result is a sentence that says what can.
    """
    from uort._packs import provenance

    wanted = [_Wanted.parse(requirement) for requirement in distributions]
    if sealed := _sealed(f"{'reinstall' if reinstall else 'install'} {_listed(wanted)}"):
        return sealed
    if reinstall:
        pins = {w.name: provenance.version(w.name) for w in wanted if not (w.own or w.versions)}
        wanted = [
            w._replace(versions=f"=={pins[w.name]}") if pins.get(w.name) else w for w in wanted
        ]
    else:
        named = {w.name for w in wanted}
        needed = (need for w in wanted if w.own for need in IN_REPOSITORY.get(w.name, (CORE,)))
        wanted = [_Wanted(name) for name in dict.fromkeys(needed) if name not in named] + wanted

    folders = provenance.wheel_folders(IN_REPOSITORY)
    repair = ["--force-reinstall", "--no-deps"] if reinstall else []
    places = [_locate(w, folders, reinstall) for w in wanted]
    if absent := [w for w, place in zip(wanted, places, strict=True) if place is None]:
        return _when_absent(absent, wanted, folders, repair)
    arguments = [word for place in places for word in place or ()]
    for folder in folders:  # A machine that was set up from a wheelhouse may have no network.
        complete = all(provenance.wheel(folder, w.name, w.versions) for w in wanted)
        if complete and (folder / provenance.MANIFEST).is_file():
            return _pip("install", *repair, "--no-index", "--find-links", str(folder), *arguments)
    return _pip("install", *repair, *arguments)


def uninstall_command(*distributions: str) -> str:
    """A command line that removes the distributions from this environment."""
    wanted = [_Wanted.parse(name) for name in distributions]
    return _sealed(f"uninstall {_listed(wanted)}") or _pip("uninstall", *distributions)


def _locate(wanted: _Wanted, folders: list[Path], reinstall: bool) -> list[str] | None:
    """The installer's arguments for one distribution, or None if UORT's own cannot be found."""
    from uort._packs import provenance

    if not (wanted.own or reinstall):
        return ["".join(wanted)]
    for source, version in _sources(wanted):
        if not wanted.own or provenance.satisfies(version, wanted.versions):
            return _arguments(wanted, source)
    if not wanted.own:
        return ["".join(wanted)]
    # Of several releases in a folder, take the one that goes with what is installed.
    installed = provenance.version(wanted.name) or provenance.version(CORE)
    for versions in [wanted.versions] if wanted.versions else [f"=={installed or 0}", ""]:
        for folder in folders:
            if wheel := provenance.wheel(folder, wanted.name, versions):
                return [f"{wheel}{wanted.extras}"]
    return None


def _sources(wanted: _Wanted) -> Iterator[tuple["Source", str | None]]:
    """Where it came from, then its place beside each of UORT's parts; with the release there."""
    from uort._packs import provenance

    neighbours = IN_REPOSITORY if wanted.name in IN_REPOSITORY else ()
    for name in dict.fromkeys([wanted.name, *neighbours]):
        source = provenance.source(name)
        if source and name != wanted.name:
            source = source.sibling(name.replace("-", "_"), wanted.name.replace("-", "_"))
        if source:
            yield source, source.project_version() or provenance.version(name)


def _arguments(wanted: _Wanted, source: "Source") -> list[str]:
    if source.path:
        return [*["-e"] * source.editable, f"{source.path}{wanted.extras}"]
    url = source.url + (source.commit and f"@{source.commit}")
    url += source.subdirectory and f"#subdirectory={source.subdirectory}"
    return [f"{wanted.name}{wanted.extras} @ {url}"]


def _when_absent(
    absent: list[_Wanted], wanted: list[_Wanted], folders: list[Path], repair: list[str]
) -> str:
    """What to do first, when no clone, repository or folder of wheels has what is wanted."""
    import dataclasses

    from uort._packs import provenance

    core = provenance.source(CORE)
    if (
        core
        and (core.commit or core.project_version())
        and all(w.name in IN_REPOSITORY for w in absent)
    ):
        arguments = []
        for part in wanted:
            source = core.sibling("uort_core", part.name.replace("-", "_")) if part.own else None
            if source is None and part.own:
                return f"get the whole of UORT's repository, and install {_listed(absent)} from it"
            newest = source and dataclasses.replace(source, commit=source.branch)
            arguments += _arguments(part, newest) if newest else ["".join(part)]
        line = _pip("install", *repair, *arguments)
        return (
            f"update the clone to have {_listed(absent)}, and run `{line}`" if core.path else line
        )
    folder = str(folders[0]) if folders else _UNKNOWN_FOLDER
    line = _pip("install", *repair, "--no-index", "--find-links", folder, *map("".join, wanted))
    if folders:
        return f"add {_listed(absent)}, with what it needs, to the wheels in {folder}; run `{line}`"
    return f"run `{line}`, where {folder} is a folder of wheels that has {_listed(absent)}"


def _sealed(action: str) -> str | None:
    """What to do instead, where UORT is part of something that no installer can change."""
    from uort._packs import provenance

    if getattr(sys, "frozen", False):
        return f"{action} where this application is built, and build it again"
    if provenance.bundle():
        return f"{action} where this bundle was made, and run `uort bundle` again"
    return None


def _pip(verb: str, *arguments: str) -> str:
    import importlib.util
    import shutil

    from uort._packs import provenance

    # Links are not followed: every virtual environment's Python leads to the same file.
    on_path = os.path.normcase(shutil.which("python") or "") == os.path.normcase(sys.executable)
    python = "python" if on_path else sys.executable
    has_pip = importlib.util.find_spec("pip") is not None
    if shutil.which("uv") and (provenance.installer() == "uv" or not has_pip):
        active = os.environ.get("VIRTUAL_ENV") == sys.prefix
        target = [] if active else ["--python", sys.executable]
        return system.command("uv", "pip", verb, *target, *arguments)
    line = system.command(python, "-m", "pip", verb, *["-y"] * (verb == "uninstall"), *arguments)
    return line if has_pip else f"{system.command(python, '-m', 'ensurepip')} && {line}"


def _listed(wanted: list[_Wanted]) -> str:
    return " and ".join(map("".join, wanted))
