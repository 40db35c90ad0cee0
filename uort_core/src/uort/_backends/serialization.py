"""Converts specs, calls and errors to plain data and back, for a worker process."""

import builtins
import contextlib
import json
from typing import Any

import onnxruntime

from uort import _errors
from uort._backends import faults, tensors
from uort._backends.backend import Call
from uort._backends.options import Options, changed_attributes
from uort._backends.spec import SessionSpec
from uort._cache.store import Store
from uort._guards.limits import Cut
from uort._model import source
from uort._model.handle import ModelHandle
from uort._upstream import recording
from uort._worker.errors import NotSerializable, RemoteError


def pack_spec(spec: SessionSpec, model: source.Model) -> dict[str, Any]:
    """Turn a spec into plain data. `model` says where its files are now.

    A worker compares nothing, so what judges its answers stays here.
    """
    options = spec.options
    if name := options.unseen_override(model):
        raise NotSerializable(
            f"the SessionOptions replace {name!r}, and were made before UORT could see with what, "
            "so they cannot reach a worker process",
            "call uort.enable() before making them, with UORT_DISABLE unset",
        )
    return spec._asdict() | {
        "model": [model.source, model.data_folder],
        "reference": None,
        "accuracy": None,
        "preloaded": None,
        "cut": json.dumps(spec.cut),
        "options": [options.attributes, options.config, tensors.packed(options.calls)],
    }


def unpack_spec(
    data: dict[str, Any], store: Store, model: ModelHandle | None = None
) -> SessionSpec:
    """Rebuild a spec from `pack_spec`'s data. `model` spares reading one that is known."""
    (given, folder), (attributes, config, calls) = data["model"], data["options"]
    model = model or ModelHandle(source.identify(given, store, folder), store)
    options = Options(attributes, config, tuple(tensors.unpacked(calls)))
    rebuilt: dict[str, Any] = {"model": model, "reference": model, "options": options}
    rebuilt["cut"] = (cut := json.loads(data["cut"])) and Cut.from_list(cut)
    return SessionSpec(**data | rebuilt)


def pack_call(call: Call) -> list[Any]:
    """Turn a call into plain data, its `OrtValue`s and `RunOptions` included."""
    options = call.run_options and [
        changed_attributes(call.run_options, onnxruntime.RunOptions()),
        recording.calls(call.run_options) or [],
    ]
    return [call.output_names, tensors.packed(call.feed), options]


def unpack_call(data: list[Any]) -> Call:
    """Rebuild a call from `pack_call`'s data."""
    output_names, feed, changes = data
    feed = tensors.unpacked(feed)
    if changes is None:
        return Call(output_names, feed)
    options, (attributes, calls) = onnxruntime.RunOptions(), changes
    for name, value in attributes.items():
        setattr(options, name, value)
    for name, args, kwargs in calls:
        getattr(options, name)(*args, **kwargs)
    return Call(output_names, feed, options)


def revive(error: RemoteError) -> Exception:
    """Return the exception that the worker raised, if its class is UORT's or Python's."""
    module, _, name = error.kind.partition(":")
    home = {one.__name__: one for one in (_errors, faults, builtins)}.get(module)
    kind = getattr(home, name, None)
    if isinstance(kind, type) and issubclass(kind, Exception):
        with contextlib.suppress(TypeError):  # Its arguments were not all text.
            return kind(*error.args_)
    return error
