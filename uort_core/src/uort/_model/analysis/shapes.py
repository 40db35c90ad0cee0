"""Works out the shapes of a node's results. None stands for an unknown rank."""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from uort._model.analysis import operators, spans
from uort._model.analysis.spans import ONE, ZERO, Basis, Span
from uort._model.analysis.values import UNTRACED, Shape, Step, product
from uort._model.terms import apply


class Window(NamedTuple):
    """A convolution's or a pool's window along one axis."""

    size: Span
    """Of the input."""
    reach: int
    stride: int
    before: int
    after: int

    def positions(self, ceil_mode: bool) -> Span:
        """Count the window's positions, with any that starts in the padding after the input."""
        room = spans.add(self.size, Span.of(self.before + self.after - self.reach))
        steps = spans.divide(room, Span.of(self.stride))
        if self.stride > 1:
            steps = spans.ceiling(steps) if ceil_mode else spans.floor(steps)
        return spans.add(steps, ONE)


def windows(step: Step) -> Iterator[Window]:
    """Yield a node's window along each axis, or nothing where the padding is chosen to fit."""
    kernel = step.get("kernel_shape") or [dim.number or 1 for dim in (step(1).shape or ())[2:]]
    if step.get("auto_pad", "").startswith("SAME"):
        return
    rank = len(kernel)
    strides, dilations = (step.get(name) or [1] * rank for name in ("strides", "dilations"))
    pads = step.get("pads") or [0] * 2 * rank
    for axis, size in enumerate(kernel):
        reach = (size - 1) * dilations[axis] + 1
        yield Window(step(0).dim(axis + 2), reach, strides[axis], pads[axis], pads[axis + rank])


def reduced_axes(step: Step) -> list[int] | None:
    """List the axes that a node reduces, or return None if they are not known."""
    shape, axes = step(0).shape, step.numbers(1, "axes")
    if step.node.op.startswith("Arg"):
        axes = [step.get("axis", 0)]
    if shape is None or axes is None:
        return None
    everything = () if step.get("noop_with_empty_axes") else range(len(shape))
    return [axis % len(shape) for axis in axes or everything]


def of_result(step: Step, place: int) -> Shape | None:
    """Return the shape of the result in that place."""
    shape = _shape(step) if place == 0 or step.node.op in ("Split", "TopK", "MaxPool") else None
    if step.node.op == "DynamicQuantizeLinear" and place:
        return ()
    if step.node.op == "Split" and shape:
        axis = step.get("axis", 0)
        part = spans.divide(shape[axis], Span.of(len(step.node.outputs)))
        sizes = step.items(1, "split")
        even = sizes is not None and (
            part.number is not None or "num_outputs" not in step.node.attributes
        )
        shape = _with(shape, axis, sizes[place] if sizes else part if even else UNTRACED)
    if shape is None or all(dim.basis < Basis.DATA for dim in shape):
        return shape
    # A size is no longer data, even if an input gave it.
    return tuple(
        dim._replace(basis=min(dim.basis, Basis.LOOSE))
        if dim.bounded and dim != UNTRACED
        else UNTRACED
        for dim in shape
    )


def _shape(step: Step) -> Shape | None:
    op, shape = step.node.op, step(0).shape
    if op in operators.BROADCASTING:
        return broadcast(*(operand.shape for operand in step.given))
    match op:
        case "Shape":
            return (UNTRACED if shape is None else Span.of(len(measured(step))),)
        case "Size":
            return ()
        case "ConstantOfShape":
            return _asked(step, 0)
        case "Reshape":
            return _reshaped(step)
        case "Range" if "float" in step(0).type and step(0).span.basis == Basis.DATA:
            return (UNTRACED,)
        case "Range":
            count = spans.divide(spans.subtract(step(1).span, step(0).span), step(2).span)
            return (spans.greatest(spans.ceiling(count), ZERO),)
        case "NonZero":
            return UNTRACED if shape is None else Span.of(len(shape) or 1), UNTRACED
    return shape if shape is None or op in operators.KEEPING_SHAPE else _changed(step, shape)


def _changed(step: Step, shape: Shape) -> Shape | None:
    op, other, rank = step.node.op, step(1).shape, len(shape)
    if op.startswith(("Reduce", "Arg")):
        axes, keep = reduced_axes(step), step.get("keepdims", 1)
        if axes is None:
            return None
        return tuple(
            ONE if at in axes else d for at, d in enumerate(shape) if keep or at not in axes
        )
    if op in operators.WINDOWED:
        channels = step(1).dim(0) if op.startswith("Conv") else shape[1]
        sizes = [_pooled(window, bool(step.get("ceil_mode"))) for window in windows(step)]
        return shape[0], channels, *(sizes or [UNTRACED] * (rank - 2))
    match op:
        case "Split":
            return shape
        case "Expand":
            return broadcast(shape, _asked(step, 1))
        case "Transpose":
            return tuple(shape[axis] for axis in step.get("perm") or reversed(range(rank)))
        case "Flatten":
            return product(shape[: step.get("axis", 1)]), product(shape[step.get("axis", 1) :])
        case "Unsqueeze" if axes := step.numbers(1, "axes"):
            rank, rest = rank + len(axes), iter(shape)
            return tuple(ONE if {at, at - rank} & {*axes} else next(rest) for at in range(rank))
        case "Squeeze" if axes := step.numbers(1, "axes"):
            return tuple(dim for at, dim in enumerate(shape) if not {at, at - rank} & {*axes})
        case "Squeeze" if not step.operand(1) and all(dim.number for dim in shape):
            return tuple(dim for dim in shape if dim.number != 1)
        case "Concat":
            dims = (operand.dim(step.get("axis")) for operand in step.given)
            return _with(shape, step.get("axis"), spans.total(dims))
        case "Slice":
            return _sliced(step, shape)
        case "Gather" if other is not None:
            axis = step.get("axis", 0) % rank
            return *shape[:axis], *other, *shape[axis + 1 :]
        case "GatherElements":
            return other
        case "GatherND" if other and (depth := other[-1].number):
            return *other[:-1], *shape[step.get("batch_dims", 0) + depth :]
        case "MatMul" | "MatMulInteger" if other:
            batch = broadcast(shape[:-2], other[:-2]) or ()
            return *batch, *shape[-2:-1], *other[1:][-1:]
        case "MatMulNBits":
            return *shape[:-1], Span.of(step.get("N"))
        case "Gemm":
            return shape[step.get("transA", 0)], step(1).dim(1 - step.get("transB", 0))
        case "TopK":
            count = step(1).span if step.operand(1) else Span.of(step.get("k"))
            return _with(shape, step.get("axis", -1), count)
        case "Tile" if repeats := step(1).items:
            return tuple(map(spans.multiply, shape, repeats))
        case "Pad" if (pads := step.items(1, "pads")) and not step.operand(3):
            return tuple(map(spans.add, shape, map(spans.add, pads[:rank], pads[rank:])))
        case "GlobalAveragePool" | "GlobalMaxPool" | "GlobalLpPool":
            return *shape[:2], *[ONE] * (rank - 2)
        case "Resize" | "Upsample":
            return _resized(step, shape)
        case "ConvTranspose":
            channels = spans.multiply(step(1).dim(1), Span.of(step.get("group", 1)))
            return shape[0], channels, *(_spread(step) or [UNTRACED] * (rank - 2))
        case "Tile" | "Pad" | "DepthToSpace":
            return (UNTRACED,) * rank
    return None


def measured(step: Step) -> Shape:
    """Return the dimensions that a Shape node gives."""
    return (step(0).shape or ())[step.get("start", 0) : step.get("end")]


def _with(shape: Shape, axis: int, dim: Span) -> Shape:
    dims = list(shape)
    dims[axis] = dim
    return tuple(dims)


def _asked(step: Step, place: int) -> Shape | None:
    """Return the shape that an operand holds."""
    rank = step(place).size.number
    return step(place).items or (None if rank is None else (UNTRACED,) * rank)


def broadcast(*shapes: Shape | None) -> Shape | None:
    """Return the shape to which all these stretch."""
    known = [reversed(shape) for shape in shapes if shape is not None]
    if len(known) < len(shapes):
        return None
    columns = itertools.zip_longest(*known, fillvalue=ONE)
    return tuple(functools.reduce(_wider, column) for column in columns)[::-1]


def _wider(a: Span, b: Span) -> Span:
    if a == b or b.number == 1 or a.number not in (None, 1):
        return a
    if a.number == 1 or b.number is not None:
        return b
    if a.single and b.single:
        return Span.of(apply("if", a.within(1.0, 1.0), b.low, a.low), max(a.basis, b.basis))
    return spans.greatest(a, b)


def _reshaped(step: Step) -> Shape | None:
    asked = _asked(step, 1)
    if asked is None:
        return None
    copies = not step.get("allowzero")
    dims = [step(0).dim(at) if copies and d.number == 0 else d for at, d in enumerate(asked)]
    # An input's numbers may hold 0 or -1 anywhere.
    dims = [dim if dim.single or dim.basis < Basis.DATA else UNTRACED for dim in dims]
    size, rest = step(0).size, product([dim for dim in dims if dim.number != -1])
    left = spans.divide(size, rest) if size.single and rest.single else UNTRACED
    return tuple(left if dim.number == -1 else dim for dim in dims)


def _resized(step: Step, shape: Shape) -> Shape:
    scales, sizes = step(1 if len(step.operands) == 2 else 2).items, step(3).items
    is_plain = step.get("keep_aspect_ratio_policy", "stretch") == "stretch" and not step.get("axes")
    if is_plain and sizes and len(sizes) == len(shape):
        return sizes
    if not (is_plain and scales and len(scales) == len(shape)):
        return (UNTRACED,) * len(shape)
    # The runtime multiplies in float32, which only these scales are sure to survive.
    exact = (spans.multiply(scale, Span.of(64)).number is not None for scale in scales)
    return tuple(
        spans.floor(spans.multiply(dim, scale)) if is_exact else UNTRACED
        for dim, scale, is_exact in zip(shape, scales, exact, strict=True)
    )


def _spread(step: Step) -> list[Span]:
    """Return the sizes that a ConvTranspose spreads its input to.

    Nothing where they are chosen to fit.
    """
    sizes = []
    for axis, window in enumerate(() if step.get("output_shape") else windows(step)):
        extra = step.get("output_padding")[axis] if step.get("output_padding") else 0
        rest = window.reach - window.stride - window.before - window.after + extra
        sizes.append(spans.add(spans.multiply(window.size, Span.of(window.stride)), Span.of(rest)))
    return sizes


def _sliced(step: Step, shape: Shape) -> Shape:
    starts, ends = step.items(1, "starts"), step.items(2, "ends")
    axes, strides = step.numbers(3, "axes"), step.numbers(4, "steps")
    count = len(starts) if starts else step(1).size.number
    if axes is None or count is None:
        return (UNTRACED,) * len(shape)
    for at, axis in enumerate(axes or range(count)):
        size, stride = shape[axis], strides[at] if strides else 1
        length = Span(0.0, size.high, max(size.basis, Basis.ASSUMED))
        if starts and ends and strides is not None and stride > 0:
            room = spans.subtract(_position(ends[at], size), _position(starts[at], size))
            length = spans.greatest(spans.ceiling(spans.divide(room, Span.of(stride))), ZERO)
        shape = _with(shape, axis, length)
    return shape


def _position(index: Span, size: Span) -> Span:
    """Return where an index of a Slice falls, from 0 to the size."""
    if (index.number or 0) >= 2**31 - 1:
        return size
    ahead, behind = spans.least(index, size), spans.greatest(spans.add(index, size), ZERO)
    from_start, from_end = apply("at most", 0.0, index.low), apply("at most", index.high, -1.0)
    if index.single:
        ends = (apply("if", from_start, *pair) for pair in zip(ahead[:2], behind[:2], strict=True))
        return Span(next(ends), next(ends), ahead.basis)
    low = apply("if", from_start, ahead.low, apply("if", from_end, behind.low, 0.0))
    high = apply("if", from_start, ahead.high, apply("if", from_end, behind.high, size.high))
    return Span(low, high, ahead.basis)


def _pooled(window: Window, ceil_mode: bool) -> Span:
    if window.stride == 1 or not ceil_mode:
        return window.positions(False)
    inside = spans.divide(spans.add(window.size, Span.of(window.before)), Span.of(window.stride))
    return spans.least(window.positions(True), spans.ceiling(inside))
