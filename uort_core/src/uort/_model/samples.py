"""Small models that UORT writes itself, to test a provider or a runtime with."""

from typing import Any

import numpy as np

from uort._model.graph import Declared, encode_value
from uort._model.wire import encode

Floats = np.ndarray[Any, np.dtype[np.float32]]

_CHANNELS, _SIZE = 8, 16


def identity(ir_version: int = 8, opsets: dict[str, int] | None = None) -> bytes:
    """Return a model that does nothing, to ask a runtime which versions it accepts."""
    graph = encode(
        (1, encode((1, "x"), (2, "y"), (4, "Identity"))),
        (2, "identity"),
        (11, _value("x", 1)),
        (12, _value("y", 1)),
    )
    return _model(graph, ir_version, {"": 13, **(opsets or {})})


def convolution() -> bytes:
    """Return a model of a convolution and a ReLU. Merely loading a provider proves little."""
    weights = _weights()
    tensor = encode(*((1, n) for n in weights.shape), (2, 1), (8, "w"), (9, weights.tobytes()))
    graph = encode(
        (1, encode((1, "x"), (1, "w"), (2, "sums"), (4, "Conv"))),
        (1, encode((1, "sums"), (2, "y"), (4, "Relu"))),
        (2, "convolution"),
        (5, tensor),
        (11, _value("x", 1, _CHANNELS, _SIZE, _SIZE)),
        (12, _value("y", 1, _CHANNELS, _SIZE - 2, _SIZE - 2)),
    )
    return _model(graph, 8, {"": 13})


def convolution_case() -> tuple[dict[str, Floats], Floats]:
    """Return an input for `convolution` and its answer, in integers that any precision holds."""
    x = _pattern(1, _CHANNELS, _SIZE, _SIZE, period=5)
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), axis=(2, 3))
    return {"x": x}, np.maximum(np.einsum("nchwij,ocij->nohw", windows, _weights()), 0)


def _weights() -> Floats:
    return _pattern(_CHANNELS, _CHANNELS, 3, 3, period=7)


def _pattern(*shape: int, period: int) -> Floats:
    steps = np.arange(np.prod(shape)) ** 2 % 101 % period - period // 2
    return steps.reshape(shape).astype(np.float32)


def _value(name: str, *dims: int) -> bytes:
    return encode_value(name, Declared("float32", list(dims)))


def _model(graph: bytes, ir_version: int, opsets: dict[str, int]) -> bytes:
    imports = ((8, encode((1, domain), (2, version))) for domain, version in opsets.items())
    return encode((1, ir_version), (7, graph), *imports)
