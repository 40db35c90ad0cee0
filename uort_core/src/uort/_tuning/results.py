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
    """Its speed, as a multiple of the default CPU session's."""
    error: float | None = None
    """Its distance from the CPU provider's answers, by the metric, on the worst sample."""
    startup: float | None = None
    """Seconds to create the session, without the compile cache."""
    memory: int | None = None
    """Peak bytes, above those of a process with no session."""
    reason: str = ""
    latency: float | None = None
    """With several callers: the median seconds that one of them waits for a call."""
    latency_p95: float | None = None
    """With several callers: the seconds within which 95% of the calls are answered."""

    @property
    def name(self) -> str:
        """The provider and its settings, in a few words."""
        return f"{self.provider.removesuffix('ExecutionProvider')}: {self.label}"


@dataclass(frozen=True, kw_only=True)
class Result:
    """The set-up to use, and all that were tried: the winner first, and the rejected ones last."""

    winner: Row
    rows: tuple[Row, ...]
    baseline: float
    """Seconds for each call of the default CPU session, or between calls with several callers."""
    untried: int
    """How many candidates were left when the budget ran out."""
    record: str | None = None
    """The record's path, or None if the cache could not be written."""
    tolerance: float | None = None
    metric: str = "max"
    callers: int = 1
    notes: tuple[str, ...] = ()
    """What was not tried, and how far to trust the result."""

    def to_dict(self) -> dict[str, Any]:
        """Return the same as plain data, ready for JSON."""
        return dataclasses.asdict(self)

    def __str__(self) -> str:
        return "\n".join([*map(self._line, self.rows), *self.notes])

    def _line(self, row: Row) -> str:
        parts = [
            "*" if row == self.winner else " ",
            f"{row.speedup:5.2f}x" if row.speedup else "     -",
        ]
        if self.tolerance:
            parts.append("       -" if row.error is None else f"{row.error:8.1e}")
        if row.latency and row.latency_p95:
            parts.append(f"{row.latency * 1e3:9.2f} ms, 95% in {row.latency_p95 * 1e3:.2f} ms")
        return f"{' '.join(parts)}  {row.provider} ({row.label}){row.reason and ': '}{row.reason}"
