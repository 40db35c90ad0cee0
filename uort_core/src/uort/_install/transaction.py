"""Moves files into and out of an environment, in a way that can be undone even after a kill.

Nothing is deleted until the change is kept. Files that leave are renamed into `.uort-undo` in
`site-packages`, where two journals say what has moved. Each is written before its first move, and
a rename needs no room on the disk. The caller holds the environment's workspace lock.
"""

import contextlib
import glob
import json
import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from uort._errors import UortError
from uort._install import workspace

_FOLDER = ".uort-undo"
_REMOVED, _ADDED = "removed.json", "added.json"
_FORMAT = 1


def is_unfinished(site: Path) -> bool:
    """Say whether a change to this `site-packages` was begun, and neither kept nor undone."""
    return (site / _FOLDER / _REMOVED).exists()


def begin(site: Path, leaving: Iterable[Path], arriving: Mapping[Path, Path]) -> None:
    """Take these files away, and move each arriving file in from where it is staged.

    The files move in the order given. Follow this with `keep` or `undo`, also if it raises.
    """
    folder = site / _FOLDER
    workspace.remove(folder)
    folder.mkdir()
    removed = list(dict.fromkeys(filter(os.path.lexists, _with_bytecode([*leaving, *arriving]))))
    _write(folder / _REMOVED, [os.path.relpath(path, site) for path in removed])
    for number, path in enumerate(removed):
        shutil.move(path, folder / str(number))
    added = {os.path.relpath(path, site): _identity(source) for path, source in arriving.items()}
    _write(folder / _ADDED, added)
    for path, source in arriving.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(source, path)
    _remove_empty_folders(removed, site)


def keep(site: Path) -> None:
    """Make the change final, and delete the files that left."""
    (site / _FOLDER / _REMOVED).unlink()
    with contextlib.suppress(OSError):  # Windows deletes no library that is loaded.
        workspace.remove(site / _FOLDER)


def undo(site: Path) -> None:
    """Put everything back. A file that someone has put in place since then is left alone."""
    folder = site / _FOLDER
    if is_unfinished(site):
        added = {_at(site, name): known for name, known in (_read(folder / _ADDED) or {}).items()}
        ours = [path for path, known in added.items() if _identity(path) == known]
        for path in _with_bytecode(ours):
            path.unlink(missing_ok=True)
        _remove_empty_folders(added, site)
        # From here on, a file at one of those paths is an old one that has come back.
        (folder / _ADDED).unlink(missing_ok=True)
        for number, name in reversed(list(enumerate(_read(folder / _REMOVED)))):
            path, saved = _at(site, name), folder / str(number)
            if os.path.lexists(saved) and not os.path.lexists(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(saved, path)
        (folder / _REMOVED).unlink()
    with contextlib.suppress(OSError):
        workspace.remove(folder)


def _at(site: Path, name: str) -> Path:
    return Path(os.path.normpath(site / name))


def _identity(path: Path) -> list[int] | None:
    """Return what a rename keeps of a file, and a new file in its place would not have."""
    try:
        status = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return [status.st_size, status.st_mtime_ns]


def _with_bytecode(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        yield path
        if path.suffix == ".py":
            yield from path.parent.glob(f"__pycache__/{glob.escape(path.stem)}.*.pyc")


def _remove_empty_folders(files: Collection[Path], site: Path) -> None:
    """Python takes an empty folder for a package, and installers for a distribution."""
    folders = {folder for file in files for folder in file.parents if site in folder.parents}
    for folder in sorted(folders, reverse=True):
        for empty in (folder / "__pycache__", folder):
            with contextlib.suppress(OSError):
                empty.rmdir()


def _write(journal: Path, files: object) -> None:
    draft = journal.with_suffix(".new")
    with draft.open("w", encoding="utf-8") as file:
        json.dump({"format": _FORMAT, "files": files}, file)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(journal)


def _read(journal: Path) -> Any:
    try:
        return json.loads(journal.read_bytes())["files"]
    except FileNotFoundError:
        return None
    except (ValueError, LookupError, TypeError) as error:
        fix = f"remove {journal.parent}, and run `uort verify`"
        raise UortError(f"{journal} is damaged, so a change cannot be undone", fix) from error
