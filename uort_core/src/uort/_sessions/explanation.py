"""The records that tell a program which providers there are, where a session runs, and why."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any, Literal

from uort._host import system
from uort._packs import runtimes
from uort._packs.contract import Precision
from uort._verify.rejection import Outcome


@dataclass(frozen=True)
class ProviderState:
    """Describes an installed provider, and whether its files, driver and device are there."""

    name: str
    """ONNX Runtime's name for it."""
    short_name: str
    """Its short name, such as `cuda`."""
    available: bool
    """Whether it could run here."""
    reason: str
    """Why it could not."""
    fix: str
    """What would make it available."""
    devices: tuple[str, ...]
    """The devices that it would use."""


@dataclass(frozen=True)
class Attempt:
    """Says what came of one provider that a session tried, or will try."""

    provider: str
    """ONNX Runtime's name for the provider."""
    outcome: Outcome
    """Whether it is in use, is being prepared, or why it is not used."""
    reason: str = ""
    """Why it is not running."""
    fix: str = ""
    """What the user can do about that."""

    def __str__(self) -> str:
        if self.outcome == "running":
            return f"{self.provider} is running"
        if self.outcome == "pending":
            return f"{self.provider} is pending: {self.reason}"
        fix = f". Fix: {self.fix}" if self.fix else ""
        return system.printable(f"{self.provider} is not used: {self.reason.rstrip('.')}{fix}")


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """Says where a session runs at one moment, and why.

    `str()` gives it for people, and `to_dict()` for programs.
    """

    provider: str
    """The provider that runs most nodes."""
    attempts: tuple[Attempt, ...] = ()
    """What came of each provider, in the order that they are tried."""
    operators: dict[str, dict[str, int]] = field(default_factory=dict)
    """For each provider, its nodes by operator. Empty where the runtime does not say."""
    check: Literal["off", "pending", "right", "not checkable"] = "off"
    """Whether the provider's answers have been found to match the CPU provider's."""
    notes: tuple[str, ...] = ()
    """Anything else that the user should know about the session."""
    tuned: str | None = None
    """The set-up that `uort tune` found, if it is in use."""
    from_cache: bool = False
    """Whether its compiled model came from the cache."""
    worker_pid: int | None = None
    """The id of the worker process that runs it, if one does."""
    runtime: runtimes.Loaded = field(default_factory=runtimes.loaded)
    """The build of ONNX Runtime in this process."""
    precision: Precision | Literal["int8"] = "float32"
    """The lowest precision that the provider computes in."""
    calls: int = 0
    """How many calls the session has had."""
    checked_calls: int = 0
    """How many calls were compared with the CPU provider, and counted as evidence."""
    diverted_calls: int = 0
    """How many calls the CPU provider answered while the session kept its provider."""

    @property
    def pending(self) -> tuple[str, ...]:
        """The providers that are being prepared in the background."""
        return tuple(found.provider for found in self.attempts if found.outcome == "pending")

    @property
    def nodes(self) -> dict[str, int]:
        """How many nodes each provider runs."""
        return {provider: sum(ops.values()) for provider, ops in self.operators.items()}

    @property
    def place(self) -> str:
        """Where the session runs, in a few words."""
        nodes = self.nodes
        details = [
            f"{nodes[self.provider]} of {sum(nodes.values())} nodes" if len(nodes) > 1 else "",
            f"tuned: {self.tuned}" if self.tuned else "",
            "in a worker process" if self.worker_pid else "",
        ]
        said = "; ".join(filter(None, details))
        return f"{self.provider} ({said})" if said else self.provider

    def to_dict(self) -> dict[str, Any]:
        """Return the explanation as plain data, ready for JSON."""
        derived = {"nodes": self.nodes, "pending": self.pending, "runtime": self.runtime._asdict()}
        return dataclasses.asdict(self) | derived

    def __str__(self) -> str:
        runtime = f"ONNX Runtime {self.runtime.version} ({self.runtime.name})"
        if self.runtime.name != runtimes.STOCK:
            runtime += f"; the stock runtime is {self.runtime.stock_version or 'missing'}"
        counts = f"{self.calls}, {self.checked_calls} checked, {self.diverted_calls} diverted"
        lines = [
            f"Runs on {self.place}",
            *(str(attempt) for attempt in self.attempts if attempt.outcome != "running"),
            *([] if self.check == "off" else [f"Check against the CPU provider: {self.check}"]),
            *([f"Calls: {counts}"] if self.calls else []),
            *self.notes,
            runtime,
        ]
        return system.printable("\n  ".join(lines))
