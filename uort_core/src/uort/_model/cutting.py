"""Writes some of a model's nodes as a model of their own. Field numbers are `onnx.proto`'s."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from mmap import ACCESS_READ, mmap
from typing import NamedTuple

from uort._model import wire
from uort._model.graph import Declared, encode_value
from uort._model.wire import Message

Blob = bytes | memoryview

_GRAPH, _OPSETS, _FUNCTIONS = 7, 8, 25
_NODES, _WEIGHTS, _INPUTS, _OUTPUTS, _SPARSE = 1, 5, 11, 12, 15
_FIRST_WITH_PLAIN_WEIGHTS = 4
"""Before this IR version, each initializer had to be an input too."""


class Piece(NamedTuple):
    """One part of a split model: the nodes that one session runs, as plain data."""

    on_provider: bool
    """If not, the CPU provider runs it."""
    nodes: Sequence[int]
    """Their places in the main graph. A node that makes a constant may be in several pieces."""
    weights: Sequence[str]
    inputs: Sequence[str]
    """The model's own inputs, and the outputs of earlier pieces."""
    outputs: Sequence[str]


def write(
    source: str | bytes,
    piece: Piece,
    crossing: Mapping[str, Declared],
    files: Mapping[str, str] = {},
) -> bytes:
    """Encode a piece as a model. `crossing` declares the outputs of the pieces before it.

    Nodes and weights are copied once, as they are, without being decoded. Weights in external files
    stay there, so the piece must be loaded with a data folder. `files` gives those files new names.
    """
    with contextlib.ExitStack() as stack:
        content: bytes | mmap
        if isinstance(source, bytes):
            content = source
        else:
            file = stack.enter_context(open(source, "rb"))
            content = stack.enter_context(mmap(file.fileno(), 0, access=ACCESS_READ))
        model = Message(content)
        graph = model.message(_GRAPH)
        head = wire.encode(
            (1, max(model.integer(1), _FIRST_WITH_PLAIN_WEIGHTS)),
            *((field, blob) for field in (_OPSETS, _FUNCTIONS) for blob in model.blobs(field)),
        )
        parts: list[Blob] = [wire.encode((2, "piece")), _signature(graph, piece, crossing)]
        stack.callback(parts.clear)  # A mapped file cannot be closed while a view of it lives.
        parts += _nodes_and_weights(content, graph, piece, files)
        return b"".join([head, wire.header(_GRAPH, sum(map(len, parts))), *parts])


def _nodes_and_weights(
    content: bytes | mmap, graph: Message, piece: Piece, files: Mapping[str, str]
) -> Iterator[Blob]:
    def copied(field: int, span: slice) -> tuple[Blob, Blob]:
        return wire.header(field, span.stop - span.start), memoryview(content)[span]

    nodes, wanted = graph.spans(_NODES), set(piece.weights)
    for place in piece.nodes:
        yield from copied(_NODES, nodes[place])
    for span, tensor in zip(graph.spans(_WEIGHTS), graph.messages(_WEIGHTS), strict=True):
        if tensor.text(8) in wanted and files and tensor.integer(14):
            yield wire.encode((_WEIGHTS, _in_renamed_file(tensor, files)))
        elif tensor.text(8) in wanted:
            yield from copied(_WEIGHTS, span)
    for span, sparse in zip(graph.spans(_SPARSE), graph.messages(_SPARSE), strict=True):
        if sparse.message(1).text(8) in wanted:
            yield from copied(_SPARSE, span)


def _in_renamed_file(tensor: Message, files: Mapping[str, str]) -> bytes:
    entries = {entry.text(1): entry.text(2) for entry in tensor.messages(13)}
    entries["location"] = files[entries["location"]]
    return wire.encode(
        *((1, size) for size in tensor.integers(1)),
        (2, tensor.integer(2)),
        (8, tensor.text(8)),
        *((13, wire.encode((1, key), (2, value))) for key, value in entries.items()),
        (14, tensor.integer(14)),
    )


def _signature(graph: Message, piece: Piece, crossing: Mapping[str, Declared]) -> bytes:
    """Return the piece's inputs and outputs.

    The runtime infers the type of an output that is new.
    """
    inputs, outputs = (
        {Message(blob).text(1): blob for blob in graph.blobs(field)}
        for field in (_INPUTS, _OUTPUTS)
    )
    return wire.encode(
        *(
            (_INPUTS, inputs.get(name) or encode_value(name, crossing[name]))
            for name in piece.inputs
        ),
        *((_OUTPUTS, outputs.get(name) or wire.encode((1, name))) for name in piece.outputs),
    )
