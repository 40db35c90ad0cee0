"""An ONNX model's graph, flattened. The field numbers are those of `onnx.proto`."""

import math
from array import array
from dataclasses import dataclass, field
from mmap import mmap
from typing import NamedTuple

from uort._model.wire import Message

INT64, DOUBLE, UINT64 = 7, 11, 13

_LARGEST_CONSTANT_READ = 1 << 20


class Node(NamedTuple):
    """An operator. The nodes of its subgraphs come before it, and their results are its inputs."""

    op: str
    inputs: list[str]
    outputs: list[str]
    cast_to: int


class Input(NamedTuple):
    """A graph input. A dimension is a size, a name, or None."""

    element_type: int
    dims: list[int | str | None]


@dataclass
class Graph:
    """What UORT reads of a model."""

    ir_version: int
    opsets: dict[str, int]
    inputs: dict[str, Input] = field(default_factory=dict)
    nodes: list[Node] = field(default_factory=list)
    element_types: set[int] = field(default_factory=set)
    """Of the inputs, outputs, constants and casts."""
    magnitudes: dict[str, int] = field(default_factory=dict)
    """The largest absolute value in each 64-bit integer constant."""
    external_files: set[str] = field(default_factory=set)


def read(content: bytes | mmap) -> Graph:
    """Read a model. Raises ValueError if the content is not one."""
    model = Message(content)
    if 7 not in model:
        raise ValueError("no graph")
    graph = Graph(
        model.integer(1), {entry.text(1): entry.integer(2) for entry in model.messages(8)}
    )
    main = model.message(7)
    constants = _add_graph(graph, main)
    for function in model.messages(25):
        for node in function.messages(7):
            _add_node(graph, node)
    for value in main.messages(11):
        if value.text(1) not in constants:
            graph.inputs[value.text(1)] = _value(value)
    values = (*graph.inputs.values(), *map(_value, main.messages(12)))
    graph.element_types |= {value.element_type for value in values}
    return graph


def _value(value: Message) -> Input:
    tensor = value.message(2).message(1)
    dims = tensor.message(2).messages(1)
    return Input(
        tensor.integer(1),
        [
            dim.integer(1) if 1 in dim and dim.integer(1) >= 0 else dim.text(2) or None
            for dim in dims
        ],
    )


def _add_graph(graph: Graph, message: Message) -> set[str]:
    sparse = [tensor.message(1) for tensor in message.messages(15)]
    constants = {tensor.text(8): tensor for tensor in message.messages(5) + sparse}
    for name, tensor in constants.items():
        _add_constant(graph, name, tensor)
    for node in message.messages(1):
        _add_node(graph, node)
    return set(constants)


def _add_node(graph: Graph, node: Message) -> None:
    op, inputs, outputs, cast_to = node.text(4), node.texts(1), node.texts(2), 0
    for attribute in node.messages(5):
        name = attribute.text(1)
        if name == "to":
            cast_to = attribute.integer(3)
            graph.element_types.add(cast_to)
        elif op == "Constant" and name in ("value_int", "value_ints") and outputs:
            values = [*attribute.integers(3), *attribute.integers(8)]
            graph.magnitudes[outputs[0]] = max(map(abs, values), default=0)
        for tensor in attribute.messages(5):
            _add_constant(graph, outputs[0] if outputs else "", tensor)
        for subgraph in attribute.messages(6):
            passed_in = [value.text(1) for value in subgraph.messages(11)]
            graph.nodes.append(Node("Identity", list(inputs), passed_in, 0))
            _add_graph(graph, subgraph)
            inputs = inputs + [value.text(1) for value in subgraph.messages(12)]
    graph.nodes.append(Node(op, inputs, outputs, cast_to))


def _add_constant(graph: Graph, name: str, tensor: Message) -> None:
    element_type = tensor.integer(2)
    graph.element_types.add(element_type)
    if tensor.integer(14):
        entries = {entry.text(1): entry.text(2) for entry in tensor.messages(13)}
        graph.external_files.add(entries.get("location", ""))
    elif element_type in (INT64, UINT64) and math.prod(tensor.integers(1)) < _LARGEST_CONSTANT_READ:
        values = [*tensor.integers(7), *tensor.integers(11), *array("q", b"".join(tensor.blobs(9)))]
        graph.magnitudes[name] = max(map(abs, values), default=0)
