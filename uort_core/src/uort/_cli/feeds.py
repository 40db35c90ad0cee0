"""A model's inputs from the command line: read from files, and generated where none is given."""

import json
import math
import re
import zipfile
import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from uort._cli.parser import Parser
from uort._errors import InputError
from uort._sessions import tensors
from uort._sessions.description import Argument
from uort._tuning import arrays
from uort._tuning.arrays import Array

T = TypeVar("T")

_JSON_LIMIT = 256 * 2**20
_DAMAGE = (ValueError, EOFError, RuntimeError, NotImplementedError, zipfile.BadZipFile, zlib.error)


def configure(parser: Parser) -> None:
    """Declare `--input` and `--shape`, which the command receives as `inputs` and `shapes`."""
    parser.repeated(
        "--input", "-i", dest="inputs", metavar="[NAME=]FILE", help="Inputs, in .npy, .npz or JSON."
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
    """One feed, or several: whatever names an input a second time starts the next."""
    by_name = {argument.name: argument for argument in inputs}
    given = _grouped(_read(text, by_name) for text in files)
    sizes = _grouped(_sizes(text, by_name) for text in shapes)
    if len(given) > 1 and len(sizes) not in (1, len(given)):
        raise InputError(f"there are {len(given)} samples in files, but {len(sizes)} of shapes")
    count = max(len(given), len(sizes))
    return [_completed(given[i % len(given)], inputs, sizes[i % len(sizes)]) for i in range(count)]


def _grouped(parts: Iterable[dict[str, T]]) -> list[dict[str, T]]:
    groups: list[dict[str, T]] = [{}]
    for part in parts:
        if groups[-1].keys() & part.keys():
            groups.append({})
        groups[-1] |= part
    return groups


def _read(text: str, inputs: Mapping[str, Argument]) -> dict[str, Any]:
    name = next((name for name in inputs if text.startswith(f"{name}=")), None)
    path = Path(text.removeprefix(f"{name}=") if name else text)
    if name is None and "=" in text and not path.exists():
        raise _unknown(text.partition("=")[0], inputs)
    try:
        content = _content(path)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}") from error
    except (*_DAMAGE, SyntaxError, TypeError, MemoryError) as error:
        raise InputError(f"{path} cannot be read: {error}") from error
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


def _content(path: Path) -> Any:
    """What a file is goes by its first bytes, whatever it is named."""
    size = path.stat().st_size
    if not path.is_file() or not size:
        raise ValueError("it is empty" if path.is_file() else "it is not a file")
    with path.open("rb") as file:
        start = file.read(6)
        file.seek(0)
        limit = arrays.LIMIT if start == b"\x93NUMPY" or start[:2] == b"PK" else _JSON_LIMIT
        if size > limit:
            raise ValueError(f"it is over the limit of {limit >> 20:,} MiB")
        if start == b"\x93NUMPY":
            return arrays.read_npy(file, size)
        if start[:2] == b"PK":
            return arrays.read_npz(path)
        try:
            return json.loads(file.read())
        except ValueError as error:
            raise ValueError(f"it is not .npy, .npz or valid JSON ({error})") from error


def _converted(value: Any, argument: Argument, path: Path) -> Array:
    """To the model's type, where that changes nothing but a float's precision."""
    dtype = _dtype(argument)
    kind = "strings" if dtype.kind == "O" else dtype.name
    problem = f"{path}: the input {argument.name!r} must be an array of {kind}"
    try:
        array = np.asarray(value)
        if array.dtype.kind not in ("SU" if dtype.kind == "O" else "biuf") and array.size:
            wanted = str if dtype.kind == "O" else int | float
            odd = (item for item in np.asarray(value, object).flat if not isinstance(item, wanted))
            raise InputError(f"{problem}, but it holds {next(odd, array.flat[0])!r:.40}")
        with np.errstate(all="ignore"):
            converted = (array.astype(str) if dtype.kind == "O" else array).astype(dtype, order="C")
    except (ValueError, OverflowError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"{problem}, with rows of equal length") from error
    if dtype.kind != "O":
        kept = np.isinf(converted) == np.isinf(array) if dtype.kind == "f" else converted == array
        if not np.all(kept):
            raise InputError(f"{problem}, which cannot hold {array[~kept].flat[0]}")
    return converted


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
    """A named dimension takes its size from any input that has it. Other open ones are 1."""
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
    return feed


def _generated(argument: Argument, shape: Sequence[int]) -> Array:
    """Integers are ones, which serve as token ids, masks and lengths alike."""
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
        reason = f"the input {argument.name!r} is a {argument.type}, which only a program can give"
        raise InputError(reason)
    return np.dtype(object if name == "string" else name)


def _the_only(inputs: Mapping[str, Argument], form: str) -> str:
    if len(inputs) != 1:
        raise InputError(f"the model's inputs are {list(inputs)}", f"say which, as {form}")
    return next(iter(inputs))


def _unknown(name: str, inputs: Mapping[str, Argument]) -> InputError:
    return InputError(f"the model has no input {name[:80]!r}; its inputs are {list(inputs)}")
