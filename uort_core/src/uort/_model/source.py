"""Identifies a model by its content, and reads what UORT must know of it.

The files are hashed at every start, as their timestamps miss what is written through a memory map.
"""

import dataclasses
import mmap
import os
from pathlib import Path
from typing import NamedTuple

from uort._cache import digests, sizes
from uort._cache.store import Store
from uort._errors import ModelError
from uort._host.stamps import Stamp, stamp_of
from uort._model import graph, wire
from uort._model.facts import Facts
from uort._version import __version__

ModelLike = str | os.PathLike[str] | bytes


class Model(NamedTuple):
    """A model's file or bytes, and what is known about it."""

    source: str | bytes
    """An absolute path, or the content."""
    data_folder: str
    """Where its external data is."""
    facts: Facts
    digest: str | None = None
    """Covers weights and external data. None if the model cannot be read."""
    size: int = 0
    stamps: tuple[Stamp, ...] = ()
    """The size, times and number of each of its files, from just before it was hashed."""

    @property
    def name(self) -> str:
        """What to call it in a message."""
        return self.source if isinstance(self.source, str) else "the model given as bytes"

    @property
    def data_files(self) -> list[Path]:
        """Its external data."""
        return [Path(self.data_folder, name) for name in self.facts.external_files]

    @property
    def files(self) -> list[Path]:
        """The model's own file, unless it was given as bytes, and its external data."""
        own = [Path(self.source)] if isinstance(self.source, str) else []
        return [*own, *self.data_files]

    @property
    def has_data_beside_it(self) -> bool:
        """Whether its external data is where the runtime would look unasked."""
        return isinstance(self.source, str) and os.path.dirname(self.source) == self.data_folder

    def is_untouched(self) -> bool:
        """Say whether its files look as they did when it was identified.

        Whoever reads them again must ask afterwards, before storing anything under the digest.
        """
        try:
            return self.digest is None or self.stamps == tuple(map(stamp_of, self.files))
        except (OSError, ValueError):
            return False


def identify(given: ModelLike, store: Store, data_folder: str = "") -> Model:
    """Hash a model and read its facts. One that cannot be read gets no digest, and no error."""
    source = normalised(given)
    sizes.note(store, source)
    folder = _data_folder(source, data_folder)
    try:
        if isinstance(source, bytes):
            digest, size, stamps = digests.of_bytes(source), len(source), []
        else:
            stamps = [stamp_of(Path(source))]
            digest, size = digests.of_file(Path(source)), stamps[0].size
        model = Model(source, folder, _facts(source, digest, stamps, store))
        data_stamps = [stamp_of(file) for file in model.data_files]
        data_sizes = [stamp.size for stamp in data_stamps]
        data = list(zip(map(digests.of_file, model.data_files), data_sizes, strict=True))
    except (OSError, ValueError, RecursionError):
        return Model(source, folder, Facts())
    return model._replace(
        digest=digests.of_value(digest, data),
        size=size + sum(data_sizes),
        stamps=(*stamps, *data_stamps),
    )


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
    """Return the names of the main graph's weights."""
    content = source if isinstance(source, bytes) else Path(source).read_bytes()
    main = wire.Message(content).message(7)
    tensors = [*main.messages(5), *(sparse.message(1) for sparse in main.messages(15))]
    return [tensor.text(8) for tensor in tensors]


def head(source: str | bytes) -> bytes:
    """Return the first bytes of a model."""
    if isinstance(source, bytes):
        return source[:256]
    with open(source, "rb") as file:
        return file.read(256)


def normalised(given: object) -> str | bytes:
    """Return a model as an absolute path or as bytes. Raises ModelError for anything else."""
    if isinstance(given, str | os.PathLike):
        return str(Path(os.fsdecode(given)).absolute())
    if isinstance(given, bytes | bytearray | memoryview):
        return bytes(given)
    serialise = "; pass model.SerializeToString()" * hasattr(given, "SerializeToString")
    raise ModelError(f"a model is a path or bytes, not {type(given).__name__}{serialise}")


def _data_folder(source: str | bytes, given: str) -> str:
    """Return the folder in which the runtime looks for a model's external data."""
    if isinstance(source, str) and not given:
        return os.path.dirname(source)
    try:
        return os.path.abspath(given)
    except FileNotFoundError:  # The working folder has been deleted, so nothing is found there.
        return os.devnull


def _facts(source: str | bytes, digest: str, stamps: list[Stamp], store: Store) -> Facts:
    if head(source)[4:8] == b"ORTM":
        return Facts(precompiled=True)
    key = digests.of_value("facts", Facts.FORMAT, digest, __version__)
    if known := store.get("models", key):
        return Facts(**known)
    facts = Facts.of(read_graph(source))
    if isinstance(source, bytes) or [stamp_of(Path(source))] == stamps:  # It is what was hashed.
        store.put("models", key, dataclasses.asdict(facts))
    return facts
