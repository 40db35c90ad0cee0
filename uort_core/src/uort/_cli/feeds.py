"""Makes a model's inputs from the command line: read from files, or else generated."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from uort._backends import tensors
from uort._backends.description import Argument
from uort._cli import casting, input_files
from uort._cli.parser import Parser
from uort._errors import InputError
from uort._tuning import arrays
from uort._tuning.arrays import Array
from uort._tuning.samples import MOST_SAMPLES
from uort._verify.evidence import Generated

T = TypeVar("T")

_SUFFIXES = (".npz", ".npy", ".json", ".pb")


def configure(parser: Parser) -> None:
    """Declare `--input` and `--shape`, which the command receives as `inputs` and `shapes`."""
    parser.repeated(
        "--input",
        "-i",
        dest="inputs",
        metavar="[NAME=]FILE",
        help="A file of inputs (.npy, .npz, .json or ONNX's .pb), or a folder of such samples. "
        "Inputs that no file gives are generated.",
    )
    parser.repeated(
        "--shape",
        dest="shapes",
        metavar="[NAME=]SIZES",
        help="The shape of a generated input (x=1x3x224x224), or one dimension's size (batch=8).",
    )


def samples(
    inputs: Sequence[Argument], files: Iterable[str], shapes: Iterable[str]
) -> list[dict[str, Any]]:
    """Return the inputs of each sample that `--input` and `--shape` describe, as dicts by name.

    A file or a shape that names an input a second time starts the next sample.
    """
    by_name = {argument.name: argument for argument in inputs}
    given = _grouped(part for text in files for part in _read(text, by_name))
    sizes = _grouped(_sizes(text, by_name) for text in shapes)
    if len(given) > 1 and len(sizes) not in (1, len(given)):
        raise InputError(
            f"--input gives {len(given)} samples, but --shape gives {len(sizes)}",
            "give the shapes once for all samples, or once for each",
        )
    count = max(len(given), len(sizes))
    return [_completed(given[i % len(given)], inputs, sizes[i % len(sizes)]) for i in range(count)]


def _grouped(parts: Iterable[dict[str, T]]) -> list[dict[str, T]]:
    groups: list[dict[str, T]] = [{}]
    for part in parts:
        if groups[-1].keys() & part.keys():
            groups.append({})
        groups[-1] |= part
    return groups


def _read(text: str, inputs: Mapping[str, Argument]) -> list[dict[str, Any]]:
    """Read one `--input`: a file gives part of one sample, and a folder gives several samples."""
    name = next((name for name in inputs if text.startswith(f"{name}=")), None)
    path = Path(text.removeprefix(f"{name}=") if name else text)
    if name is None and "=" in text and not path.exists():
        raise _unknown(text.partition("=")[0], inputs)
    if not path.is_dir():
        return [_file(path, name, inputs)]
    if name is None and any(path.glob("input_*.pb")):
        return [_folder(path, inputs)]
    entries = _entries(path)
    return [_folder(at, inputs) if at.is_dir() else _file(at, name, inputs) for at in entries]


def _folder(path: Path, inputs: Mapping[str, Argument]) -> dict[str, Any]:
    """Read one sample that has a file for each input, such as ONNX's `test_data_set_N`."""
    files = sorted(path.glob("input_*.pb")) or _entries(path)
    feed, *more = _grouped(_file(file, None, inputs) for file in files)
    if more:
        raise InputError(f"{path} gives an input twice; the model's inputs are {list(inputs)}")
    return feed


def _entries(folder: Path) -> list[Path]:
    visible = (path for path in folder.iterdir() if not path.name.startswith((".", "__")))
    found = sorted(path for path in visible if path.suffix.lower() in _SUFFIXES or path.is_dir())
    if not 0 < len(found) <= MOST_SAMPLES:
        kinds = ", ".join(_SUFFIXES)
        raise InputError(
            f"{folder} must hold 1 to {MOST_SAMPLES} samples ({kinds}), not {len(found)}"
        )
    return found


def _file(path: Path, name: str | None, inputs: Mapping[str, Argument]) -> dict[str, Any]:
    content = input_files.read(path)
    if isinstance(content, input_files.NamedTensor):
        by_position = {f"input_{number}": known for number, known in enumerate(inputs)}
        name = name or (content.name if content.name in inputs else by_position.get(path.stem))
        content = content.array
    if isinstance(content, dict) and len(content) == 1 and (name or "arr_0" in content):
        (content,) = content.values()
    if not isinstance(content, dict):
        name = name or (path.stem if path.stem in inputs else _the_only(inputs, "NAME=FILE"))
        content = {name: content}
    if not content:
        raise InputError(f"{path} holds no input")
    for key in content.keys() - inputs.keys():
        raise _unknown(key, inputs)
    return {key: _converted(value, inputs[key], path) for key, value in content.items()}


def _converted(value: Any, argument: Argument, path: Path) -> Array:
    dtype = _dtype(argument)
    try:
        return casting.cast(value, dtype)
    except ValueError as error:
        kind = "strings" if dtype.hasobject else dtype.name
        problem = f"{path}: the input {argument.name!r} must be an array of {kind}, {error}"
        raise InputError(problem) from error


def _sizes(text: str, inputs: Mapping[str, Argument]) -> dict[str, list[int]]:
    name, _, sizes = text.rpartition("=")
    if not re.fullmatch(r" *\[?\d{1,12}( *[x,] *\d{1,12})*\]? *", sizes, re.ASCII):
        raise InputError(f"--shape {text} is not a shape", "write it like x=1x3x224x224 or batch=8")
    found = [int(size) for size in re.findall(r"\d+", sizes)]
    dims = {dim for argument in inputs.values() for dim in argument.shape if isinstance(dim, str)}
    if not name:  # For every input of that rank, such as a text model's ids and masks.
        alike = [a.name for a in inputs.values() if len(a.shape) == len(found)]
        return dict.fromkeys(alike or [_the_only(inputs, "NAME=SIZES")], found)
    if name not in inputs and (name not in dims or len(found) > 1):
        raise _unknown(name, inputs)
    return {name: found}


def _completed(
    given: Mapping[str, Any], inputs: Sequence[Argument], sizes: Mapping[str, list[int]]
) -> dict[str, Any]:
    """Generate the inputs that no file gave.

    A named dimension takes its size from any input that has it. Other open dimensions are 1.
    """
    shapes = {**sizes, **{name: list(value.shape) for name, value in given.items()}}
    named = {name: found[0] for name, found in sizes.items()}
    for argument in inputs:
        for dim, size in zip(argument.shape, shapes.get(argument.name, ()), strict=False):
            named.setdefault(str(dim), size)
    feed = dict(given)
    for argument in inputs:
        if argument.name not in feed and not argument.type.startswith("optional"):
            dims = [d if isinstance(d, int) else named.get(d or "", 1) for d in argument.shape]
            feed[argument.name] = _generated(argument, shapes.get(argument.name, dims))
    return feed if len(feed) == len(given) else Generated(feed)


def _generated(argument: Argument, shape: Sequence[int]) -> Array:
    """Generate an input. Integers are ones, which serve as token ids, masks and lengths alike."""
    dtype = _dtype(argument)
    if math.prod(shape) * dtype.itemsize > arrays.LIMIT:
        limit = f"{arrays.LIMIT >> 30} GiB"
        raise InputError(f"the input {argument.name!r} would be over the limit of {limit}")
    if dtype.kind == "f":
        return np.asarray(np.random.default_rng(0).random(shape, np.float32), dtype)
    return np.full(shape, "text" if dtype.kind == "O" else 1, dtype)


def _dtype(argument: Argument) -> np.dtype[Any]:
    name = tensors.element_type(argument)
    if name is None or not (name == "string" or hasattr(np, name)):
        reason = f"the input {argument.name!r} is a {argument.type}, which cannot come from a file"
        raise InputError(reason, "run this model from Python")
    return np.dtype(object if name == "string" else name)


def _the_only(inputs: Mapping[str, Argument], form: str) -> str:
    if len(inputs) != 1:
        raise InputError(f"the model's inputs are {list(inputs)}", f"say which, as {form}")
    return next(iter(inputs))


def _unknown(name: str, inputs: Mapping[str, Argument]) -> InputError:
    return InputError(f"the model has no input {name[:80]!r}; its inputs are {list(inputs)}")
