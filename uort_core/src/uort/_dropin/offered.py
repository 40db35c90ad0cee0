"""Tells a name that a program took from `get_available_providers()` from one that it wrote.

A program that passes on what it was offered would run on whatever is installed, so the choice is
UORT's to answer for. One that writes the name has chosen for itself. The text is the same in both
cases, so each name is handed out as one string object that no literal can be.
"""

from collections.abc import Iterable

_offered: dict[str, str] = {}


def offer(names: Iterable[str]) -> list[str]:
    """Return the names as the objects that `was_offered` knows."""
    return [_offered.setdefault(name, name.encode().decode()) for name in names]


def was_offered(name: object) -> bool:
    """Say whether this very object came from `offer`."""
    return isinstance(name, str) and _offered.get(name) is name
