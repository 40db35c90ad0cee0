"""Turns ONNX's own node test cases, from the `onnx` package, into seeds for the sweep."""

import functools
import warnings
from typing import Any

import numpy as np

from uort._model import graph
from uort._model.analysis import operators
from uort.testing._specimens import Feed, Specimen

_MOST_ELEMENTS = 5_000
_SIZED_BY_FIRST = {"ConstantOfShape", "Range", "Loop", "MelWeightMatrix"}
_WITHOUT_SIZES = {"Slice", "Concat", *operators.BROADCASTING, *operators.GATHERING}


@functools.cache
def seeds() -> list[Specimen]:
    """List the cases whose inputs are small numeric tensors. Raises ImportError without `onnx`."""
    from onnx.backend.test.case import node

    with warnings.catch_warnings(action="ignore"):
        cases = node.collect_testcases(None)
    return [found for case in sorted(cases, key=lambda case: case.name) if (found := _seed(case))]


def _seed(case: Any) -> Specimen | None:
    model = graph.read(case.model.SerializeToString())
    nodes, (inputs, outputs) = model.graph.nodes, case.data_sets[0]
    if not all(map(_is_plain, [*inputs, *outputs])) or list(model.opsets) != [""]:
        return None
    if any(np.size(array) > _MOST_ELEMENTS for array in inputs) or model.graph.constants:
        return None
    feed = {name: np.array(array) for name, array in zip(model.graph.inputs, inputs, strict=True)}
    return Specimen(
        name=f"{nodes[-1].op}: {case.name}",
        nodes=tuple(nodes),
        outputs=tuple(model.graph.outputs),
        opset=model.opsets[""],
        feed=feed,
        sizing=_sizing(nodes, feed),
        is_chain=len(nodes) > 1,
    )


def _is_plain(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic) and value.dtype.char in "?bBhHiIlLqQefd"


def _sizing(nodes: list[graph.Node], feed: Feed) -> frozenset[str]:
    """The inputs that hold sizes, axes or counts, as far as that can be told from outside."""
    found = {name for name, array in feed.items() if array.dtype.kind == "i" and array.itemsize > 2}
    for node in nodes if len(nodes) == 1 else ():
        if node.op in _WITHOUT_SIZES:
            return frozenset()
        if node.op not in _SIZED_BY_FIRST and not node.op.endswith("Window"):
            found -= set(node.inputs[:1])
    for node in nodes:
        places = range(3) if node.op in ("Range", "Upsample") else operators.steering(node.op)
        found |= {name for place, name in enumerate(node.inputs) if place in places}
    return frozenset(found)
