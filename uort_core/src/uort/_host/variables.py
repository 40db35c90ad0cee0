"""Sets environment variables for one library's sake, and only for a moment."""

import contextlib
import os
from collections.abc import Iterator, Mapping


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
