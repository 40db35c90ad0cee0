"""How a pack describes what its provider gets wrong."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Weakness:
    """One way in which a provider silently differs from the CPU provider."""

    reason: str
