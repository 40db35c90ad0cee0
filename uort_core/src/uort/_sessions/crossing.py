"""Recipes, run options and errors as plain data, to and from a worker process."""

import builtins
import dataclasses
from typing import Any

import onnxruntime
from onnxruntime.capi import _pybind_state as binding

from uort import _errors
from uort._cache.store import Store
from uort._model import source
from uort._model.keeper import Keeper
from uort._sessions import journal, tensors
from uort._sessions.options import Options, changed_attributes
from uort._sessions.recipe import Recipe, Variation
from uort._worker.errors import RemoteError


def pack_recipe(recipe: Recipe) -> dict[str, Any]:
    """A recipe as plain data."""
    model, options = recipe.keeper.model(), recipe.options
    fields = {part.name: getattr(recipe, part.name) for part in dataclasses.fields(recipe)}
    return fields | {
        "keeper": [model.source, model.data_folder],
        "options": [options.attributes, options.config, tensors.packed(options.calls)],
        "variation": dataclasses.asdict(recipe.variation),
    }


def unpack_recipe(data: dict[str, Any], store: Store) -> Recipe:
    """The reverse of `pack_recipe`."""
    (given, folder), (attributes, config, calls) = data["keeper"], data["options"]
    rebuilt: dict[str, Any] = {
        "keeper": Keeper(source.identify(given, store, folder), store),
        "options": Options(attributes, config, tuple(tensors.unpacked(calls))),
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


def revive(error: RemoteError) -> Exception:
    """The exception that the worker raised, if its class is UORT's, the runtime's or Python's."""
    module, _, name = error.kind.partition(":")
    home = {"uort._errors": _errors, "builtins": builtins}.get(module, binding)
    kind = getattr(home, name, None)
    if isinstance(kind, type) and issubclass(kind, Exception) and len(error.args_) <= 2:
        return kind(*error.args_)
    return error
