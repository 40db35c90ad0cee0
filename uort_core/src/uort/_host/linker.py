"""Works out what the system's loader would do with a library, without loading it."""

import functools
import os
import re
import sys
from pathlib import Path
from typing import NamedTuple

from uort._host import system

_LOADER_CACHE = Path("/etc/ld.so.cache")
_PE_IMPORTS, _PE_RESOURCES = 1, 2


class Imports(NamedTuple):
    """The libraries that must be found before a library can load."""

    names: tuple[str, ...] = ()
    folders: tuple[Path, ...] = ()
    """Where the library itself says to look for them."""


def imports(library: Path) -> Imports:
    """Read an ELF or PE library's imports. One that cannot be parsed has none."""
    try:
        with library.open("rb") as file:
            magic = file.read(4)
        if magic == b"\x7fELF":
            return _elf_imports(library)
        return _pe_imports(library) if magic[:2] == b"MZ" else Imports()
    except Exception:  # Neither parser promises a kind of error for a damaged file.
        return Imports()


def key(name: str) -> str:
    """Return a library's name as the loader compares it."""
    return name.lower() if system.WINDOWS else name


def answers_to(library: Path, name: str) -> bool:
    """Say whether the loaded file would be found by this name, as `x.so.1.7` is by `x.so.1`."""
    return f"{key(library.name)}.".startswith(f"{key(name)}.")


def path_folders() -> list[Path]:
    """List the folders on PATH on Windows, where a pack may have found its libraries."""
    return [Path(e) for e in os.get_exec_path() if os.path.isabs(e)] if system.WINDOWS else []


def is_virtual(name: str) -> bool:
    """Say whether the name is one of Windows' API sets, which the loader resolves with no file."""
    return name.lower().startswith(("api-ms-", "ext-ms-"))


def on_system(name: str) -> list[Path]:
    """List the files that the loader would try for this name unaided, in its order."""
    files = [folder / name for folder in _system_folders()]
    return [file for file in (*files, *_cached().get(name, ())) if os.path.isfile(file)]


def file_version(library: Path) -> tuple[int, ...] | None:
    """Read the version in a Windows library's resources, or return None."""
    try:
        import pefile  # A bundle does not carry it.

        with pefile.PE(str(library), fast_load=True) as image:
            image.parse_data_directories([_PE_RESOURCES])
            info = image.VS_FIXEDFILEINFO[0]
            return (*divmod(info.FileVersionMS, 65536), info.FileVersionLS >> 16)
    except Exception:
        return None


def _elf_imports(library: Path) -> Imports:
    from elftools.elf.dynamic import DynamicSegment
    from elftools.elf.elffile import ELFFile

    names: list[str] = []
    folders: list[str] = []
    with library.open("rb") as file:
        segments = ELFFile(file).iter_segments()
        for segment in (segment for segment in segments if isinstance(segment, DynamicSegment)):
            for tag in map(vars, segment.iter_tags()):
                names += [tag["needed"]] if "needed" in tag else []
                folders += (tag.get("runpath") or tag.get("rpath") or "").split(":")
    origin = str(library.parent)
    expanded = (f.replace("${ORIGIN}", origin).replace("$ORIGIN", origin) for f in folders)
    return Imports(tuple(names), tuple(Path(f) for f in expanded if os.path.isabs(f)))


def _pe_imports(library: Path) -> Imports:
    import pefile

    with pefile.PE(str(library), fast_load=True) as image:
        image.parse_data_directories([_PE_IMPORTS], import_dllnames_only=True)
        entries = getattr(image, "DIRECTORY_ENTRY_IMPORT", ())
        return Imports(tuple(entry.dll.decode() for entry in entries), (library.parent,))


def _system_folders() -> list[Path]:
    home = Path(sys.base_prefix)
    if system.WINDOWS:
        windows = Path(os.environ.get("SYSTEMROOT", r"C:\Windows"))
        return [home, home / "Library" / "bin", windows / "System32"]
    chosen = filter(os.path.isabs, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    usual = (f"/usr/lib/{system.machine()}-linux-gnu", "/lib64", "/usr/lib64", "/lib", "/usr/lib")
    return [*map(Path, chosen), home / "lib", *map(Path, usual)]


@functools.cache
def _cached() -> dict[str, list[Path]]:
    """Return the libraries that `ldconfig` has listed, by name."""
    found: dict[str, list[Path]] = {}
    if system.LINUX and os.access(_LOADER_CACHE, os.R_OK):
        for match in re.findall(rb"/[^\0]+\.so[^\0/]*", _LOADER_CACHE.read_bytes()):
            path = Path(os.fsdecode(match))
            found.setdefault(path.name, []).append(path)
    return found
