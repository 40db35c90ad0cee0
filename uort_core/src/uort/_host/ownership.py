"""Finds out who owns a file, and whether anyone else may change it."""

import os
import sys
from pathlib import Path
from typing import NamedTuple


class Access(NamedTuple):
    """A file's owner and other writers, by user number or by Windows' security identifier."""

    owner: object
    writers: frozenset[object]
    """The users and groups besides the owner that may write to it."""


if sys.platform == "win32":
    from uort._host import acl

    def access(path: Path) -> Access:
        """Read a file's or a folder's owner and permissions. Raises OSError."""
        owner, writers = acl.read(path)
        return Access(owner, frozenset(writers - {owner}))

    def this_user() -> object:
        """Return the user that this process runs as."""
        return acl.this_user()

    ADMINISTRATORS: frozenset[object] = frozenset(acl.ADMINISTRATORS)
else:

    def access(path: Path) -> Access:
        """Read a file's or a folder's owner and permissions. Raises OSError."""
        status = path.stat()
        others = {"its group or everyone"} if status.st_mode & 0o022 else set()
        return Access(status.st_uid, frozenset(others))

    def this_user() -> object:
        """Return the user that this process runs as."""
        return os.geteuid()

    ADMINISTRATORS: frozenset[object] = frozenset({0})


def only_changed_by(path: Path, user: object) -> bool:
    """Say whether only that user and the system's administrators could have changed a path."""
    found = access(path)
    return {found.owner, *found.writers} <= {user, *ADMINISTRATORS}
