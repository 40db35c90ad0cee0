"""A model as the caller gave it, identified by its content without hashing it at every start."""

import dataclasses
import mmap
import os
import stat
import time
from pathlib import Path
from typing import NamedTuple

from uort._cache import digests
from uort._cache.store import Store
from uort._errors import ModelError
from uort._model import graph, wire
from uort._model.facts import Facts
from uort._version import __version__

ModelLike = str | os.PathLike[str] | bytes

_CLOCK_TICK_NS = 2 * 10**9
"""A file this fresh could change again and keep its timestamps, so its digest is not kept."""


class Model(NamedTuple):
    """A model's source, and what is known about it."""

    source: str | bytes
    """An absolute path, or the content."""
    data_folder: str
    """Where its external data is."""
    facts: Facts
    digest: str | None = None
    """Covers weights and external data. None if the model cannot be read."""
    size: int = 0

    @property
    def name(self) -> str:
        """What to call it in a message."""
        return self.source if isinstance(self.source, str) else "the model given as bytes"

    @property
    def data_files(self) -> list[Path]:
        """Its external data."""
        return [Path(self.data_folder, name) for name in self.facts.external_files]


def identify(given: ModelLike, store: Store, data_folder: str = "") -> Model:
    """Look at a model. One that cannot be read is returned without a digest, not refused."""
    source = normalised(given)
    folder = os.path.dirname(source) if isinstance(source, str) else os.path.abspath(data_folder)
    try:
        digest, size = (
            (digests.of_bytes(source), len(source))
            if isinstance(source, bytes)
            else _file_digest(Path(source), store)
        )
        model = Model(source, folder, _facts(source, digest, store))
        data = [_file_digest(file, store) for file in model.data_files]
    except (OSError, ValueError, RecursionError):
        return Model(source, folder, Facts())
    size += sum(part for _, part in data)
    return model._replace(digest=digests.of_value(digest, data), size=size)


def read_graph(source: str | bytes) -> graph.Structure:
    """Parse a model, touching only the pages that hold its structure."""
    if isinstance(source, bytes):
        return graph.read(source)
    with open(source, "rb") as file:
        try:
            view = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        except OSError:  # It takes a second descriptor, and there may be none.
            return graph.read(file.read())
        with view:
            return graph.read(view)


def initializer_names(source: str | bytes) -> list[str]:
    """The names of the main graph's weights."""
    content = source if isinstance(source, bytes) else Path(source).read_bytes()
    return [tensor.text(8) for tensor in wire.Message(content).message(7).messages(5)]


def head(source: str | bytes) -> bytes:
    """The first bytes of a model."""
    if isinstance(source, bytes):
        return source[:256]
    with open(source, "rb") as file:
        return file.read(256)


def stamp(status: os.stat_result) -> list[int]:
    """What changes when a file does."""
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


def normalised(given: object) -> str | bytes:
    """An absolute path, or bytes."""
    if isinstance(given, str | os.PathLike):
        return str(Path(os.fsdecode(given)).absolute())
    if isinstance(given, bytes | bytearray | memoryview):
        return bytes(given)
    serialise = "; pass model.SerializeToString()" * hasattr(given, "SerializeToString")
    raise ModelError(f"a model is a path or bytes, not {type(given).__name__}{serialise}")


def _facts(source: str | bytes, digest: str, store: Store) -> Facts:
    if head(source)[4:8] == b"ORTM":
        return Facts(precompiled=True)
    key = digests.of_value("facts", Facts.FORMAT, digest, __version__)
    if known := store.get("models", key):
        return Facts(**known)
    facts = Facts.of(read_graph(source))
    store.put("models", key, dataclasses.asdict(facts))
    return facts


def _file_digest(path: Path, store: Store) -> tuple[str, int]:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise OSError(f"{path} is not a file")
    key = digests.of_value("file", str(path))
    known = store.get("models", key)
    if known and known["stamp"] == stamp(status):
        return known["digest"], status.st_size
    digest = digests.of_file(path)
    if time.time_ns() - max(status.st_mtime_ns, status.st_ctime_ns) > _CLOCK_TICK_NS:
        store.put("models", key, {"stamp": stamp(status), "digest": digest})
    return digest, status.st_size
