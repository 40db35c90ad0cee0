"""Which layers of a quantised model do the harm, measured at the model's outputs."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper

from uort._backends.backend import Feed
from uort._backends.spec import Accuracy
from uort._verify import compare, metrics

_OURS = "uort:"
_WORST_KL = 100.0


def measure(
    original: Any,
    form: Any,
    layers: Sequence[Any],
    feed: Feed,
    accuracy: Accuracy,
    outputs: list[str],
) -> dict[str, list[float]]:
    """Return, for each layer, the harm that it does when it alone is quantised, and its work.

    The harm is the divergence of the logits where `kl` judges any, and otherwise the squared
    relative error.

    Making the form anew for each would take minutes, so one model gets a switch for every layer.
    """
    switched = list(_add_switches(original, form, layers))
    session = onnxruntime.InferenceSession(form.SerializeToString(), None, ["CPUExecutionProvider"])
    exact = {_OURS + layer.name: np.array(True) for layer in switched}
    want = session.run(outputs, {**feed, **exact})
    shapes = session.run([f"{name}.shape" for name in exact], {**feed, **exact})
    weights = {tensor.name: tensor.dims for tensor in original.graph.initializer}
    logits = [outputs.index(name) for name in metrics.logits_among(accuracy, outputs, want)]
    found = {}
    for layer, switch, shape in zip(switched, exact, shapes, strict=False):
        got = session.run(outputs, {**feed, **exact, switch: np.array(False)})
        dims = weights.get(layer.input[1]) or weights[layer.input[0]]
        channels = shape[1 if layer.op_type.startswith("Conv") else -1]
        work = np.prod(shape, dtype=float) * np.prod(dims, dtype=float) / max(channels, 1) + 1
        if logits:
            harm = min(max(metrics.divergence(got[at], want[at]) for at in logits), _WORST_KL)
        else:
            harm = max(map(_squared_error, *_flat(got, want)), default=0)
        found[layer.name] = [harm, float(work)]
    return found


def _add_switches(original: Any, form: Any, layers: Sequence[Any]) -> Iterator[Any]:
    """Put each original layer beside its quantised one. Yields those that could be found."""
    graph, weights = form.graph, {tensor.name: tensor for tensor in original.graph.initializer}
    makers = {name: node for node in graph.node for name in node.output}
    known = {*makers, *weights, *(value.name for value in graph.input), ""}
    for layer in layers:
        output, switch = layer.output[0], _OURS + layer.name
        if output not in makers or not known.issuperset(layer.input):
            continue
        makers[output].output[list(makers[output].output).index(output)] = f"{switch}.quantised"
        twin = graph.node.add()
        twin.CopyFrom(layer)
        twin.name, twin.output[0] = switch, f"{switch}.exact"
        for at, name in enumerate(layer.input):
            if name in weights:
                graph.initializer.add().CopyFrom(weights[name])
                graph.initializer[-1].name = twin.input[at] = f"{switch}.{at}"
            elif name:  # It may have become float16.
                twin.input[at] = f"{switch}.{at}"
                cast = helper.make_node("Cast", [name], [twin.input[at]], to=onnx.TensorProto.FLOAT)
                graph.node.append(cast)
        kind = next((v.type.tensor_type.elem_type for v in graph.value_info if v.name == output), 1)
        graph.node.extend(
            [
                helper.make_node("Cast", [f"{switch}.exact"], [f"{switch}.cast"], to=kind),
                helper.make_node(
                    "Where", [switch, f"{switch}.cast", f"{switch}.quantised"], [output]
                ),
                helper.make_node("Shape", [output], [f"{switch}.shape"]),
            ]
        )
        graph.input.append(helper.make_tensor_value_info(switch, onnx.TensorProto.BOOL, []))
        graph.output.add(name=f"{switch}.shape")
        yield layer


def _flat(got: Any, want: Any) -> Iterator[tuple[Any, ...]]:
    return zip(*compare.leaves(got, want), strict=True)


def _squared_error(got: Any, want: Any) -> float:
    if got.shape != want.shape or want.dtype.kind != "f":
        return float(np.mean(got != want)) if got.shape == want.shape and want.size else 1.0
    with np.errstate(all="ignore"):
        error = np.sum((got - want) ** 2, dtype=float) / (np.sum(want**2, dtype=float) or 1)
    return float(min(np.nan_to_num(error, nan=1), 1))
