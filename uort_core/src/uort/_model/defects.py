"""Finds out what is wrong with a model's file that the runtime would not load."""

import os
from pathlib import Path

from uort._errors import ModelError
from uort._model import source, wire
from uort._model.source import Model

_AGAIN = "download it again"
_ZIP = "a zip archive or a PyTorch checkpoint"
_IMPOSTORS = {
    b"version https://git-lfs": ("a git-lfs pointer", "run `git lfs pull` in its repository"),
    b"<!doctype": ("an HTML page", "download the raw file, not the page that shows it"),
    b"<html": ("an HTML page", "download the raw file, not the page that shows it"),
    b"<": ("an HTML or XML page", _AGAIN),
    b"{": ("JSON text", "pass the .onnx file"),
    b"pk\x03\x04": (_ZIP, "unpack it, or export it to ONNX"),
    b"\x1f\x8b": ("a gzip archive", "unpack it"),
}
_PROTOBUF_LIMIT = 2**31


def of_file(model: Model) -> ModelError | None:
    """Return an error that names what is wrong with the model as a file, or None."""
    name = model.name
    if isinstance(model.source, str) and (error := _not_a_file(Path(model.source))):
        return error
    try:
        start = source.head(model.source)
        if not start:
            return ModelError(f"{name} is empty", _AGAIN)
        text = start.decode("utf-16", "ignore").encode() if start[:2] == b"\xff\xfe" else start
        text = text.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
        for magic, (what, fix) in _IMPOSTORS.items():
            if text.startswith(magic):
                return ModelError(f"{name} is {what}, not an ONNX model", fix)
        if start[4:8] == b"ORTM":
            return None
        if isinstance(model.source, str) and os.path.getsize(model.source) >= _PROTOBUF_LIMIT:
            return ModelError(f"{name} is over ONNX's 2 GiB limit", "save it with external data")
        graph = source.read_graph(model.source)
    except OSError as error:
        return ModelError(f"{name} cannot be read: {error.strerror}")
    except (ValueError, RecursionError) as error:
        # A model starts with its IR version, so other content is no truncated model.
        if start[0] == 0x08 and (isinstance(error, wire.Truncated) or len(start) < 256):
            return ModelError(f"{name} is truncated: it ends part-way through the model", _AGAIN)
        return ModelError(f"{name} is not an ONNX model")
    for file in (Path(model.data_folder, file) for file in sorted(graph.external_files)):
        if not file.is_file():
            return ModelError(
                f"{name} keeps its weights in {file}, which is missing", "put it there"
            )
    return None


def _not_a_file(path: Path) -> ModelError | None:
    if os.path.isdir(path):
        inside = sorted([*path.glob("*.onnx"), *path.glob("*/*.onnx")])
        return ModelError(f"{path} is a folder, not a model", f"pass {inside[0]}" if inside else "")
    if not os.path.exists(path):
        broken = os.path.islink(path)
        return ModelError(f"{path} {'is a broken link' if broken else 'does not exist'}")
    return None if os.path.isfile(path) else ModelError(f"{path} is not a regular file")
