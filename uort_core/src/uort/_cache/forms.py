"""The quantised model that a tuning record runs. It lies beside the record, and lasts as long."""

import contextlib
from pathlib import Path

from uort._cache import digests
from uort._cache.store import Store, names_in, remove

_KIND = "tuning"


def keep(store: Store, key: str, file: Path | None) -> str | None:
    """Replace the model that goes with a record, if any, and return the new one's digest."""
    import shutil  # It is slow to import, and sessions only look for forms.

    digest = digests.of_file(file) if file else None
    name = f"{key}.{digest}.onnx"
    for old in names_in(store.folder / _KIND):
        if old.startswith(key) and old.endswith(".onnx") and old != name:
            remove(store.folder / _KIND / old)
    if file and digest and not find(store, key, digest):
        with contextlib.suppress(OSError):  # Sessions will then say that it is lost.
            shutil.copyfile(file, target := store.directory(_KIND) / name)
            target.chmod(0o600)
    return digest


def find(store: Store, key: str, digest: str) -> Path | None:
    """The file, if it is whole. A damaged model can load, and give wrong answers."""
    path = store.folder / _KIND / f"{key}.{digest}.onnx"
    try:
        return path if store.trusts(path) and digests.of_file(path) == digest else None
    except OSError:
        return None
