"""The doctor's report, as records. `uort doctor --json` writes them field for field."""

from dataclasses import dataclass, field
from typing import Literal

from uort._packs.contract import Finding
from uort._packs.supply.hardware import Accelerator

State = Literal["not installed", "installed", "available", "working"]


@dataclass(frozen=True, kw_only=True)
class Machine:
    """Describes the system, the hardware and the Python interpreter."""

    system: str
    """The operating system and its release."""
    architecture: str
    """The processor's architecture, such as `x86_64`."""
    container: bool
    """Whether this is a container."""
    processor: str
    """The processor's model name."""
    cpus: int
    """How many processors this process may use."""
    accelerators: list[Accelerator]
    """The GPUs and NPUs that were found, with their drivers."""
    python: str
    """Python's version."""
    executable: str
    """Python's path."""


@dataclass(frozen=True, kw_only=True)
class Runtime:
    """Says which build of `onnxruntime` a program gets, and why."""

    name: str | None = None
    """`stock`, or the pack that the build comes from. None if the import fails."""
    version: str | None = None
    """The build's version."""
    stock_version: str | None = None
    """The stock build's version, if there is one."""
    path: str | None = None
    """The build's folder."""
    reason: str
    """Why this build was chosen, or why the import fails."""


@dataclass(kw_only=True)
class ProviderStatus:
    """Says whether one provider works, and if not, why."""

    name: str
    """ONNX Runtime's name for it."""
    short_name: str
    """Its short name, such as `cuda`."""
    state: State
    """`not installed`; `installed`, but a device, driver or file is missing; `available`, but it
    failed a test convolution; or `working`."""
    reason: str = ""
    """Why it does not work."""
    fix: str = ""
    """What would make it work."""
    devices: list[str] = field(default_factory=list)
    """The devices that it would use."""
    versions: dict[str, str] = field(default_factory=dict)
    """The versions of its libraries and driver."""


@dataclass(frozen=True, kw_only=True)
class Placement:
    """Says whether one provider can run the given model, and how much of it."""

    provider: str
    """ONNX Runtime's name for the provider."""
    accepted: bool
    """Whether it loaded the model."""
    reason: str = ""
    """Why it did not."""
    nodes: dict[str, int] = field(default_factory=dict)
    """How many nodes each provider in its session runs."""
    on_cpu: dict[str, int] = field(default_factory=dict)
    """The operators that it leaves to the CPU provider, with their counts."""


@dataclass(frozen=True, kw_only=True)
class Report:
    """Everything that one run of the doctor found."""

    uort: str
    """UORT's version."""
    machine: Machine
    """The system and its hardware."""
    runtime: Runtime
    """The build of `onnxruntime` in use."""
    packages: dict[str, str]
    """The version of each relevant package."""
    variables: dict[str, str]
    """The `UORT_` environment variables that are set."""
    providers: list[ProviderStatus]
    """Each provider's state, including those that are not installed."""
    findings: list[Finding]
    """The problems and the advice, the gravest first."""
    model: str | None = None
    """The model that was given, if any."""
    placements: list[Placement] = field(default_factory=list)
    """What each working provider makes of that model."""
    stand_ins: dict[str, str] = field(default_factory=dict)
    """The version of each placeholder: an empty package that holds the name of a build."""
    recommended: list[str] = field(default_factory=list)
    """The packs that `uort install` would add, by the names that it takes."""

    @property
    def ok(self) -> bool:
        """Whether no finding is an error."""
        return all(finding.severity != "error" for finding in self.findings)
