"""For each trigger of a `Weakness`, the conditions under which a node is safe from it.

A condition is 1 where it holds on every call, 0 where the inputs cannot ensure it, or a term.
"""

from collections.abc import Callable, Iterable, Iterator

from uort._model.analysis import operators, ranges, shapes, spans
from uort._model.analysis.flow import Visit
from uort._model.analysis.spans import ONE, Basis, Span
from uort._model.analysis.values import INTEGERS, Step, Value, product
from uort._model.terms import Bound, apply
from uort._packs.weaknesses import Trigger, Weakness


def conditions(weakness: Weakness, visit: Visit) -> Iterable[Bound]:
    """Nothing, if the node does not have the weakness. The caller has matched the operator."""
    step = visit.step
    if weakness.types and not any(v.type in weakness.types for v in step.given + visit.results):
        return ()
    if any(step.get(name) != value for name, value in weakness.attributes.items()):
        return ()
    found = _TRIGGERS[weakness.when](weakness, visit)
    return (apply("max", condition, visit.skipped) for condition in found if condition != 1)


def _matters(value: Value, visit: Visit) -> bool:
    """Arithmetic that turns sizes into other sizes is trusted, and so is what was assumed."""
    basis = value.span.basis
    return basis == Basis.DATA or (basis != Basis.ASSUMED and not visit.only_sizes)


def _always(weakness: Weakness, visit: Visit) -> Iterator[Bound]:
    if not visit.only_sizes or any(_matters(value, visit) for value in visit.step.given):
        yield 0.0


def _large(weakness: Weakness, visit: Visit) -> Iterator[Bound]:
    step, op = visit.step, visit.step.node.op
    sizes = () if op == "Range" else operators.SIZE_OPERANDS.get(op, ())
    values = [
        value
        for place, value in enumerate(step.operands)
        if value
        # A huge constant stands for "no end" in a Slice, and for "no bound" in a Clip.
        if not (place in sizes and value.span.basis < Basis.DATA)
        if not (op in ("Clip", "Min", "Max") and value.constant)
    ]
    if op in ("ReduceMean", "ReduceL2", "ReduceLogSum", "GlobalAveragePool"):
        values.append(step(0)._replace(span=ranges.sums(step)))
    for value in [] if op in operators.MEASURING else values + visit.results:
        # The floats inside a network have no useful bound.
        traced = value.type in INTEGERS or value.direct
        if traced and value.type in (weakness.types or [value.type]) and _matters(value, visit):
            yield value.span.within(-float(weakness.limit), float(weakness.limit))


def _overflow(weakness: Weakness, visit: Visit) -> Iterator[Bound]:
    for value in visit.results:
        named = value.type in (weakness.types or INTEGERS)
        if named and value.type in INTEGERS and _matters(value, visit):
            yield value.span.within(*INTEGERS[value.type])


def _zero_divisor(weakness: Weakness, visit: Visit) -> Iterator[Bound]:
    divisor = visit.step(1)
    if divisor.span.basis == Basis.DATA:
        yield spans.nonzero(divisor.span)


def _bad_index(weakness: Weakness, visit: Visit) -> Iterator[Bound]:
    step = visit.step
    for index, size in _indices(step):
        if index.basis == Basis.DATA or index.basis == size.basis == Basis.EXACT:
            if step.node.op == "TopK":
                yield index.within(1.0, size.low)
            elif size.low == 0:
                yield 0.0
            else:
                yield index.within((-size).high, spans.subtract(size, ONE).low)


def _indices(step: Step) -> Iterator[tuple[Span, Span]]:
    """Each index of a node, with the size of the axis that it points into."""
    op, data, index = step.node.op, step(0), step(1)
    if op == "OneHot":
        yield data.span, index.span
    elif op in ("GatherND", "ScatterND"):
        first = step.get("batch_dims", 0)
        depth = index.dim(-1).number or len(data.shape or ()) - first
        columns = index.items if index.items and len(index.items) == depth else None
        if depth > 1 and not columns and index.span.basis < Basis.DATA:
            return  # One span covers the indices of all the axes, so it is too wide for some.
        for place in range(max(depth, 1)):
            yield columns[place] if columns else index.span, data.dim(first + place)
    elif step.operand(1):
        yield index.span, data.dim(step.get("axis", -1 if op == "TopK" else 0))


def _absent(*cases: str) -> Callable[[Weakness, Visit], Iterable[Bound]]:
    def absent(weakness: Weakness, visit: Visit) -> Iterable[Bound]:
        values = visit.step.given + visit.results
        causes = (getattr(value.specials, case) for value in values for case in cases)
        return [apply("at most", cause, 0.0) for cause in frozenset().union(*causes)]

    return absent


def _variable(weakness: Weakness, visit: Visit) -> Iterator[Bound]:
    value = visit.step.operand(weakness.operand)
    if value and not value.constant and value.span.basis == Basis.DATA:
        yield 0.0


def _negative(weakness: Weakness, visit: Visit) -> Iterator[Bound]:
    value = visit.step.operand(weakness.operand)
    if value and value.span.basis in (Basis.EXACT, Basis.DATA):
        yield apply("at most", 0.0, value.span.low)


def _short_axis(weakness: Weakness, visit: Visit) -> Iterator[Bound]:
    step = visit.step
    if step.node.op == "Pad":
        pads = () if step.operand(3) else step.items(1, "pads") or ()
        needs = [(step(0).dim(at % (len(pads) // 2)), pad) for at, pad in enumerate(pads)]
        needs = [(size, spans.add(pad, ONE)) for size, pad in needs if pad.number != 0]
    else:
        lengths = ((w.size, w.reach - w.before - w.after) for w in shapes.windows(step))
        needs = [(size, Span.of(length)) for size, length in lengths if length > 1]
    for size, need in needs:
        if size.basis == Basis.EXACT and need.basis != Basis.ASSUMED:
            yield apply("at most", need.high, size.low)


def _late_window(weakness: Weakness, visit: Visit) -> Iterator[Bound]:
    for window in shapes.windows(visit.step) if visit.step.get("ceil_mode") else ():
        if window.after + window.stride > window.reach:
            start = spans.multiply(
                spans.subtract(window.positions(True), ONE), Span.of(window.stride)
            )
            last = spans.add(window.size, Span.of(window.before - 1))
            yield apply("at most", start.high, last.low) if window.size.single else 0.0


def _uneven(weakness: Weakness, visit: Visit) -> Iterator[Bound]:
    step = visit.step
    for size, needed in _fitting(step):
        if size.single and needed.single:
            yield size.within(needed.low, needed.low)
    for window in shapes.windows(step) if step.get("ceil_mode") else ():
        if window.stride > 1:
            up, down = window.positions(True), window.positions(False)
            yield apply("at most", up.high, down.low) if window.size.single else 0.0


def _fitting(step: Step) -> Iterator[tuple[Span, Span]]:
    """The pairs of sizes that a node needs to be equal."""
    first, second, axis = step(0), step(1), step.get("axis", 0)
    match step.node.op:
        case op if op in operators.BROADCASTING or op == "Expand":
            result = shapes.of_result(step, 0) or ()
            for operand in [first] if op == "Expand" else step.given:
                for own, whole in zip(
                    reversed(operand.shape or ()), reversed(result), strict=False
                ):
                    if own != whole and own.single and whole.single:
                        yield own, Span.of(apply("if", own.within(1.0, 1.0), 1.0, whole.low))
        case "Concat" if first.shape:
            others = set(range(len(first.shape))) - {axis % len(first.shape)}
            yield from ((first.dim(at), each.dim(at)) for each in step.given for at in others)
        case "Split" if parts := step.get("num_outputs"):
            part = spans.divide(first.dim(axis), Span.of(parts))
            yield part, spans.floor(part)
        case "LayerNormalization" if first.shape and second.shape is not None:
            rank = len(first.shape[step.get("axis", -1) :])
            yield Span.of(len(second.shape)), Span.of(rank)
        # A shape that the model works out for itself fits.
        case "Reshape" if second.constant and (dims := shapes.of_result(step, 0)):
            yield first.size, product([spans.floor(dim) for dim in dims])
        case "Squeeze":
            yield from ((first.dim(at), ONE) for at in step.numbers(1, "axes") or ())
        case "MatMul" | "MatMulInteger" | "Gemm" if second.shape:
            inner = -1 if step.get("transB") or len(second.shape) == 1 else -2
            yield first.dim(-2 if step.get("transA") else -1), second.dim(inner)
        case "Conv":
            yield first.dim(1), spans.multiply(second.dim(1), Span.of(step.get("group", 1)))
        case "GatherElements" if first.shape:
            others = set(range(len(first.shape))) - {axis % len(first.shape)}
            yield from ((first.dim(at), second.dim(at)) for at in others)


_TRIGGERS: dict[Trigger, Callable[[Weakness, Visit], Iterable[Bound]]] = {
    "always": _always,
    "large": _large,
    "overflow": _overflow,
    "zero divisor": _zero_divisor,
    "bad index": _bad_index,
    "nan": _absent("nan"),
    "infinity": _absent("inf", "minus_inf"),
    "masked row": _absent("masked_row"),
    "empty": _absent("empty"),
    "variable": _variable,
    "negative": _negative,
    "short axis": _short_axis,
    "late window": _late_window,
    "uneven": _uneven,
}
