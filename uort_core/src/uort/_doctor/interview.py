"""Putting questions to the inspector, in such a way that its death is one more answer."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import importlib_metadata

from uort._doctor.report import Placement, ProviderStatus, Runtime
from uort._errors import ModelError, UortError
from uort._packs import adopted, runtimes
from uort._packs.contract import CPU, ENTRY_POINT_GROUP, Finding
from uort._packs.install import install_command, uninstall_command
from uort._worker.errors import RemoteError

if TYPE_CHECKING:
    from uort._worker.process import Worker

_IMPORT_LIMIT = 60.0
_COMPILE_LIMIT = 900.0


@dataclass
class Answers:
    """What could be learnt by running code."""

    runtime: Runtime
    failed_runtimes: list[Path] = field(default_factory=list)
    """The folders of the carried runtimes that failed to import."""
    providers: list[ProviderStatus] = field(default_factory=list)
    libraries: dict[str, tuple[list[Path], list[Path]]] = field(default_factory=dict)
    """For each provider, the libraries that it loads and the folders that it adds."""
    findings: list[Finding] = field(default_factory=list)
    placements: list[Placement] = field(default_factory=list)
    blocked: bool = False
    """Whether `findings` already say why the runtime could not be tried."""


class _Child:
    """An inspector, replaced whenever it dies."""

    def __init__(self) -> None:
        self._worker: Worker | None = None

    def ask(self, method: str, *arguments: object, limit: float = _IMPORT_LIMIT) -> Any:
        from uort._worker.process import Worker

        if self._worker is None or not self._worker.alive:
            self._worker = Worker("uort._doctor.inspector:Inspector", quiet=True)
        return self._worker.call(method, *arguments, timeout=limit)

    def close(self) -> None:
        if self._worker is not None:
            self._worker.close()


def interview(model: Path | None) -> Answers:
    """Import the runtime, load the packs, try each provider, and give each the model."""
    try:
        import numpy  # noqa: F401
    except Exception as error:  # Neither the runtime nor a worker can do without it.
        return _without_numpy(error)
    child = _Child()
    try:
        answers = _runtime(child)
        _packs(child, answers)
        if answers.runtime.name is not None:
            _providers(child, answers)
        if model is not None:
            answers.placements = _placements(child, model, answers)
        return answers
    finally:
        child.close()


def _without_numpy(error: Exception) -> Answers:
    absent = isinstance(error, ModuleNotFoundError) and error.name == "numpy"
    reason = f"numpy cannot be imported: {_last_line(str(error))}"
    fix = install_command("numpy", reinstall=not absent)
    finding = Finding(code="numpy-broken", problem=reason, fix=fix, severity="error")
    return Answers(Runtime(reason=reason), findings=[finding], blocked=True)


def _runtime(child: _Child) -> Answers:
    carried = None
    try:
        carried = child.ask("carried_folder")
        found = child.ask("runtime")
    except UortError as error:
        return Answers(Runtime(reason=_cause(error)), [Path(carried)] if carried else [])
    faults = found.pop("faults")
    answers = Answers(Runtime(**found))
    for reason, distribution, folder in faults:
        if distribution:
            answers.failed_runtimes.append(Path(folder))
            fix = install_command(distribution, reinstall=True)
        else:
            fix = f"set {runtimes.VARIABLE} to one of those, or unset it"
        answers.findings.append(_error("runtime-left", f"UORT left a runtime: {reason}", fix))
    return answers


def _packs(child: _Child, answers: Answers) -> None:
    with_runtime = answers.runtime.name is not None
    try:
        found = child.ask("packs", with_runtime)
    except UortError as error:
        answers.findings += _fatal_packs(child, with_runtime) or [_inspection_failed(error)]
        return
    answers.findings += [Finding(**finding) for finding in found["findings"]]
    answers.findings += map(_set_aside, found["set_aside"])
    reason = "onnxruntime cannot be imported"
    answers.providers = [
        ProviderStatus(name=name, short_name=short_name, state="installed", reason=reason)
        for name, short_name in dict([*map(tuple, found["providers"]), (CPU, "cpu")]).items()
    ]


def _fatal_packs(child: _Child, with_runtime: bool) -> list[Finding]:
    """The packs that end a process, found by trying them one at a time."""
    entries = importlib_metadata.entry_points(group=ENTRY_POINT_GROUP)
    suspects = [(e.name, e.module, e.dist.name if e.dist else e.name) for e in entries]
    suspects += [(w.name, w.distribution, w.distribution) for w in adopted.wheels()]
    findings = []
    for name, what, distribution in suspects:
        try:
            child.ask("load", what, with_runtime)
        except RemoteError:  # The core sets such a pack aside.
            continue
        except UortError as error:
            problem = f"Loading the pack {name} ends the program: {_cause(error)}"
            findings.append(_error("pack-crashes", problem, uninstall_command(distribution)))
    return findings


def _providers(child: _Child, answers: Answers) -> None:
    if not answers.providers:  # The packs could not be loaded, and a finding says why.
        return
    try:
        records = child.ask("providers", limit=_COMPILE_LIMIT)
        answers.findings += map(_set_aside, child.ask("set_aside"))
    except UortError as error:
        answers.findings.append(_inspection_failed(error))
        for status in answers.providers:
            status.reason = "it could not be examined"
        return
    for record in records:
        roots, folders = (list(map(Path, record.pop(key))) for key in ("libraries", "folders"))
        answers.libraries[record["name"]] = roots, folders
    answers.providers = [ProviderStatus(**record) for record in records]


def _placements(child: _Child, model: Path, answers: Answers) -> list[Placement]:
    placements = {}
    working = [status.name for status in answers.providers if status.state == "working"]
    for name in sorted(working, key=lambda name: name != CPU):  # It is the judge of the model.
        try:
            found = child.ask("place", str(model.absolute()), name, limit=_COMPILE_LIMIT)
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
    problem = f"The providers could not be examined: {_cause(error)}"
    return _error("inspection-failed", problem, "run `uort verify`")


def _error(code: str, problem: str, fix: str) -> Finding:
    return Finding(code=code, problem=problem, fix=fix, severity="error")


def _cause(error: UortError) -> str:
    """The child's exception as Python would print it, or else how the child died."""
    kind = getattr(error, "kind", "").rpartition(":")[2]
    return f"{kind}: {error.reason}" if kind else error.reason.replace("the worker", "the")


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]
