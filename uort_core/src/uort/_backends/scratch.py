"""Tiny sessions that compute nothing, for what upstream's Python API has no call for."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnxruntime

from uort._backends.description import Signature, numpy_name
from uort._model import graph, samples
from uort._model.wire import encode
from uort._packs.contract import CPU
from uort._upstream import sessions


def read_container(value: Any) -> Any:
    """Turn an `OrtValue` that holds a sequence or a map into lists and dicts, as `run` would."""
    return _session(_passing_through({"x": value.data_type()})).run(None, {"x": value})[0]


def binding_owner(signature: Signature) -> Any:
    """Return a CPU session with a model's inputs and outputs, for an `IOBinding` to belong to."""
    arguments = (*signature.inputs, *signature.initializers, *signature.outputs)
    return _session(_passing_through({argument.name: argument.type for argument in arguments}))


def value_at(device_type: str, device_id: int, element_type: Any, shape: Any, address: int) -> Any:
    """Return an `OrtValue` over memory that the program owns, on any device."""
    binding = _session(samples.identity()).io_binding()
    binding.bind_output("y", device_type, device_id, element_type, shape, address)
    return binding.get_outputs()[0]


def raise_if_terminated(run_options: Any) -> None:
    """Raise the runtime's own error if the options have `terminate` set."""
    _session(samples.identity()).run(None, {"x": np.zeros(1, np.float32)}, run_options)


@functools.lru_cache(maxsize=64)
def _session(model: bytes) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return sessions.stock_class()(model, options, [CPU])


def _passing_through(types: Mapping[str, str]) -> bytes:
    """Encode a model in which each of these values is both an input and an output."""
    described = [encode((1, name), (2, _type_proto(kind))) for name, kind in types.items()]
    body = encode((2, "scratch"), *((field, each) for field in (11, 12) for each in described))
    return encode((1, 8), (7, body), (8, encode((2, 13))))


def _type_proto(name: str) -> bytes:
    """Encode a type that is spelt like `seq(map(int64,tensor(float)))` as ONNX's `TypeProto`."""
    kind, _, inner = name.removesuffix(")").partition("(")
    if kind in ("seq", "optional"):
        return encode((4 if kind == "seq" else 9, encode((1, _type_proto(inner)))))
    if kind == "map":
        key, _, value = inner.partition(",")
        return encode((5, encode((1, _element_number(key)), (2, _type_proto(value)))))
    return encode((1 if kind == "tensor" else 8, encode((1, _element_number(inner)))))


def _element_number(name: str) -> int:
    return graph.TYPES.index(numpy_name(name))
