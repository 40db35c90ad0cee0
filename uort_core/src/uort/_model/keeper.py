"""Keeping a model within reach, for a session that may have to load it again.

Programs delete or overwrite a model once its session exists. Loading whatever is then at the path
would answer with another model.
"""

import dataclasses
import mmap
import os
import weakref
from pathlib import Path

from uort._cache.store import Store
from uort._errors import ProviderError
from uort._host import system
from uort._model.source import Model, identify


class Keeper:
    """Holds the model's file open, except on Windows, where that would stop its deletion."""

    def __init__(self, model: Model, store: Store) -> None:
        self.original = model
        self._store = store
        self._stamps = self._current_stamps()
        self._file: int | None = None
        if isinstance(model.source, str) and model.digest and not system.WINDOWS:
            try:
                self._file = os.open(model.source, os.O_RDONLY)
            except OSError:
                return
            weakref.finalize(self, os.close, self._file).atexit = False

    def model(self) -> Model:
        """The same content as at first, by its path or else as bytes. Raises if it is gone."""
        original = self.original
        if self._current_stamps() == self._stamps:
            return original
        if identify(original.source, self._store, original.data_folder).digest == original.digest:
            return original
        if self._file is not None:
            content = _content(self._file)
            if identify(content, self._store, original.data_folder).digest == original.digest:
                return dataclasses.replace(original, source=content)
        raise ProviderError(
            f"{original.name} has changed or gone since the session was created",
            "leave the model's files in place while its session lives",
        )

    def _current_stamps(self) -> list[tuple[int, ...]]:
        model = self.original
        files = [Path(model.source)] if isinstance(model.source, str) else []
        try:
            found = [os.stat(file) for file in (*files, *model.data_files)]
        except (OSError, ValueError):
            return []
        return [(s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino) for s in found]


def _content(file: int) -> bytes:
    """Read without moving the file's position, which forked children share."""
    if not os.fstat(file).st_size:
        return b""
    with mmap.mmap(file, 0, access=mmap.ACCESS_READ) as view:
        return view[:]
