"""Keeping a model within reach, for a session that may have to load it again.

Programs delete or overwrite a model once its session exists. Loading whatever is then at the path
would answer with another model.
"""

import contextlib
from pathlib import Path

from uort._cache.store import Store
from uort._errors import ProviderError
from uort._host.mapping import MappedFile
from uort._model.source import Model, identify, stamp


class ModelHandle:
    """A model as it was when its session was created."""

    def __init__(self, model: Model, store: Store) -> None:
        self.original = model
        self._store = store
        self._stamps = self._current_stamps()
        self._mapped: MappedFile | None = None
        if isinstance(model.source, str) and model.digest:
            with contextlib.suppress(OSError):
                self._mapped = MappedFile(model.source)

    def current(self) -> Model:
        """The same content as at first, by its path or else as bytes. Raises if it is gone."""
        original = self.original
        if self._current_stamps() == self._stamps or self._is_the_same(original.source):
            return original
        with contextlib.suppress(OSError):
            if self._mapped and self._is_the_same(content := self._mapped.read()):
                return original._replace(source=content)
        raise ProviderError(
            f"{original.name} has changed or gone since the session was created",
            "leave the model's files in place while its session lives",
        )

    def _is_the_same(self, source: str | bytes) -> bool:
        found = identify(source, self._store, self.original.data_folder)
        return found.digest == self.original.digest

    def _current_stamps(self) -> list[list[int]]:
        model = self.original
        files = [Path(model.source)] if isinstance(model.source, str) else []
        try:
            return [stamp(file.stat()) for file in (*files, *model.data_files)]
        except (OSError, ValueError):
            return []
