"""Describes a node by its traits: what sets one use of an operator apart from another.

A trait is a short phrase, such as `a constant input 1` or `mode = cubic`. The sweep records the
traits of the nodes that a provider got right, and a node is proved if all its traits are among
them. The phrases are stored in each pack's list, so changing one needs a new `proofs.FORMAT`.
"""

from collections.abc import Iterator
from typing import Any

from uort._model.analysis import operators
from uort._model.analysis.flow import Visit
from uort._model.analysis.spans import Basis
from uort._model.analysis.values import Step

_VARIADIC = {"Concat", "Sum", "Mean", "Min", "Max", "Einsum", "Split", "If", "Loop", "Scan"}
_LAST_DISTINCT_PLACE = 2
"""Among any number of inputs or outputs, those from here on are all alike."""


def of_node(visit: Visit) -> list[str]:
    """List a node's traits. The first always names its types."""
    step, node = visit.step, visit.step.node
    last = _LAST_DISTINCT_PLACE if node.op in _VARIADIC else len(node.inputs + node.outputs)
    types = dict.fromkeys(value.type for value in step.given + visit.results)
    found = [f"the types {', '.join(types)}"]
    opened = [place for place in range(len(step.operands)) if _has_open_shape(step, place)]
    found.append("open shapes" if opened else "fixed shapes")
    found += [f"an open shape for input {min(place, last)}" for place in opened]
    for place, operand in enumerate(step.operands):
        if operand:
            found.append(f"{_origin(step, place)} input {min(place, last)}")
    for place, name in enumerate(node.outputs):
        if name and place:
            found.append(f"output {min(place, last)}")
    if node.op in operators.WINDOWED or node.op == "ConvTranspose":
        axes = len(step.get("kernel_shape") or (step(1).shape or ())[2:])
        found.append(f"windows of rank {axes}")
        is_fitted = step.get("auto_pad", "").startswith("SAME") or step.get("output_shape")
        if is_fitted and max(step.get("dilations") or [1]) > 1:
            found.append("dilated windows that are padded to fit")
        if is_fitted and opened:
            found.append("open shapes that are padded to fit")
    for name, value in node.attributes.items():
        found += _of_attribute(name, value)
    return list(dict.fromkeys(found))


def _has_open_shape(step: Step, place: int) -> bool:
    value = step.operand(place)
    if value is None or _origin(step, place) != "a variable":
        return False
    return value.shape is None or any(dim.number is None for dim in value.shape)


def _origin(step: Step, place: int) -> str:
    """Say where an operand comes from. A size that the model derives from sizes is never absurd."""
    operand = step(place)
    if operand.constant:
        return "a constant"
    if place in operators.steering(step.node.op) and operand.span.basis < Basis.DATA:
        return "a constant" if step.numbers(place, "") is not None else "a size-derived"
    return "a variable"


def _of_attribute(name: str, value: Any) -> Iterator[str]:
    for item in dict.fromkeys(value) if isinstance(value, list) else [value]:
        if isinstance(item, str):
            yield f"{name} = {item}"
        elif not isinstance(item, int | float):
            yield f"the attribute {name}"
        elif item in (0, 1):
            yield f"{name} = {item:.0f}"
        elif item > 0:  # A provider may keep only the whole part of a float.
            yield f"{name} > 1" if float(item).is_integer() else f"a fractional {name}"
        else:
            yield f"{name} < 0"
