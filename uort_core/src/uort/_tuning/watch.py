"""The private folder in which the programs under `uort exec` tell it what they ran."""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

_WANTS_SAMPLES = "record"
_FEW, _MANY = 16, 48


class Folder:
    """Each session keeps one report here. With `--tune`, each model gets samples too."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)

    def ask_for_samples(self, *, many: bool) -> None:
        """Have the programs record inputs: a few for speed, or many to judge accuracy on."""
        (self.path / _WANTS_SAMPLES).write_text(str(_MANY if many else _FEW))

    @property
    def samples_wanted(self) -> int:
        """How many of each model's."""
        try:
            return int((self.path / _WANTS_SAMPLES).read_text())
        except OSError:
            return 0

    def write(self, name: str, content: bytes) -> None:
        """Save a file whole or not at all. The program must never fail over it."""
        draft = self.path / f"{os.urandom(8).hex()}.tmp"
        with contextlib.suppress(OSError):
            draft.write_bytes(content)
            draft.replace(self.path / name)

    def report(self, session: str, facts: Mapping[str, Any]) -> None:
        """Save or replace a session's report."""
        self.write(f"{session}.json", json.dumps(facts).encode())

    def reports(self) -> Iterator[dict[str, Any]]:
        """Every session's last report, oldest first."""
        for file in sorted(self.path.glob("*.json")):
            yield json.loads(file.read_bytes())

    def samples(self, digest: str) -> list[Path]:
        """The recorded inputs of a model, as `.npz` files."""
        return sorted(self.path.glob(f"{digest}.*.npz"))

    def model(self, digest: str) -> Path:
        """Where a model that was given as bytes is kept."""
        return self.path / f"{digest}.onnx"
