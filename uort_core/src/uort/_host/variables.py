"""Environment variables that are meant for one library, and not for the rest of the program."""

import contextlib
import os
from collections.abc import Iterator, Mapping


@contextlib.contextmanager
def defaults(variables: Mapping[str, str]) -> Iterator[None]:
    """Within this, each variable that the user has not set has the given value."""
    added = {name: value for name, value in variables.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)
