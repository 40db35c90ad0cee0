"""Asks the inspector, which runs in a child process, so that a crash is just one more result."""

import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from uort._doctor.report import Placement, ProviderStatus, Runtime
from uort._errors import ModelError, UortError
from uort._install.trial import ProviderTrial
from uort._packs import distributions, runtimes, stock
from uort._packs.contract import CPU, Finding
from uort._packs.supply.commands import install_command, uninstall_command
from uort._worker.errors import RemoteError

if TYPE_CHECKING:
    from uort._worker.process import Worker

_IMPORT_LIMIT = 60.0
_COMPILE_LIMIT = 900.0


@dataclass
class Inspection:
    """What the doctor learnt by running code, as opposed to reading files."""

    runtime: Runtime
    failed_runtimes: list[Path] = field(default_factory=list)
    """The folders of the packs' own runtimes that failed to import."""
    providers: list[ProviderStatus] = field(default_factory=list)
    libraries: dict[str, tuple[list[Path], list[Path]]] = field(default_factory=dict)
    """For each provider, the libraries that it loads and the folders that it adds."""
    findings: list[Finding] = field(default_factory=list)
    placements: list[Placement] = field(default_factory=list)
    blocked: bool = False
    """Whether `findings` already say why the runtime could not be tried."""


class _InspectorProcess:
    """Holds the inspector's process, and starts a new one whenever it has died."""

    def __init__(self) -> None:
        self._worker: Worker | None = None

    def call(self, method: str, *arguments: object, limit: float = _IMPORT_LIMIT) -> Any:
        """Call one of the inspector's methods, and wait up to `limit` seconds."""
        from uort._worker.process import Worker

        if self._worker is None or not self._worker.alive:
            self._worker = Worker("uort._doctor.inspector:Inspector", quiet=True)
        return self._worker.call(method, *arguments, timeout=limit)

    def close(self) -> None:
        """End the process."""
        if self._worker is not None:
            self._worker.close()


def inspect(model: Path | None) -> Inspection:
    """Import the runtime, load the packs, try each provider, and give each the model."""
    try:
        import numpy  # noqa: F401
    except Exception as error:  # Neither the runtime nor a worker can do without it.
        return _without_numpy(error)
    child = _InspectorProcess()
    try:
        result = _runtime(child)
        _packs(child, result)
        if result.runtime.name and stock.is_too_old(result.runtime.version):
            _without_uort(result)
            return result
        if result.runtime.name is not None:
            _providers(child, result)
        if model is not None:
            result.placements = _placements(child, model, result)
        return result
    finally:
        child.close()


def _without_numpy(error: Exception) -> Inspection:
    absent = isinstance(error, ModuleNotFoundError) and error.name == "numpy"
    reason = f"numpy cannot be imported: {_last_line(str(error))}"
    fix = install_command("numpy", reinstall=not absent)
    finding = Finding(code="numpy-broken", problem=reason, fix=fix, severity="error")
    return Inspection(Runtime(reason=reason), findings=[finding], blocked=True)


def _runtime(child: _InspectorProcess) -> Inspection:
    carried = None
    try:
        carried = child.call("carried_folder")
        found = child.call("runtime")
    except UortError as error:
        return Inspection(Runtime(reason=_cause(error)), [Path(carried)] if carried else [])
    faults = found.pop("faults")
    result = Inspection(Runtime(**found))
    for reason, distribution, folder in faults:
        if distribution:
            result.failed_runtimes.append(Path(folder))
            fix = install_command(distribution, reinstall=True)
        else:
            fix = f"set {runtimes.VARIABLE} to one of those, or unset it"
        result.findings.append(
            _error("runtime-left", f"UORT fell back to another runtime: {reason}", fix)
        )
    return result


def _packs(child: _InspectorProcess, result: Inspection) -> None:
    with_runtime = result.runtime.name is not None
    try:
        found = child.call("packs", with_runtime)
    except UortError as error:
        result.findings += _fatal_packs(child, with_runtime) or [_inspection_failed(error)]
        return
    result.findings += [Finding(**finding) for finding in found["findings"]]
    result.findings += map(_set_aside, found["set_aside"])
    reason = "onnxruntime cannot be imported"
    result.providers = [
        ProviderStatus(name=name, short_name=short_name, state="installed", reason=reason)
        for name, short_name in dict([*map(tuple, found["providers"]), (CPU, "cpu")]).items()
    ]


def _fatal_packs(child: _InspectorProcess, with_runtime: bool) -> list[Finding]:
    """Return the packs that end a process, found by trying them one at a time."""
    findings = []
    for pack in distributions.packs():
        try:
            child.call("load", pack.name, with_runtime)
        except RemoteError:  # The core sets such a pack aside.
            continue
        except UortError as error:
            name = " and ".join(pack.declared_packs()) or pack.name
            problem = f"Loading the pack {name} ends the program: {_cause(error)}"
            findings.append(_error("pack-crashes", problem, uninstall_command(pack.name)))
    return findings


def _providers(child: _InspectorProcess, result: Inspection) -> None:
    if not result.providers:  # The packs could not be loaded, and a finding says why.
        return
    try:
        records = child.call("providers", limit=_COMPILE_LIMIT)
        result.findings += map(_set_aside, child.call("set_aside"))
    except UortError as error:
        result.findings.append(_inspection_failed(error))
        for status in result.providers:
            status.reason = "it could not be inspected"
        return
    for record in records:
        roots, folders = (list(map(Path, record.pop(key))) for key in ("libraries", "folders"))
        result.libraries[record["name"]] = roots, folders
    result.providers = [ProviderStatus(**record) for record in records]


def _without_uort(result: Inspection) -> None:
    """Report what a program gets from a build that is too old for UORT: that build's providers."""
    result.runtime = replace(
        result.runtime, reason="it is too old for UORT, so programs get no packs"
    )
    statuses = {status.name: status for status in result.providers}
    for status in statuses.values():
        status.reason = f"its pack is not used with onnxruntime {result.runtime.version}"
    with tempfile.TemporaryDirectory() as scratch:
        trial = ProviderTrial(Path(scratch))
        for name in trial.working(trial.listed()):
            short_name = name.removesuffix("ExecutionProvider").lower()
            statuses[name] = ProviderStatus(name=name, short_name=short_name, state="working")
    result.providers = list(statuses.values())


def _placements(child: _InspectorProcess, model: Path, result: Inspection) -> list[Placement]:
    placements = {}
    working = [status.name for status in result.providers if status.state == "working"]
    for name in sorted(working, key=lambda name: name != CPU):  # It is the judge of the model.
        try:
            found = child.call("place", str(model.absolute()), name, limit=_COMPILE_LIMIT)
        except UortError as error:
            if isinstance(error, RemoteError) and error.kind.endswith(":ModelError"):
                raise ModelError(*error.args_) from None
            found = {"accepted": False, "reason": _cause(error)}
        placements[name] = Placement(provider=name, **found)
    return [placements[name] for name in working]


def _set_aside(pack: dict[str, str]) -> Finding:
    problem = f"The pack {pack['name']} was set aside: {pack['reason']}"
    return _error("pack-set-aside", problem, pack["fix"])


def _inspection_failed(error: UortError) -> Finding:
    problem = f"The providers could not be inspected: {_cause(error)}"
    return _error("inspection-failed", problem, "run `uort verify`")


def _error(code: str, problem: str, fix: str) -> Finding:
    return Finding(code=code, problem=problem, fix=fix, severity="error")


def _cause(error: UortError) -> str:
    """Return the child's exception as Python would print it, or else how the child died."""
    kind = getattr(error, "kind", "").rpartition(":")[2]
    return f"{kind}: {error.reason}" if kind else error.reason.replace("the worker", "the")


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]
