"""Saves a model's outputs for `uort run`. If that fails, what was at the path is unharmed."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from uort._errors import UsageError
from uort._tuning import arrays


def check(path: Path) -> None:
    """Raise UsageError, before the model runs, if its outputs could not be saved there."""
    if path.suffix.lower() not in (".npy", ".npz", ".json"):
        raise UsageError(f"the outputs cannot be saved as {path}", "use .npz, .npy or .json")
    if not path.parent.is_dir():
        raise UsageError(f"the folder {path.parent} does not exist")
    if path.is_dir():
        raise UsageError(f"{path} is a folder")


def save(path: Path, outputs: Mapping[str, Any]) -> None:
    """Write the outputs in the format that the path's suffix names."""
    target = path.resolve()
    draft = target.with_name(f".uort-{os.urandom(6).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            _write(file, path.suffix.lower(), outputs)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _write(file: IO[bytes], suffix: str, outputs: Mapping[str, Any]) -> None:
    if suffix == ".json":
        file.write(json.dumps(outputs, default=lambda array: array.tolist()).encode())
    elif not all(isinstance(value, np.ndarray) for value in outputs.values()):
        raise UsageError("some of the outputs are not tensors", "save them as .json")
    elif suffix == ".npz":
        arrays.write_npz(file, outputs)
    elif len(outputs) == 1:
        arrays.write_npy(file, *outputs.values())
    else:
        raise UsageError(f"a .npy file holds one array, not {len(outputs)}", "save them as .npz")
