"""Checks a shared library's headers cheaply, before the system's loader maps it.

The loader maps a truncated library without complaint, and the process then dies of SIGBUS.
`import onnxruntime` uses this module, which therefore does without pathlib.
"""

import os
import struct
from typing import BinaryIO

from uort._host import system

_ELF_MACHINES = {3: "x86", 62: "x86_64", 183: "aarch64"}
_PE_MACHINES = {0x14C: "x86", 0x8664: "x86_64", 0xAA64: "aarch64"}


def is_library(path: os.PathLike[str]) -> bool:
    """Say whether the file is named like a shared library."""
    name = os.path.basename(path).lower()
    return name.endswith((".dll", ".pyd", ".so", ".dylib")) or ".so." in name


def defect(path: str | os.PathLike[str]) -> str | None:
    """Say why this process cannot load the library, or return None if its headers are sound."""
    try:
        size = os.path.getsize(path)
        with open(path, "rb") as file:
            magic = file.read(4)
            if magic == b"\x7fELF":
                machine, needed = _elf_extent(file)
            elif magic[:2] == b"MZ":
                machine, needed = _pe_extent(file)
            elif system.MACOS and size > 0:
                return None
            else:
                return f"{path} is {'not a shared library' if size else 'empty'}"
    except FileNotFoundError:
        return f"{path} is missing"
    except OSError as error:
        return f"{path} cannot be read: {error.strerror}"
    except struct.error:
        return f"{path} is truncated: it ends inside its headers"
    if machine is not None and machine != system.machine():
        return f"{path} is built for {machine}, and this Python for {system.machine()}"
    if size < needed:
        return f"{path} is truncated: it has {size:,} bytes of at least {needed:,}"
    return None


def _read(file: BinaryIO, offset: int, layout: str) -> tuple[int, ...]:
    file.seek(offset)
    return struct.unpack(layout, file.read(struct.calcsize(layout)))


def _elf_extent(file: BinaryIO) -> tuple[str | None, int]:
    bits, machine = _read(file, 4, "<B13xH")
    if bits != 2:
        return _ELF_MACHINES.get(machine, "a 32-bit processor"), 0
    segments_at, sections_at, segment_size, segments, section_size, sections = _read(
        file, 32, "<QQ6xHHHH"
    )
    ends = [sum(_read(file, segments_at + i * segment_size, "<8xQ16xQ")) for i in range(segments)]
    return _ELF_MACHINES.get(machine), max([sections_at + sections * section_size, *ends])


def _pe_extent(file: BinaryIO) -> tuple[str | None, int]:
    (header,) = _read(file, 0x3C, "<I")
    machine, sections, optional_size = _read(file, header, "<4xHH12xH")
    table = header + 24 + optional_size
    ends = [sum(_read(file, table + i * 40, "<16xII")) for i in range(sections)]
    return _PE_MACHINES.get(machine), max(ends, default=0)
