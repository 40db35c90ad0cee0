"""Replaces a bundle or a folder of packs, so that the old one or the new one is always whole."""

import shutil
from pathlib import Path

from uort._errors import UortError, UsageError
from uort._install.components import File
from uort._install.workspace import remove
from uort._shipping import manifest, verify
from uort._shipping.manifest import Kind, Manifest
from uort._shipping.progress import Progress

COMMANDS = {
    "wheelhouse": "uort wheelhouse",
    "bundle": "uort bundle",
    "packs": "uort install --target",
}
"""What writes each kind of folder."""

_PREVIOUS = ".uort-previous"


def replace(
    folder: Path,
    contents: dict[str, list[File]],
    record: Manifest,
    scratch: Path,
    progress: Progress,
) -> None:
    """Write each component's files in `scratch`, and then put them in the folder's place."""
    _recover(folder)
    previous(folder, record.kind)
    _require_room(scratch, record.size)
    _write(scratch / "new", contents, record.size, progress)
    record.write(scratch / "new")
    _swap(scratch / "new", folder)


def previous(folder: Path, kind: Kind) -> Manifest | None:
    """Return the manifest that an earlier run left in the folder, or None if it is empty.

    Raises UsageError if the folder holds anything else, since replacing it would delete that.
    """
    if folder.is_symlink() or folder.is_file():
        raise UsageError(f"{folder} is not a plain folder", "move it away, or use another folder")
    if not folder.exists() or not any(folder.iterdir()):
        return None
    record = Manifest.read(folder) if (folder / manifest.NAME).exists() else None
    if record is None or record.kind != kind:
        reason = f"{folder} was not written by `{COMMANDS[kind]}`, so it will not be replaced"
        raise UsageError(reason, "move it away, or use another folder")
    if extra := verify.strays(folder, record.files):
        more = f" and {len(extra) - 1} more" * (len(extra) > 1)
        reason = f"{folder} holds {extra[0]}{more}, which `{COMMANDS[kind]}` did not write"
        raise UsageError(reason, "move out what `uort verify` lists as extra")
    return record


def _require_room(folder: Path, size: int) -> None:
    if (free := shutil.disk_usage(folder).free) < size:
        reason = (
            f"the folder needs {size // 10**6:,} MB, and its disk has {free // 10**6:,} MB free"
        )
        raise UortError(reason, "make room, or take fewer packs")


def _write(folder: Path, contents: dict[str, list[File]], size: int, progress: Progress) -> None:
    progress.expect(size)
    written = 0
    for name, files in contents.items():
        for file in files:
            (folder / file.name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / file.name).open("xb") as copy:
                for chunk in file.chunks():
                    written += copy.write(chunk)
                    progress.reach(written)
        progress.finish(name, sum(file.digest.size for file in files), "added")


def _swap(new: Path, folder: Path) -> None:
    """Replace the folder. At every moment the old one or the new one is whole."""
    if folder.exists():
        folder.rename(folder.with_name(_PREVIOUS))
    try:
        new.rename(folder)
    finally:
        _recover(folder)


def _recover(folder: Path) -> None:
    """Finish a swap: bring the old folder back if nothing took its place, or else delete it."""
    previous = folder.with_name(_PREVIOUS)
    if previous.exists() and not folder.exists():
        previous.rename(folder)
    remove(previous)
