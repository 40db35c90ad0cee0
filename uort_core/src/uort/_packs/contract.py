"""The records that a pack fills in, and the hooks that it may implement.

`uort.packs` publishes them.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import pluggy

from uort._host import resources
from uort._packs.weaknesses import Weakness

CPU = "CPUExecutionProvider"

hookimpl = pluggy.HookimplMarker("uort")
hookspec = pluggy.HookspecMarker("uort")

Precision = Literal["float32", "tf32", "float16", "bfloat16"]
Form = Literal["dynamic int8", "8-bit weights", "static int8", "NNCF int8", "float16 model"]
Shapes = Mapping[str, tuple[int, ...]]


@dataclass(frozen=True, kw_only=True)
class Provider:
    """Describes one execution provider, and the rules for using it."""

    name: str
    """ONNX Runtime's name for it, such as `OpenVINOExecutionProvider`."""
    short_name: str
    """What people type, such as `openvino`."""
    rank: int = 500
    """Lower is tried first. UORT's own packs take 100 to 400, and the CPU provider 1000."""
    list_rank: int | None = None
    """Its place in `get_available_providers()`, where that differs from `rank`."""
    static_rank: int | None = None
    """Its rank for a model whose input shapes are all fixed, provided that it takes every node."""
    automatic: bool = True
    """Whether UORT may choose it when the caller did not name it."""
    plugin: Path | None = None
    """The library to register with the runtime, for a plugin provider."""
    runtime: str | None = None
    """The runtime pack that it is bound to. Under another runtime, a worker process serves it."""
    companions: tuple[str, ...] = ()
    """Providers that take the nodes it leaves, ahead of the CPU provider."""
    exclusive: bool = False
    """Whether it shares a session with the CPU provider only, whatever the caller lists."""
    serial: bool = False
    """Whether only one `run` may be in progress at a time, across all its sessions."""
    narrows: tuple[Literal["int64", "float64"], ...] = ()
    """The 64-bit types that it computes in 32 bits."""
    weaknesses: tuple[Weakness, ...] = ()
    """What it is known to get wrong. The core holds these against each model and each input."""
    proved: Path | None = None
    """The list of operators that it is proved on, as `python -m uort.testing --prove` writes it.

    Other nodes stay on the CPU provider. With no list it takes every node, less its weaknesses.
    """
    upstream: bool = False
    """Whether it is ONNX Runtime's own, which that project tests against the CPU provider."""
    always_compared: bool = False
    """Whether its answers are compared with the CPU provider's even when the program named it."""
    on_cpu: bool = False
    """Whether its default device is the CPU. If not, a program that lists it first keeps it even if
    it is slower."""
    slow_build: bool = False
    """Whether it can take minutes to build a model, so that tuning must allow for that."""
    device_options: tuple[str, ...] = ("device_id", "device_type")
    """The options that choose its device. Each device must pass a test convolution before its first
    use."""
    device_group: str | None = None
    """Providers of one group number their devices alike: one chosen for any holds for all."""
    process_options: tuple[str, ...] = ()
    """The options that hold an address in this process. Their values stay out of cache keys."""
    precision_options: tuple[str, ...] = ("precision",)
    """The options that can set its precision. A caller who sets one gets no quantised model."""
    variables: tuple[str, ...] = ()
    """The environment variables that its availability depends on. A change has it asked again."""

    @property
    def needs_comparison(self) -> bool:
        """Whether a program that names it still has its answers compared."""
        return self.always_compared or not (self.upstream or self.proved)


@dataclass(frozen=True, kw_only=True)
class Pack:
    """Describes a pack: its name, its providers and its libraries. `uort_pack` returns one."""

    name: str
    """Its name in the `uort.packs` entry-point group, such as `openvino`."""
    providers: tuple[Provider, ...]
    """The providers that it brings."""
    library_dirs: tuple[Path, ...] = ()
    """Folders whose libraries are checked and made findable before a provider is loaded."""
    requires_core: str = "0.1"
    """The oldest `uort-core` that the pack works with."""
    same_results_as: str | None = None
    """An earlier release of the pack with the same libraries. What was compiled, checked and tuned
    under that one still holds. By default, nothing holds from one release to the next."""
    queries: Mapping[str, Callable[[], Any]] = field(default_factory=dict)
    """The `get_available_*` functions that its provider's own build of ONNX Runtime has, by name.

    Programs find them in `onnxruntime.capi._pybind_state`, as they do in that build.
    """


@dataclass(frozen=True)
class Availability:
    """Says whether a provider's files, driver and device are there."""

    available: bool
    """Whether the provider could run here."""
    reason: str = ""
    """Why it could not."""
    fix: str = ""
    """What the user can do about that."""
    devices: tuple[str, ...] = ()
    """The devices that it would use, for people to read. Stored results hold only while these stay
    the same."""
    versions: Mapping[str, str] = field(default_factory=dict)
    """The versions of its libraries and driver. Stored results are tied to these too."""
    alike: bool = False
    """Whether those devices are all of one kind. What is remembered then holds for each of them,
    whatever its `device_id`, and on a machine with more or fewer of them."""
    unexpected: bool = False
    """Whether it is unavailable although its device is here. The program is then warned, once."""


@dataclass(frozen=True, kw_only=True)
class Request:
    """Tells a pack what is asked of its provider for one session."""

    provider: Provider
    """The provider in question."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """The provider options as the caller wrote them."""
    threads: int = 0
    """How many threads to compute with; 0 leaves it to the provider."""
    shapes: Shapes = field(default_factory=dict)
    """If not empty, the only input shapes that this session will be given."""
    devices: tuple[Any, ...] = ()
    """For a plugin provider, every `OrtEpDevice` that its library offers."""


@dataclass(frozen=True, kw_only=True)
class Setup:
    """Tells the core how to create the session that a `Request` describes."""

    options: Mapping[str, str] = field(default_factory=dict)
    """The provider options as ONNX Runtime takes them."""
    session: Mapping[str, int | bool | str] = field(default_factory=dict)
    """`SessionOptions` attributes to set on UORT's copy. Enums are given by member name."""
    config: Mapping[str, str] = field(default_factory=dict)
    """Session config entries to add to that copy."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """Environment variables to set while the session is created, unless the user has."""
    devices: tuple[Any, ...] = ()
    """For a plugin provider, the devices to use. The default is the first one offered."""
    precision: Precision = "float32"
    """The lowest precision that it computes in, which sets the tolerance of the check."""
    on_cpu: bool = False
    """Whether it computes on the CPU, so that a forked child may carry on with it."""
    model: Path | None = None
    """A compiled model to load in place of the caller's. Only `uort_compile_cache` sets it."""
    notes: tuple[str, ...] = ()
    """What the user should know about this set-up. `explain` shows them."""


@dataclass(frozen=True)
class Failure:
    """Explains an exception from a provider. `uort_failure` returns one."""

    reason: str
    """For people to read, such as `the GPU was removed or reset`."""
    kind: Literal["error", "out of memory", "device busy", "device lost", "driver error"] = "error"
    """Only an `error` is about the model, and is remembered. The others come from the moment or
    from the machine. A lost device is never called again by this process."""
    fix: str = ""
    """What the user can do about it."""


@dataclass(frozen=True, kw_only=True)
class Workload:
    """Tells a pack what `uort tune` is tuning for."""

    shapes: tuple[Shapes, ...]
    """The input shapes of each sample."""
    dynamic: bool
    """Whether the model leaves any input dimension open."""
    cpus: int
    """The processors that this process may use."""
    reduced_precision: bool
    """Whether the user gave a tolerance, and so allows less than the provider's default."""
    hyper_threading: bool = field(default_factory=resources.hyper_threading)
    """Whether a core of this machine may run two threads at once."""
    callers: int = 1
    """How many threads call at once. With more than one, the goal is calls a second."""


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """One change to a provider's default set-up, for `uort tune` to try.

    The tuner combines the changes that make the model faster.
    """

    label: str
    """A few words that name it in reports, such as `2 streams`."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """Provider options, as a caller would write them. They are stored as JSON."""
    session: Mapping[str, int | bool | str] = field(default_factory=dict)
    """`SessionOptions` attributes to set."""
    config: Mapping[str, str] = field(default_factory=dict)
    """Session config entries to add."""
    fixed_shapes: bool = False
    """Whether to build one session for each sample's shapes."""
    within_samples: bool = False
    """Whether its options suit only shapes between the samples' smallest and largest. Other shapes
    then get a session without them."""
    form: Form | None = None
    """A quantised or float16 version of the model to run in its place. The core makes it, and only
    if the user allows reduced precision."""


@dataclass(frozen=True, kw_only=True)
class Finding:
    """A problem, or a piece of advice, for `uort doctor` to report."""

    code: str
    """A fixed name for this kind of finding, for programs to match, such as `driver-too-old`."""
    problem: str
    """What was found, and what was needed."""
    fix: str
    """A command line, or a sentence where no command can cure it."""
    severity: Literal["error", "warning", "advice"] = "warning"
    """An error is damage to the installation, and makes the doctor's exit status 1."""


class Hooks:
    """The hooks that a pack may implement, each marked with `hookimpl`.

    Only `uort_pack` is required, and a hook may leave out arguments that it ignores.

    A hook raises `ProviderError` to decline with a reason and a fix, or `UsageError` for a mistake
    in the caller's options. Any other exception sets the whole pack aside.
    """

    @hookspec(firstresult=True)
    def uort_pack(self) -> Pack | None:
        """Describe the pack."""

    @hookspec(firstresult=True)
    def uort_availability(self, provider: Provider) -> Availability | None:
        """Say, cheaply, whether the provider could run here. The default looks for its plugin."""

    @hookspec
    def uort_load(self, provider: Provider) -> None:
        """Load what the provider needs, once in a process, before its first session.

        The core registers `provider.plugin` afterwards, or inside a `wrapper=True` implementation.
        """

    @hookspec(firstresult=True)
    def uort_configure(self, request: Request) -> Setup | None:
        """Turn the caller's options into a set-up. The default passes them through."""

    @hookspec(firstresult=True)
    def uort_compile_cache(
        self, request: Request, setup: Setup, folder: Path, filled: bool
    ) -> Setup | None:
        """Amend `setup` to keep compiled results in `folder`, or to reuse them if it is `filled`.

        The core keys, locks, checks and evicts the folder. It does not check what is under
        `scratch/` there. Return None to cache nothing, as when the caller named their own cache.
        """

    @hookspec(firstresult=True)
    def uort_failure(self, provider: Provider, error: Exception) -> Failure | None:
        """Say what an exception from creating or running its session means, or None if unknown."""

    @hookspec(firstresult=True)
    def uort_candidates(self, provider: Provider, workload: Workload) -> Iterable[Candidate] | None:
        """Propose changes for `uort tune` to try, the most promising first."""

    @hookspec(firstresult=True)
    def uort_diagnose(self) -> Iterable[Finding] | None:
        """Tell `uort doctor` what only this pack can know, such as a clash between its libraries.

        It runs in a child process, and even when `onnxruntime` cannot be imported.
        """
