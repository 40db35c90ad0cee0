"""The private folder in which a program's processes tell the `uort` command what they ran.

The program writes it, through `uort._dropin.watching`, and the command reads it once the program
has ended. Watched programs import this module, so it imports nothing heavy.
"""

import contextlib
import json
import os
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

NO_SESSION = (
    "no session was seen: the program created none with this environment's onnxruntime "
    "package. UORT cannot reach a copy of ONNX Runtime that a program carries itself"
)

_SAMPLES_WANTED = "samples-wanted"


class SessionReport(NamedTuple):
    """What one session has done so far, in one process."""

    model: str
    """The model's absolute path, or a description of a model that was given as bytes."""
    load_seconds: float
    seconds: float
    calls: int
    first_answer: float | None
    """When its first call returned, by `time.time`."""
    memory: int
    """The peak of its process, in bytes."""
    provider: str
    place: str = ""
    precision: str = ""
    passed_over: Sequence[str] = ()
    """Why it does not run on each provider that would have come first."""
    recipe: dict[str, Any] | None = None
    """What it takes to tune and prepare it, if the command asked: see `uort._dropin.recording`."""


class ModelUse(NamedTuple):
    """All the sessions of one model."""

    sessions: list[SessionReport]
    """The busiest comes first."""

    @property
    def name(self) -> str:
        """The model's path, or its description."""
        return self.sessions[0].model

    @property
    def seconds(self) -> float:
        """The time that its calls took."""
        return sum(session.seconds for session in self.sessions)

    @property
    def whole_seconds(self) -> float:
        """The time that its calls and its loading took."""
        return self.seconds + sum(session.load_seconds for session in self.sessions)


class Trace:
    """Holds a report for each session, and samples of each model's inputs if those are wanted."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)

    def ask_for_recipes(self, samples: int = 0) -> None:
        """Have the program say how it creates each session, and save that many inputs of each."""
        (self.path / _SAMPLES_WANTED).write_text(str(samples))

    @property
    def samples_wanted(self) -> int | None:
        """How many inputs to save for each model, or None if not even recipes are wanted."""
        try:
            return int((self.path / _SAMPLES_WANTED).read_text())
        except OSError:
            return None

    def write(self, name: str, content: bytes) -> None:
        """Save a file whole or not at all. The program must never fail over it."""
        draft = self.path / f"{os.urandom(8).hex()}.tmp"
        with contextlib.suppress(OSError):
            draft.write_bytes(content)
            draft.replace(self.path / name)

    def save(self, session: str, report: SessionReport) -> None:
        """Save or replace a session's report."""
        self.write(f"{session}.json", json.dumps(report).encode())

    def reports(self) -> list[SessionReport]:
        """Return every session's last report, oldest first."""
        files = sorted(self.path.glob("*.json"))
        return [SessionReport(*json.loads(file.read_bytes())) for file in files]

    def sample(self, digest: str, kind: str, recorder: str, call: int) -> Path:
        """Return where the input is kept of a recorder's `call`th call of one kind."""
        return self.path / f"{digest}.{kind}.{recorder}.{call}.npz"

    def samples(self, digest: str) -> list[Path]:
        """Return a model's recorded inputs, which are named as `sample` says."""
        return sorted(self.path.glob(f"{digest}.*.npz"))

    def model(self, digest: str) -> Path:
        """Return where a model is kept that may not outlast the program."""
        return self.path / f"{digest}.onnx"


def by_model(
    reports: Sequence[SessionReport],
    identity: Callable[[SessionReport], Hashable] = lambda report: report.model,
) -> list[ModelUse]:
    """Group sessions by their model. The model whose calls took longest comes first."""
    groups: dict[Hashable, list[SessionReport]] = {}
    for report in sorted(reports, key=lambda report: -report.seconds):
        groups.setdefault(identity(report), []).append(report)
    return sorted(map(ModelUse, groups.values()), key=lambda use: -use.seconds)


def short_names(reports: Sequence[SessionReport]) -> dict[str, str]:
    """Name each model by as few of its path's last parts as tell it from all the others."""
    paths = {report.model: Path(report.model).parts for report in reports}
    names = {}
    for model, parts in paths.items():
        others = [other for other in paths.values() if other != parts]
        length = 1
        while any(other[-length:] == parts[-length:] for other in others):
            length += 1
        names[model] = os.path.join(*parts[-length:])
    return names
