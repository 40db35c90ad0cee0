"""Finds out why a shared library will not load, by following its imports to the faulty file.

Only libraries' headers are read; `uort verify` hashes every file. Mach-O imports are not followed,
so on macOS only the system's own message is given.
"""

import fnmatch
from collections.abc import Iterable, Iterator
from pathlib import Path

from packaging.utils import canonicalize_name

from uort._doctor import distributions
from uort._host import binaries, linker, shell, system
from uort._install.components import Component
from uort._packs.contract import Finding
from uort._packs.supply import suppliers
from uort._packs.supply.commands import install_command


class Libraries:
    """Knows which shared libraries some packages installed, and can check what those need."""

    def __init__(self, parts: list[Component]) -> None:
        self._parts = parts
        self._owners = {
            path: part
            for part in parts
            for path in distributions.files(part)
            if binaries.is_library(path)
        }

    def check(self, roots: Iterable[Path], folders: Iterable[Path] = ()) -> Iterator[Finding]:
        """Report each missing or damaged library that the roots need, short of the system's own.

        `folders` are those that the pack makes findable. It is taken to do the same for the
        libraries of the distributions that it depends on.
        """
        folders, queue, seen = list(folders), list(roots), set()
        for root in queue:
            if defect := binaries.defect(root):
                yield self._damaged(root, f"{defect}.")
                return
        for library in queue:
            imports = linker.imports(library)
            for name in imports.names:
                if linker.key(name) in seen or linker.is_virtual(name):
                    continue
                seen.add(linker.key(name))
                places = [folder / name for folder in (*imports.folders, *folders)]
                recorded = [path for path in self._owners if linker.answers_to(path, name)]
                private = [path for path in (*places, *recorded) if path.is_file()]
                files = private or linker.on_system(name)
                defects = [binaries.defect(file) for file in files]
                if not files:
                    yield self._missing(name, library, recorded)
                elif defects[0] and (private or all(defects)):
                    yield self._damaged(files[0], f"{defects[0]}. {library.name} needs it.")
                elif private:
                    queue.append(private[0])

    def _missing(self, name: str, importer: Path, recorded: list[Path]) -> Finding:
        problem = f"{importer.name} will not load: it needs {name}, which is missing."
        source, fix = "", f"install the system package that has {name}"
        if recorded:
            owner = self._owners[recorded[0]].name
            source, fix = f"the wheel {owner}", install_command(owner, reinstall=True)
        elif wheel := _look_up(name, suppliers.IN_WHEELS):
            source, fix = f"the wheel {wheel}", install_command(self._as_required(wheel))
        elif supplier := _look_up(name, suppliers.ON_SYSTEM):
            source, fix = supplier, _how_to_get(supplier)
        problem += source and f" It comes with {source}."
        return Finding(code="library-missing", problem=problem, fix=fix, severity="error")

    def _damaged(self, path: Path, problem: str) -> Finding:
        fix = f"reinstall whatever put {path} there"
        if owner := self._owners.get(path):
            problem += f" It comes with the wheel {owner.name}."
            fix = install_command(owner.name, reinstall=True)
        elif supplier := _look_up(path.name, suppliers.ON_SYSTEM):
            fix = _how_to_get(supplier)
        return Finding(code="file-damaged", problem=problem, fix=fix, severity="error")

    def _as_required(self, wheel: str) -> str:
        """Return the wheel's name, with the range of versions that a pack asks for."""
        needed = (r for part in self._parts for r in part.requires())
        return next((str(r) for r in needed if canonicalize_name(r.name) == wheel), wheel)


def check_cpp_runtime(*, fatal: bool) -> Iterator[Finding]:
    """On Windows, find a C++ runtime so old that newer libraries crash in it."""
    name, oldest = suppliers.MSVC_LIBRARY, suppliers.OLDEST_MSVC
    copies = linker.on_system(name) if system.WINDOWS else []
    version = linker.file_version(copies[0]) if copies else None
    if version is None or version >= oldest:
        return
    problem = (
        f"{copies[0]} is version {_dotted(version)} of {suppliers.MSVC}. Libraries built for "
        f"{_dotted(oldest)} and later can crash in it, or fail with error 1114."
    )
    fix = _how_to_get(suppliers.MSVC)
    if (copies[0].parent / "conda-meta").is_dir():
        needed = f"vc14_runtime>={_dotted(oldest)}"
        fix = system.command("conda", "install", "-p", copies[0].parent, needed)
    elif copies[1:]:  # Python's folder is searched first, so updating the system's is not enough.
        newest = linker.file_version(copies[-1]) or ()
        steps = [fix] * (newest < oldest) + [
            shell.rename(old, f"{name}.old") for old in copies[:-1]
        ]
        fix = " && ".join(steps)
    yield Finding(
        code="msvc-old", problem=problem, fix=fix, severity="error" if fatal else "warning"
    )


def _look_up(name: str, table: dict[str, str]) -> str | None:
    matches = (value for pattern, value in table.items() if fnmatch.fnmatch(name.lower(), pattern))
    return next(matches, None)


def _how_to_get(supplier: str) -> str:
    processor = "arm64" if system.machine() == "aarch64" else "x64"
    return suppliers.SUPPLIERS[supplier].format(processor=processor)


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))
