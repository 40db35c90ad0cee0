"""The winner as files to take elsewhere: its model, and its settings as JSON beside that."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from uort._errors import UsageError
from uort._model.source import Model
from uort._sessions.records import TuningRecord
from uort._tuning.results import Result

_FORMAT = 1


def check(path: Path, original: Model, inputs: Iterable[Path]) -> None:
    """Refuse a destination before tuning rather than after."""
    if path.suffix.lower() not in (".onnx", ".ort") or path.is_dir():
        raise UsageError(f"the model cannot be saved as {path}", "name a file that ends in .onnx")
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise UsageError(f"the folder {path.parent} does not exist, or cannot be written")
    read = [Path(original.name), *original.data_files, *inputs]
    for target in (path, path.with_suffix(".json")):
        if target.exists() and any(file.exists() and target.samefile(file) for file in read):
            raise UsageError(f"{target} is read for tuning, and must not be overwritten")
    for target in _data(original, path):
        if target.exists() or not target.resolve().is_relative_to(path.parent.resolve()):
            raise UsageError(f"the model's data cannot be saved as {target}", "use a new folder")


def save(path: Path, original: Model, winner: TuningRecord, result: Result) -> None:
    """Write the winning form, or a copy of the original if none won."""
    model = winner.model.original if winner.model else original
    settings = {
        "format": _FORMAT,
        "form": winner.form,
        "provider": winner.provider,
        "provider_options": winner.options,
        "session_options": winner.session,
        "session_config": winner.config,
        "fixed_shapes": winner.shapes,
        "callers": result.callers,
        "tolerance": result.tolerance,
        "metric": result.metric,
        "error": result.winner.error,
        "speedup": result.winner.speedup,
    }
    with tempfile.TemporaryDirectory(prefix=".uort-", dir=path.parent) as drafts:
        described = Path(drafts, "settings")
        described.write_text(json.dumps(settings, indent=2) + "\n")
        for target, file in (_data(model, path) | {path: Path(model.name)}).items():
            target.parent.mkdir(parents=True, exist_ok=True)
            os.replace(shutil.copyfile(file, Path(drafts, "copy")), target)
        described.replace(path.with_suffix(".json"))


def _data(model: Model, path: Path) -> dict[Path, Path]:
    """Where a copy of the model will look for each file of external data, if that is elsewhere."""
    places = zip(model.facts.external_files, model.data_files, strict=True)
    return {
        path.parent / name: file
        for name, file in places
        if (path.parent / name).resolve() != file.resolve()
    }
