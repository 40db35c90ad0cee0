"""One model of the sweep, in a form that is easy to vary and to write as ONNX."""

import dataclasses
import functools
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uort._model.graph import TYPES, Constant, Declared, Graph, Node, encode_value
from uort._model.wire import Field, encode

Feed = dict[str, NDArray[Any]]

_IR_VERSION = 10


@dataclass(frozen=True, kw_only=True)
class Specimen:
    """A small model, and a harmless input for it."""

    name: str
    nodes: tuple[Node, ...]
    """The last is the one under test. Any others make its operands."""
    outputs: tuple[str, ...]
    opset: int
    feed: Feed
    constants: Feed = field(default_factory=dict)
    dims: Mapping[str, tuple[int | str, ...]] = field(default_factory=dict)
    """The shapes of the inputs that leave some dimension open."""
    sizing: frozenset[str] = frozenset()
    """The inputs whose values are sizes or counts, so that a huge one would fill the memory."""
    is_chain: bool = False
    """Whether it tests several operators together, so that it proves none of them."""

    @property
    def node(self) -> Node:
        """The node under test."""
        return self.nodes[-1]

    @functools.cached_property
    def model(self) -> bytes:
        """The specimen as an ONNX model."""
        declared = {
            name: Declared(array.dtype.name, list(self.dims.get(name, array.shape)))
            for name, array in self.feed.items()
        }
        constants = {name: as_constant(array) for name, array in self.constants.items()}
        graph = Graph(list(self.feed), list(self.outputs), list(self.nodes), constants, declared)
        domains = {"": self.opset} | {node.domain: 1 for node in graph.walk() if node.domain}
        opsets = ((8, encode((1, domain), (2, version))) for domain, version in domains.items())
        return encode((1, _IR_VERSION), (7, _graph(graph)), *opsets)

    def varied(self, how: str, **changes: Any) -> "Specimen":
        """Return a copy with some fields changed, and with `how` added to its name."""
        return dataclasses.replace(self, name=f"{self.name}, {how}", **changes)


def as_constant(array: NDArray[Any]) -> Constant:
    """Convert an array to an initializer or an attribute."""
    return Constant(array.dtype.name, list(array.shape), array.tobytes())


def _graph(graph: Graph) -> bytes:
    def value(name: str) -> bytes:
        declared = graph.declared.get(name)
        return encode_value(name, declared) if declared else encode((1, name))

    return encode(
        *((1, _node(node)) for node in graph.nodes),
        (2, "specimen"),
        *((5, _tensor(name, constant)) for name, constant in graph.constants.items()),
        *((11, value(name)) for name in graph.inputs),
        *((12, value(name)) for name in graph.outputs),
    )


def _node(node: Node) -> bytes:
    return encode(
        *((1, name) for name in node.inputs),
        *((2, name) for name in node.outputs),
        (4, node.op),
        *((5, encode((1, name)) + _attribute(value)) for name, value in node.attributes.items()),
        (7, node.domain),
    )


def _attribute(value: Any) -> bytes:
    """Return the field that holds the value, and field 20, which says which one that is."""
    match value:
        case float():
            return bytes([2 << 3 | 5]) + struct.pack("<f", value) + encode((20, 1))
        case int():
            return encode((3, value), (20, 2))
        case str():
            return encode((4, value), (20, 3))
        case Constant():
            return encode((5, _tensor("", value)), (20, 4))
        case Graph():
            return encode((6, _graph(value)), (20, 5))
        case [float(), *_]:
            return encode((7, np.array(value, "<f4").tobytes()), (20, 6))
        case [str(), *_]:
            return encode(*((9, item) for item in value), (20, 8))
    return encode(*((8, item) for item in value), (20, 7))


def _tensor(name: str, constant: Constant) -> bytes:
    content = constant.content
    if isinstance(content, list):  # The bits of each element, as a number.
        width = np.dtype(constant.type).itemsize
        content = np.array(content, np.int64).astype(f"u{width}").tobytes()
    if not isinstance(content, bytes):
        raise ValueError(f"the constant {name!r} was not read")
    dims: list[Field] = [(1, size) for size in constant.dims]
    return encode(*dims, (2, TYPES.index(constant.type)), (8, name), (9, content))
