"""Reads an ONNX model's graph, without its weights. The field numbers are `onnx.proto`'s."""

import functools
import math
from array import array
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from mmap import mmap
from typing import Any, NamedTuple

from uort._model.wire import Field, Message, encode

TYPES = (
    *("", "float32", "uint8", "int8", "uint16", "int16", "int32", "int64", "string", "bool"),
    *("float16", "float64", "uint32", "uint64", "complex64", "complex128", "bfloat16"),
    *("float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "uint4", "int4"),
    *("float4e2m1", "float8e8m0", "uint2", "int2"),
)
"""The element types by their numbers, under NumPy's names where it has them."""

CALL = "<call>"
"""The operator of a node that calls one of the model's functions. Its `body` is the function."""

RANDOM = {
    *("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"),
    *("Bernoulli", "Multinomial"),
}

UNREAD = "<unread>"
"""The value of an attribute that is too long, or of a kind that UORT does not read."""

_MOST_VALUES = {"int64": 1 << 24, "int32": 1 << 24, "uint64": 1 << 24, "uint32": 1 << 24}
_MOST_OTHER_VALUES = 64
"""Larger constants are weights, and are not read. Wide integers are tables of ids."""
_LONGEST_LIST = 1 << 14
_MOST_MODEL_FIELDS = 100_000
"""Of a model's own: its opsets, functions and metadata. Junk can pass for millions of fields."""
_MOST_NODES = 1_000_000
"""With each call of a function written out."""


class External(NamedTuple):
    """Where a constant's bytes are."""

    file: str
    offset: int


class Constant(NamedTuple):
    """An initializer or a tensor attribute."""

    type: str
    dims: list[int]
    content: bytes | list[int] | External | None
    """Little-endian bytes, or the numbers of an integer field. None if it is not read."""


class Declared(NamedTuple):
    """A value's declared type and shape. A dimension is a size, a name, or None."""

    type: str
    """Of the elements, for a sequence or an optional value too."""
    dims: list[int | str | None] | None


class Node(NamedTuple):
    """One node of a graph.

    An attribute is a number, a string, a list, a `Constant` or a `Graph`.
    """

    op: str
    name: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]
    domain: str = ""
    """Empty for ONNX's own operators."""

    @property
    def operator(self) -> str:
        """The operator's full name, such as `Gelu` or `com.microsoft.Gelu`."""
        return f"{self.domain}.{self.op}" if self.domain else self.op

    @property
    def label(self) -> str:
        """What to call the node in a message."""
        return f"the {self.op} node {self.name or next(filter(None, self.outputs), '')!r}"

    @property
    def subgraphs(self) -> list["Graph"]:
        """The graphs among its attributes, such as an If's branches."""
        if not self.attributes:
            return []
        return [value for value in self.attributes.values() if isinstance(value, Graph)]

    @property
    def reads(self) -> list[str]:
        """The values that it uses: its inputs, and those that its subgraphs take from outside."""
        names = list(filter(None, self.inputs))
        for subgraph in () if self.op == CALL else self.subgraphs:
            names += subgraph.captured
        return names


@dataclass
class Graph:
    """The main graph, a subgraph, or a function as one node calls it."""

    inputs: list[str]
    outputs: list[str]
    nodes: list[Node]
    constants: dict[str, Constant] = field(default_factory=dict)
    declared: dict[str, Declared] = field(default_factory=dict)
    """The inputs and outputs."""

    @functools.cached_property
    def captured(self) -> list[str]:
        """The values that it takes from the graphs round it."""
        own = {*self.inputs, *self.constants, *(n for node in self.nodes for n in node.outputs)}
        used = [*(name for node in self.nodes for name in node.reads), *self.outputs]
        return [name for name in dict.fromkeys(used) if name not in own]

    @functools.cached_property
    def order(self) -> list[int]:
        """The nodes' places, each after those that it needs. A file may have them in any order."""
        makers = {name: place for place, node in enumerate(self.nodes) for name in node.outputs}
        needs = {
            place: [makers[name] for name in node.reads if name in makers]
            for place, node in enumerate(self.nodes)
        }
        if all(earlier < place for place, needed in needs.items() for earlier in needed):
            return list(needs)
        import graphlib

        return list(graphlib.TopologicalSorter(needs).static_order())

    def walk(self) -> Iterator[Node]:
        """Yield every node, after those of its subgraphs."""
        for node in self.nodes:
            for subgraph in node.subgraphs:
                yield from subgraph.walk()
            yield node


class Structure(NamedTuple):
    """The parts of a model that UORT reads."""

    ir_version: int
    opsets: dict[str, int]
    graph: Graph
    external_files: set[str]


def read(content: bytes | mmap) -> Structure:
    """Read a model. Raises ValueError if the content is not one."""
    model = Message(content, most_fields=_MOST_MODEL_FIELDS)
    if 7 not in model:
        raise ValueError("no graph")
    opsets = {_domain(entry.text(1)): entry.integer(2) for entry in model.messages(8)}
    reader = _Reader({(f.text(10), f.text(1), f.text(13)): f for f in model.messages(25)})
    graph = reader.graph(model.message(7), {})
    return Structure(model.integer(1), opsets, graph, reader.external_files)


def type_name(number: int) -> str:
    """Return an element type's name; empty for one that UORT does not know."""
    return TYPES[number] if 0 <= number < len(TYPES) else ""


def encode_value(name: str, declared: Declared) -> bytes:
    """Declare a tensor, for the inputs or outputs of a graph that UORT writes."""
    tensor: list[Field] = [(1, TYPES.index(declared.type))]
    if declared.dims is not None:
        sizes = (
            b"" if dim is None else encode((1 if isinstance(dim, int) else 2, dim))
            for dim in declared.dims
        )
        tensor.append((2, encode(*((1, size) for size in sizes))))
    return encode((1, name), (2, encode((1, encode(*tensor)))))


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


@dataclass
class _Reader:
    """Reads one model.

    In its methods, `given` holds the attributes of the function call, if any.
    """

    functions: dict[tuple[str, str, str], Message]
    external_files: set[str] = field(default_factory=set)
    nodes: int = 0
    types: dict[bytes, Declared] = field(default_factory=dict)
    """By their encoding, since a model with many inputs has few types among them."""

    def graph(self, message: Message, given: Mapping[str, Any]) -> Graph:
        constants = {tensor.text(8): self.constant(tensor) for tensor in message.messages(5)}
        for sparse in message.messages(15):
            constants[sparse.message(1).text(8)] = self.sparse(sparse)
        inputs, outputs = message.messages(11), message.messages(12)
        return Graph(
            [value.text(1) for value in inputs],
            [value.text(1) for value in outputs],
            [self.node(node, given) for node in message.messages(1)],
            constants,
            {value.text(1): self.declared(value) for value in outputs + inputs},
        )

    def declared(self, value: Message) -> Declared:
        encoded = b"".join(value.blobs(2))
        if encoded not in self.types:
            self.types[encoded] = _declared(Message(encoded))
        return self.types[encoded]

    def node(self, node: Message, given: Mapping[str, Any]) -> Node:
        self.nodes += 1
        if self.nodes > _MOST_NODES:
            raise ValueError(f"more than {_MOST_NODES:,} nodes")
        op, domain = node.text(4), node.text(7)
        attributes = self.attributes(node.messages(5), given) if 5 in node else {}
        if self.functions and (function := self.functions.get((domain, op, node.text(8)))):
            given = self.attributes(function.messages(11), {}) | attributes
            nodes = [self.node(inner, given) for inner in function.messages(7)]
            op, attributes = CALL, {"body": Graph(function.texts(4), function.texts(5), nodes)}
        return Node(op, node.text(3), node.texts(1), node.texts(2), attributes, _domain(domain))

    def attributes(self, messages: list[Message], given: Mapping[str, Any]) -> dict[str, Any]:
        found = {
            message.text(1): given.get(message.text(21))
            if 21 in message
            else self.attribute(message, given)
            for message in messages
        }
        return {name: value for name, value in found.items() if value is not None}

    def attribute(self, message: Message, given: Mapping[str, Any]) -> Any:
        match message.integer(20):
            case 1:
                return next(iter(array("f", b"".join(message.blobs(2)))), 0.0)
            case 2:
                return message.integer(3)
            case 3:
                return message.text(4)
            case 4:
                return self.constant(message.message(5))
            case 5:
                return self.graph(message.message(6), given)
            case 6 if message.length(7) <= 4 * _LONGEST_LIST:
                return array("f", b"".join(message.blobs(7))).tolist()
            case 7 if message.length(8) <= _LONGEST_LIST:
                return message.integers(8)
            case 8 if message.length(9) <= _LONGEST_LIST:
                return message.texts(9)
            case 11:
                return self.sparse(message.message(22))
            case 9 | 10 | 12:  # Lists that the analysis has no use for may hold external data too.
                for tensor in message.messages(10):
                    self.constant(tensor)
                for graph in message.messages(11):
                    self.graph(graph, given)
                for sparse in message.messages(23):
                    self.sparse(sparse)
        return UNREAD

    def sparse(self, tensor: Message) -> Constant:
        values, _ = (self.constant(tensor.message(part)) for part in (1, 2))
        return Constant(values.type, tensor.integers(3), None)

    def constant(self, tensor: Message) -> Constant:
        kind, dims = type_name(tensor.integer(2)), tensor.integers(1)
        place = None
        if tensor.integer(14):
            entries = {entry.text(1): entry.text(2) for entry in tensor.messages(13)}
            place = External(entries.get("location", ""), int(entries.get("offset") or 0))
            self.external_files.add(place.file)
        if math.prod(dims) > _MOST_VALUES.get(kind, _MOST_OTHER_VALUES):
            return Constant(kind, dims, None)
        content = place or b"".join(tensor.blobs(9) or tensor.blobs(4) or tensor.blobs(10))
        numbers = content or [n for field in (5, 7, 11) for n in tensor.integers(field)]
        return Constant(kind, dims, numbers)


def _declared(kind: Message) -> Declared:
    for holder in (4, 9):
        if holder in kind:
            return Declared(_declared(kind.message(holder).message(1)).type, None)
    tensor = kind.message(1)
    dims = [
        dim.integer(1) if 1 in dim and dim.integer(1) >= 0 else dim.text(2) or None
        for dim in tensor.message(2).messages(1)
    ]
    return Declared(type_name(tensor.integer(1)), dims if 2 in tensor else None)
