"""Reads which GPU architectures a CUDA library was compiled for, from its fat binaries."""

import re
import struct
from collections import Counter
from collections.abc import Iterator

from uort_build.errors import BuildError

_MAGIC = re.compile(re.escape(struct.pack("<IHH", 0xBA55ED50, 1, 16)))
_HEADER = struct.Struct("<8xQ")
_ENTRY = struct.Struct("<H2xIQ12xI")
_KINDS = {1: "ptx", 2: "sass"}


def architectures(library: bytes) -> dict[str, list[int]]:
    """Return the compute capabilities, times ten, of its machine code (`sass`) and its `ptx`.

    There is one fat binary for each source file. Some hold kernels for one GPU generation alone,
    which do not make the library run there. The ordinary ones are those with the longest list.
    """
    counts = Counter(frozenset(_entries(library, m.start())) for m in _MAGIC.finditer(library))
    ordinary = max(counts, key=lambda entries: (len(entries), counts[entries]), default=None)
    if not ordinary:
        raise BuildError("The donor's CUDA provider holds no GPU code in a known format.")
    return {name: sorted(sm for kind, sm in ordinary if kind == name) for name in ("sass", "ptx")}


def _entries(library: bytes, start: int) -> Iterator[tuple[str, int]]:
    (size,) = _HEADER.unpack_from(library, start)
    position = start + _HEADER.size
    end = min(position + size, len(library) - _ENTRY.size)
    while position < end:
        kind, header_size, payload_size, architecture = _ENTRY.unpack_from(library, position)
        if header_size < _ENTRY.size:
            return
        if kind in _KINDS:
            yield _KINDS[kind], architecture
        position += header_size + payload_size
