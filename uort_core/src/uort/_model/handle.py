"""Keeps a model within reach, for a session that may have to load it again.

Programs delete, replace or overwrite a model's files once its session exists, and loading whatever
is then at the path would answer with another model. Mapping the files holds on to them when they
are deleted or replaced, at no cost. Only a copy survives overwriting, so one is kept in the cache
for the sessions that depend on loading the model again.

Any thread may use a handle. Two that restore the model at once each get a sound copy.
"""

import contextlib
import os
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from uort._cache import compiled, digests
from uort._cache.store import Store, remove
from uort._errors import ProviderError
from uort._host.mapping import MappedFile
from uort._model.source import Model, ModelLike, identify

T = TypeVar("T")

_MODEL_FILE = "model"
_TRIES = 3


class ModelHandle:
    """Holds on to a model as it was when its session was created."""

    def __init__(self, model: Model, store: Store) -> None:
        self.original = model
        self._store = store
        self._place = model
        self._copy: Model | None = None
        self._mapped = _map(model)

    @classmethod
    def of(cls, given: ModelLike, store: Store, data_folder: str = "") -> "ModelHandle":
        """Identify a model and take hold of it, again if it is replaced in between."""
        for _ in range(_TRIES):
            handle = cls(identify(given, store, data_folder), store)
            if handle.original.is_untouched():
                break
        return handle

    def load(self, create: Callable[[Model], T], *, reread: bool = True) -> T:
        """Call `create` on the model, and again on a copy if its files changed meanwhile.

        Writing through a memory map changes no timestamp. So with `reread`, as is needed if the
        result is to be stored, the content is hashed once more. Raises ProviderError if it cannot
        be had any longer.
        """
        place = self._place if self._place.is_untouched() else self.current()
        while True:
            try:
                created = create(place)
            except Exception:
                if place.is_untouched():
                    raise
            else:
                if place.is_untouched() and (not reread or self._confirmed(place)):
                    return created
                del created
            place = self.current()

    def current(self) -> Model:
        """Return the model at a place where its content is still the same.

        Raises ProviderError if there is none.
        """
        for place in self._places():
            if confirmed := self._confirmed(place):
                self._place = confirmed
                return confirmed
        raise ProviderError(
            f"{self.original.name} was changed or deleted after the session was created",
            "leave the model's files in place while its session lives",
        )

    def keep_copy(self) -> None:
        """Keep the files in the cache, once for all processes, in case they are overwritten."""
        model, store = self.original, self._store
        if self._copy or not (model.digest and model.files):
            return
        key = digests.of_value("copy", model.digest)
        if not compiled.exists(store, key) and 2 * model.size < compiled.size_limit():
            with compiled.turn_to_fill(store, key) as folder, contextlib.suppress(OSError):
                if folder and not compiled.exists(store, key):
                    self._fill(key, folder)
        if entry := compiled.find(store, key, verify=False):
            self._copy = _moved(model, entry.folder)
            self._mapped = _map(self._copy) or self._mapped  # The cache may drop it at any time.

    def private(self) -> "ModelHandle":
        """Return a handle on the kept copy, which the program cannot write to, if there is one."""
        confirmed = self._copy and self._confirmed(self._copy)
        return ModelHandle(confirmed, self._store) if confirmed else self

    def _fill(self, key: str, folder: Path) -> None:
        import shutil

        copy = _moved(self.original, folder)
        for source, target in zip(self._place.files, _new_files(copy, folder), strict=True):
            shutil.copyfile(source, target)
        if self._confirmed(copy):
            facts = {"model": self.original.name, "provider": "", "pays": False, "copy": True}
            compiled.seal(self._store, key, compiled.CompiledModel(folder, facts))

    def _places(self) -> Iterator[Model]:
        yield self._place
        if self._copy:
            yield self._copy
        if self._mapped:
            import tempfile

            with contextlib.suppress(OSError):
                folder = Path(tempfile.mkdtemp(prefix="uort-model-"))
                weakref.finalize(self, _remove_in, os.getpid(), folder)
                restored = _moved(self.original, folder)
                for mapped, file in zip(self._mapped, _new_files(restored, folder), strict=True):
                    mapped.save(file)
                yield restored

    def _confirmed(self, place: Model) -> Model | None:
        """Read the files at a place, and return the model there if it is the same one."""
        if not (self.original.digest and place.files):
            return place
        found = identify(place.source, self._store, place.data_folder)
        return found if found.digest == self.original.digest else None


def _map(model: Model) -> list[MappedFile]:
    try:
        return [MappedFile(str(file)) for file in model.files] if model.digest else []
    except OSError:
        return []


def _moved(model: Model, folder: Path) -> Model:
    """Return the model as it would be with its files in a folder."""
    source = model.source
    if isinstance(source, str):  # The runtime tells an `.ort` model by its suffix.
        source = str(folder / f"{_MODEL_FILE}{'.ort' if source.endswith('.ort') else '.onnx'}")
    return model._replace(source=source, data_folder=str(folder))


def _new_files(model: Model, folder: Path) -> Iterator[Path]:
    """Yield the paths to write a moved model to, and make their folders."""
    for file in model.files:
        if not file.resolve().is_relative_to(folder.resolve()):
            raise OSError(f"{file} is outside the model's folder")
        file.parent.mkdir(parents=True, exist_ok=True)
        yield file


def _remove_in(process: int, folder: Path) -> None:
    if os.getpid() == process:  # And not in a forked child, while the parent may still need it.
        remove(folder)
