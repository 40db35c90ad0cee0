"""What DirectML is known to get wrong."""

from uort.packs import Weakness

WEAKNESSES: tuple[Weakness, ...] = ()
