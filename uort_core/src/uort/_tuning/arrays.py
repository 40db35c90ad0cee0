"""Named arrays in NumPy's file formats, never pickled."""

import math
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

from numpy.lib import format as npy
from numpy.typing import NDArray

Array = NDArray[Any]

LIMIT = 4 * 2**30


def read_npy(file: IO[bytes], size: int) -> Array:
    """Raises ValueError for a file that is damaged, pickled, or holds less than it claims."""
    major, _ = npy.read_magic(file)
    header = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
    shape, _, dtype = header(file)
    if dtype.hasobject:
        raise ValueError("it holds pickled objects, which UORT never loads")
    if math.prod(shape) * dtype.itemsize > size:
        raise ValueError("it is truncated")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def read_npz(path: Path) -> dict[str, Array]:
    """As `read_npy`, for each array in the archive."""
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        members = [
            member
            for member in archive.infolist()
            if member.filename.endswith(".npy") and not member.filename.startswith("__MACOSX/")
        ]
        if sum(member.file_size for member in members) > LIMIT:
            raise ValueError(f"it unpacks to more than the limit of {LIMIT >> 30} GiB")
        for member in members:
            with archive.open(member) as file:
                arrays[member.filename.removesuffix(".npy")] = read_npy(file, member.file_size)
    return arrays


def write_npy(file: IO[bytes], array: Array) -> None:
    """Strings, which the runtime gives as objects, are stored as text."""
    npy.write_array(file, array.astype(str) if array.dtype.hasobject else array, allow_pickle=False)


def write_npz(file: IO[bytes], arrays: Mapping[str, Array]) -> None:
    """Unlike `numpy.savez`, this takes any name, `file` included."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                write_npy(member, array)
