"""What the doctor found. `--json` writes these records field for field."""

from dataclasses import dataclass, field
from typing import Literal

from uort._packs.contract import Finding
from uort._packs.supply.hardware import Accelerator

State = Literal["not installed", "installed", "available", "working"]


@dataclass(frozen=True, kw_only=True)
class Machine:
    """The system, the hardware and the interpreter."""

    system: str
    architecture: str
    container: bool
    processor: str
    cpus: int
    accelerators: list[Accelerator]
    python: str
    executable: str


@dataclass(frozen=True, kw_only=True)
class Runtime:
    """The build of `onnxruntime` that a program gets, and why."""

    name: str | None = None
    """None if the import fails. `reason` is then the failure."""
    version: str | None = None
    stock_version: str | None = None
    path: str | None = None
    reason: str


@dataclass(kw_only=True)
class ProviderStatus:
    """How far a provider got, and why it got no further."""

    name: str
    short_name: str
    state: State
    reason: str = ""
    fix: str = ""
    devices: list[str] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Placement:
    """What one provider makes of a model."""

    provider: str
    accepted: bool
    reason: str = ""
    nodes: dict[str, int] = field(default_factory=dict)
    """How many nodes each provider in its session runs."""
    on_cpu: dict[str, int] = field(default_factory=dict)
    """The operators that it leaves to the CPU provider, with their counts."""


@dataclass(frozen=True, kw_only=True)
class Report:
    """One run of the doctor."""

    uort: str
    machine: Machine
    runtime: Runtime
    packages: dict[str, str]
    variables: dict[str, str]
    providers: list[ProviderStatus]
    findings: list[Finding]
    model: str | None = None
    placements: list[Placement] = field(default_factory=list)
    stand_ins: dict[str, str] = field(default_factory=dict)
    """The version of each distribution that only holds the name of a build of `onnxruntime`."""
    recommended: list[str] = field(default_factory=list)
    """The packs that `uort install` would add, by the names that it takes."""

    @property
    def ok(self) -> bool:
        """Whether no finding is an error."""
        return all(finding.severity != "error" for finding in self.findings)
