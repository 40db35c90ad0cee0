"""Finds Microsoft's C++ runtime, to bundle for Windows machines that do not have it installed."""

import re
import struct
from pathlib import Path

from uort._errors import UsageError
from uort._packs.supply.targets import Target

_WANTED = re.compile(r"(msvcp|vcruntime|concrt)140(_[a-z\d_]+)?(?<!d)\.dll")
_REQUIRED = ("msvcp140.dll", "msvcp140_1.dll", "vcruntime140.dll")
_MACHINES = {"x86_64": 0x8664, "aarch64": 0xAA64}


def libraries(folder: Path, target: Target) -> dict[str, Path]:
    """Return the runtime's release DLLs in `folder`, by their names in lower case."""
    if not target.windows:
        raise UsageError(f"the MSVC runtime is for Windows, and this bundle is for {target}")
    architecture = "x64" if target.machine == "x86_64" else "arm64"
    fix = rf"name Visual Studio's folder VC\Redist\MSVC\VERSION\{architecture}\Microsoft.VC143.CRT"
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder", fix)
    files = {file.name.lower(): file for file in sorted(folder.iterdir()) if file.is_file()}
    found = {
        name: file
        for name, file in files.items()
        if _WANTED.fullmatch(name) and _machine(file) == _MACHINES[target.machine]
    }
    required = [*_REQUIRED, *["vcruntime140_1.dll"] * (architecture == "x64")]
    if absent := [name for name in required if name not in found]:
        raise UsageError(f"{folder} has no {architecture} build of {', '.join(absent)}", fix)
    return found


def _machine(file: Path) -> int | None:
    with file.open("rb") as library:
        start = library.read(4096)
    try:
        (header,) = struct.unpack_from("<I", start, 0x3C)
        signature, machine = struct.unpack_from("<4sH", start, header)
    except struct.error:
        return None
    return int(machine) if signature == b"PE\0\0" else None
