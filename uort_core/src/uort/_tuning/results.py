"""What tuning found."""

import dataclasses
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Row:
    """One set-up. A rejected one has a `reason`, and whichever figures it got as far as."""

    provider: str
    label: str
    speedup: float | None = None
    """Over the default CPU session."""
    error: float | None = None
    """The largest difference from the CPU provider, as a share of that output's largest value."""
    startup: float | None = None
    """Seconds to create the session, without the compile cache."""
    memory: int | None = None
    """Peak bytes, above those of a process with no session."""
    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class Result:
    """The set-ups that were tried, fastest first, and the one that sessions will now use."""

    winner: Row
    rows: tuple[Row, ...]
    baseline: float
    """Seconds for one call of the default CPU session, averaged over the samples."""
    untried: int
    """How many candidates were left when the budget ran out."""
    record: str | None = None
    """The record's path, or None if the cache could not be written."""

    def to_dict(self) -> dict[str, Any]:
        """The same as plain data, ready for JSON."""
        return dataclasses.asdict(self)

    def __str__(self) -> str:
        lines = [
            f"{'*' if row == self.winner else ' '} "
            f"{'     -' if row.reason else f'{row.speedup:5.2f}x'}  "
            f"{row.provider} ({row.label}){row.reason and ': '}{row.reason}"
            for row in self.rows
        ]
        return "\n".join(lines)
