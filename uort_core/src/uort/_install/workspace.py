"""Provides a locked scratch folder beside a job's output, so that results move in by a rename."""

import contextlib
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from uort._errors import UortError, UsageError

SCRATCH_FOLDER = ".uort-partial"


@contextlib.contextmanager
def workspace(parent: Path) -> Iterator[Path]:
    """Lock `parent` for this process, and yield an empty scratch folder in it.

    What a killed run left there is cleared. Raises UortError if another command has the lock.
    """
    import filelock

    if parent.exists() and not parent.is_dir():
        raise UsageError(f"{parent} is not a folder")
    created = not parent.exists()
    root = parent / SCRATCH_FOLDER
    root.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(root / "lock")
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise UortError(f"another uort command is writing to {parent}", "let it finish") from None
    work = root / "work"
    try:
        remove(work)
        work.mkdir()
        yield work
    finally:
        with contextlib.suppress(OSError):
            remove(work)
        lock.release()
        with contextlib.suppress(OSError):
            (root / "lock").unlink(missing_ok=True)
            root.rmdir()
            if created:
                parent.rmdir()  # Only if the job failed, and so left it empty.


def remove(folder: Path) -> None:
    """Delete a folder if it is there, even one that was made read-only."""
    if not folder.exists():
        return
    try:
        shutil.rmtree(folder)
    except PermissionError:
        for path in (folder, *folder.rglob("*")):
            if not path.is_symlink():
                path.chmod(stat.S_IRWXU)
        shutil.rmtree(folder)
