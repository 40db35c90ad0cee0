"""Recipes, run options and errors as plain data, to and from a worker process."""

import builtins
import dataclasses
from collections.abc import Mapping
from typing import Any

import onnxruntime
from onnxruntime.capi import _pybind_state as binding

from uort import _errors
from uort._cache.store import Store
from uort._model import source
from uort._model.keeper import Keeper
from uort._sessions import journal
from uort._sessions.options import Options, changed_attributes
from uort._sessions.recipe import Recipe, Variation
from uort._worker.errors import CannotCross, RemoteError

_TENSOR = "OrtValue"


def pack_recipe(recipe: Recipe) -> dict[str, Any]:
    """A recipe as plain data."""
    model, options = recipe.keeper.model(), recipe.options
    fields = {part.name: getattr(recipe, part.name) for part in dataclasses.fields(recipe)}
    return fields | {
        "keeper": [model.source, model.data_folder],
        "options": [options.attributes, options.config, _pack(options.calls)],
        "variation": dataclasses.asdict(recipe.variation),
    }


def unpack_recipe(data: dict[str, Any], store: Store) -> Recipe:
    """The reverse of `pack_recipe`."""
    (given, folder), (attributes, config, calls) = data["keeper"], data["options"]
    rebuilt: dict[str, Any] = {
        "keeper": Keeper(source.identify(given, store, folder), store),
        "options": Options(attributes, config, tuple(_unpack(calls))),
        "variation": Variation(**data["variation"]),
    }
    return Recipe(**data | rebuilt)


def pack_run_options(options: Any) -> list[Any]:
    """A `RunOptions` as plain data."""
    return [changed_attributes(options, onnxruntime.RunOptions()), journal.calls(options) or []]


def unpack_run_options(data: list[Any]) -> Any:
    """The reverse of `pack_run_options`."""
    options, (attributes, calls) = onnxruntime.RunOptions(), data
    for name, value in attributes.items():
        setattr(options, name, value)
    for name, args, kwargs in calls:
        getattr(options, name)(*args, **kwargs)
    return options


def as_arrays(feed: Mapping[str, Any]) -> dict[str, Any]:
    """The feed, with an array for each `OrtValue`. Raises CannotCross for one on a device."""
    return {
        name: _array(value) if isinstance(value, onnxruntime.OrtValue) else value
        for name, value in feed.items()
    }


def revive(error: RemoteError) -> Exception:
    """The exception that the worker raised, if its class is UORT's, the runtime's or Python's."""
    module, _, name = error.kind.partition(":")
    home = {"uort._errors": _errors, "builtins": builtins}.get(module, binding)
    kind = getattr(home, name, None)
    if isinstance(kind, type) and issubclass(kind, Exception) and len(error.args_) <= 2:
        return kind(*error.args_)
    return error


def _array(value: Any) -> Any:
    if not value.is_tensor() or value.device_name() != "cpu":
        raise CannotCross(
            "an OrtValue on a device, or one that is not a tensor, cannot reach a worker process",
            "pass numpy arrays",
        )
    return value.numpy()


def _pack(value: Any) -> Any:
    if isinstance(value, onnxruntime.OrtValue):
        return {_TENSOR: _array(value)}
    return [_pack(item) for item in value] if isinstance(value, list | tuple) else value


def _unpack(value: Any) -> Any:
    """Arrays are copied, because what a worker receives is valid only during the call."""
    if isinstance(value, dict) and _TENSOR in value:
        return onnxruntime.OrtValue.ortvalue_from_numpy(value[_TENSOR].copy())
    if isinstance(value, list):
        return [_unpack(item) for item in value]
    return value.copy() if hasattr(value, "dtype") else value
