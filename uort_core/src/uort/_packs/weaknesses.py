"""The record with which a pack describes what its provider gets wrong."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, get_args

Trigger = Literal[
    "always",
    "large",
    "overflow",
    "zero divisor",
    "bad index",
    "nan",
    "infinity",
    "masked row",
    "empty",
    "variable",
    "negative",
    "short axis",
    "late window",
    "uneven",
    "tiny",
    "exposed",
    "handed on",
]


@dataclass(frozen=True, kw_only=True)
class Weakness:
    """Describes one way in which a provider silently differs from the CPU provider."""

    reason: str
    """What it does, as `explain` should say it: "it computes int64 in 32 bits"."""
    when: Trigger = "always"
    """What brings it on. docs/writing-a-pack.md defines each."""
    operators: tuple[str, ...] = ()
    """The operators that have it; all, if none is named."""
    types: tuple[str, ...] = ()
    """The element types, by NumPy's names, of which an operand or a result must be one."""
    attributes: Mapping[str, int | str] = field(default_factory=dict, hash=False)
    """Attributes that the node must set to these values."""
    limit: float = 0
    """For `large` the greatest absolute value that comes out right, and for `tiny` the least."""
    operand: int = 0
    """For `variable`, `negative` and `tiny`, which of the node's inputs is meant, from 0."""

    def __post_init__(self) -> None:
        if self.when not in get_args(Trigger):
            raise ValueError(f"`when` is one of {', '.join(get_args(Trigger))}; not {self.when!r}")
        if isinstance(self.operators, str) or isinstance(self.types, str):
            raise TypeError("`operators` and `types` are tuples of names")
        if (self.when in ("large", "tiny")) != (self.limit > 0):
            raise ValueError('a positive `limit` goes with when="large" or "tiny", and no other')


NARROWED = {
    "int64": Weakness(
        reason="it computes int64 in 32 bits",
        when="large",
        types=("int64", "uint64"),
        limit=2**31 - 1,
    ),
    "float64": Weakness(reason="it computes float64 in float32", types=("float64",)),
}
"""What each of `Provider.narrows` stands for."""
