"""The environment variables that UORT sets: for the programs that it runs, and for libraries."""

import contextlib
import os
from collections.abc import Iterator, Mapping

EXEC = "UORT_EXEC"
"""Set by `uort exec`, so that UORT chooses the provider of every session."""
TRACE = "UORT_TRACE"
"""The folder in which a program tells the `uort` command that runs it about its sessions."""
PREPARING = "UORT_PREPARING"
"""Set by `uort prepare`, so that sessions choose as they will from the folder that they fill."""


@contextlib.contextmanager
def defaults(variables: Mapping[str, str]) -> Iterator[None]:
    """Set each variable that the user has not set, until the block ends."""
    added = {name: value for name, value in variables.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)
