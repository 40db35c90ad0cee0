"""Lists the sizes that must agree for each operator, for the weakness trigger `uneven`.

The CPU provider raises where they do not. Another provider may give its previous answer instead. To
cover another operator, add a function to `_RULES`.
"""

from collections.abc import Callable, Iterable, Iterator

from uort._model.analysis import operators, shapes, spans
from uort._model.analysis.spans import ONE, Span
from uort._model.analysis.values import Shape, Step, Value, product
from uort._model.terms import apply

Pairs = Iterator[tuple[Span, Span]]
"""Sizes that must be equal."""


def pairs(step: Step) -> Pairs:
    """Yield each pair of sizes that a node needs to be equal, if its operator is known."""
    op = step.node.op
    if op in operators.BROADCASTING:
        yield from _broadcasting(operand.shape for operand in step.given)
    elif rule := _RULES.get(op):
        yield from rule(step)


def _broadcasting(given: Iterable[Shape | None]) -> Pairs:
    known = [shape for shape in given if shape is not None]
    return _stretching(known, shapes.broadcast(*known) or ())


def _stretching(given: Iterable[Shape | None], whole: Shape) -> Pairs:
    """Require each dimension of these shapes to be 1, or that of the whole."""
    for shape in given:
        for own, full in zip(reversed(shape or ()), reversed(whole), strict=False):
            if own != full and own.single and full.single:
                yield own, Span.of(apply("if", own.within(1.0, 1.0), 1.0, full.low))


def _same(first: Shape | None, second: Shape | None) -> Pairs:
    if first is not None and second is not None:
        yield Span.of(len(first)), Span.of(len(second))
        yield from zip(first, second, strict=False)


def _apart_from_axis(first: Value, others: Iterable[Value], axis: int) -> Pairs:
    rank = len(first.shape or ())
    for other in others:
        yield from ((first.dim(at), other.dim(at)) for at in range(rank) if at != axis % rank)


def _divisible(size: Span, parts: int) -> tuple[Span, Span]:
    part = spans.divide(size, Span.of(parts))
    return part, spans.floor(part)


def _expand(step: Step) -> Pairs:
    return _broadcasting([step(0).shape, step(1).items])


def _concat(step: Step) -> Pairs:
    return _apart_from_axis(step(0), step.given[1:], step.get("axis", 0))


def _split(step: Step) -> Pairs:
    size, parts = step(0).dim(step.get("axis", 0)), step.items(1, "split")
    if parts:
        yield size, spans.total(parts)
    elif parts is not None:
        yield _divisible(size, len(step.node.outputs))


def _reshape(step: Step) -> Pairs:
    if dims := shapes.of_result(step, 0):
        yield step(0).size, product([spans.floor(dim) for dim in dims])


def _squeeze(step: Step) -> Pairs:
    return ((step(0).dim(at), ONE) for at in step.numbers(1, "axes") or ())


def _blocks(step: Step) -> Pairs:
    block = step.get("blocksize")
    if step.node.op == "DepthToSpace":
        yield _divisible(step(0).dim(1), block * block)
    else:
        yield from (_divisible(step(0).dim(at), block) for at in (2, 3))


def _product(step: Step) -> Pairs:
    first, second = step(0), step(1)
    if second.shape:
        inner = -1 if step.get("transB") or len(second.shape) == 1 else -2
        yield first.dim(-2 if step.get("transA") else -1), second.dim(inner)
    yield from _broadcasting(each.shape and each.shape[:-2] for each in (first, second))
    if step.node.op == "Gemm":
        yield from _stretching([step(2).shape], shapes.of_result(step, 0) or ())


def _packed_product(step: Step) -> Pairs:
    yield step(0).dim(-1), Span.of(step.get("K"))


def _einsum(step: Step) -> Pairs:
    sizes: dict[str, Span] = {}
    terms = step.get("equation").partition("->")[0].replace(" ", "").split(",")
    for letters, operand in zip(terms, step.given, strict=False):
        before, _, after = letters.partition("...")
        for axis, letter in [*enumerate(before), *enumerate(after, -len(after))]:
            yield sizes.setdefault(letter, operand.dim(axis)), operand.dim(axis)


def _convolution(step: Step) -> Pairs:
    data, kernel, groups = step(0), step(1), Span.of(step.get("group", 1))
    channels = kernel.dim(0), spans.multiply(kernel.dim(1), groups)
    made, taken = reversed(channels) if step.node.op == "ConvTranspose" else channels
    yield data.dim(1), taken
    if step.node.op != "ConvInteger":
        yield step(2).dim(0), made
    for axis, size in enumerate(step.get("kernel_shape", ()), 2):
        yield kernel.dim(axis), Span.of(size)


def _per_channel(step: Step) -> Pairs:
    return ((step(0).dim(1), parameter.dim(0)) for parameter in step.given[1:])


def _per_element(step: Step) -> Pairs:
    """Require a normalisation's scale and bias to cover the axes that it normalises."""
    if shape := step(0).shape:
        for parameter in step.given[1:]:
            yield from _same(shape[step.get("axis", -1) :], parameter.shape)


def _per_feature(step: Step) -> Pairs:
    """Operands of the first one's rank have its shape, and the others that of its last axis."""
    if shape := step(0).shape:
        for other in step.given[1:]:
            yield from _same(shape[-1:] if len(other.shape or ()) == 1 else shape, other.shape)


def _quantisation(step: Step) -> Pairs:
    scale = step(1)
    if len(scale.shape or ()) == 1 and scale.dim(0) != ONE:
        yield step(0).dim(step.get("axis", 1)), scale.dim(0)
    if scale.size != ONE:
        yield from _same(scale.shape, step(2).shape)


def _elements(step: Step) -> Pairs:
    yield from _apart_from_axis(step(0), [step(1)], step.get("axis", 0))
    yield from _same(step(1).shape, step(2).shape)


def _gather_nd(step: Step) -> Pairs:
    return ((step(0).dim(at), step(1).dim(at)) for at in range(step.get("batch_dims", 0)))


def _recurrence(step: Step) -> Pairs:
    if not step.get("layout"):
        yield step(0).dim(2), step(1).dim(2)
        yield from ((step(0).dim(1), step(state).dim(1)) for state in (5, 6))


def _resize(step: Step) -> Pairs:
    """Only an image's own axes are resized, and not the batch or the channels."""
    if step(3).items and (sizes := shapes.of_result(step, 0)) and len(sizes) > 2:
        yield from ((step(0).dim(at), sizes[at]) for at in (0, 1))


def _attention(step: Step) -> Pairs:
    query, key, value = step(0), step(1), step(2)
    if all(len(each.shape or ()) == 3 for each in (query, key, value)):
        yield from _apart_from_axis(query, [key], 1)
        yield from _apart_from_axis(key, [value], 2)
        yield query.dim(0), step(4).dim(0)


def _scatter_nd(step: Step) -> Pairs:
    data, indices, depth = step(0).shape, step(1).shape, step(1).dim(-1).number
    if data and indices and depth is not None:
        yield from _same((*indices[:-1], *data[depth:]), step(2).shape)


def _loss(step: Step) -> Pairs:
    if scores := step(0).shape:
        yield from _same((scores[0], *scores[2:]), step(1).shape)
        yield from _same(scores[1:2], step(2).shape)


_RULES: dict[str, Callable[[Step], Pairs]] = {
    "Expand": _expand,
    "Concat": _concat,
    "Split": _split,
    "Reshape": _reshape,
    "Squeeze": _squeeze,
    "Einsum": _einsum,
    "Resize": _resize,
    "MultiHeadAttention": _attention,
    "GatherND": _gather_nd,
    "ScatterND": _scatter_nd,
    "MatMulNBits": _packed_product,
    **dict.fromkeys(("DepthToSpace", "SpaceToDepth"), _blocks),
    **dict.fromkeys(("MatMul", "MatMulInteger", "Gemm", "FusedMatMul"), _product),
    **dict.fromkeys(("Conv", "ConvInteger", "ConvTranspose"), _convolution),
    **dict.fromkeys(("BatchNormalization", "InstanceNormalization"), _per_channel),
    "GroupNormalization": _per_channel,
    **dict.fromkeys(operators.NORMALISING_ROWS, _per_element),
    **dict.fromkeys(("BiasGelu", "FastGelu", *operators.SKIPPING), _per_feature),
    **dict.fromkeys(("QuantizeLinear", "DequantizeLinear"), _quantisation),
    **dict.fromkeys(("GatherElements", "Scatter", "ScatterElements"), _elements),
    **dict.fromkeys(("LSTM", "GRU", "RNN"), _recurrence),
    **dict.fromkeys(operators.LOSSES, _loss),
}
