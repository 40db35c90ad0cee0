"""Turns a `Weakness` and a node into the conditions under which the node is safe from it.

A condition is 1 where it holds on every call, 0 where the inputs cannot ensure it, or a term.

To add a trigger, name it in `Trigger` and give it a function in `_TRIGGERS`.
"""

from collections.abc import Callable, Iterable, Iterator

from uort._guards import fitting
from uort._model.analysis import operators, ranges, shapes, spans
from uort._model.analysis.flow import Visit
from uort._model.analysis.spans import ONE, Basis, Span
from uort._model.analysis.values import INTEGERS, Step, Value
from uort._model.terms import Bound, any_of, apply
from uort._packs.weaknesses import Trigger, Weakness


def conditions(weakness: Weakness, visit: Visit) -> Iterable[Bound]:
    """Return the conditions that keep a node safe, or none if the weakness does not apply to it.

    The caller has already matched the operator.
    """
    step = visit.step
    if weakness.types and not any(v.type in weakness.types for v in step.given + visit.results):
        return ()
    if any(step.get(name) != value for name, value in weakness.attributes.items()):
        return ()
    return [each for each in _TRIGGERS[weakness.when](weakness, visit) if each != 1]


def _matters(value: Value, visit: Visit) -> bool:
    """Say whether a value needs guarding. Assumed ranges and arithmetic on sizes are trusted."""
    basis = value.span.basis
    return basis == Basis.DATA or (basis != Basis.ASSUMED and not visit.use.only_sizes)


def _always(weakness: Weakness, visit: Visit) -> Iterator[Bound]:
    if not visit.use.only_sizes or any(_matters(value, visit) for value in visit.step.given):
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
    divisor = visit.step({"Range": 2, "Slice": 4}.get(visit.step.node.op, 1))
    if divisor.span.basis == Basis.DATA or (divisor.span.single and not divisor.constant):
        yield spans.nonzero(divisor.span)


def _bad_index(weakness: Weakness, visit: Visit) -> Iterator[Bound]:
    step = visit.step
    for index, size in _indices(step):
        if index.basis == Basis.DATA or index.basis == size.basis == Basis.EXACT:
            if step.node.op == "TopK":
                yield index.within(1.0, size.low)
            elif step.node.op in operators.LOSSES:
                # The label to ignore may lie outside, but an interval can spare it only at an end.
                ignored, last = step.get("ignore_index"), spans.subtract(size, ONE).low
                yield index.within(-1.0 if ignored == -1 else 0.0, last)
            elif size.low == 0:
                yield 0.0
            else:
                yield index.within((-size).high, spans.subtract(size, ONE).low)


def _indices(step: Step) -> Iterator[tuple[Span, Span]]:
    """Yield each index of a node, with the size of the axis that it points into."""
    op, data, index = step.node.op, step(0), step(1)
    if op == "OneHot":
        yield data.span, index.span
    elif op in operators.LOSSES:
        yield index.span, data.dim(1)
    elif op.startswith(("Reduce", "Cum")):
        if index.span.basis == Basis.DATA and index.size.number != 0:
            yield index.span, Span.of(len(data.shape or ()))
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
        return [apply("not", any_of(*causes))]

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
    for size, needed in fitting.pairs(step):
        if size != needed and size.single and needed.single:
            yield size.within(needed.low, needed.low)
    for window in shapes.windows(step) if step.get("ceil_mode") else ():
        if window.stride > 1:
            up, down = window.positions(True), window.positions(False)
            yield apply("at most", up.high, down.low) if window.size.single else 0.0


def _tiny(weakness: Weakness, visit: Visit) -> Iterator[Bound]:
    value = visit.step.operand(weakness.operand)
    if value and value.direct:  # The floats inside a network have no useful bound.
        yield apply("at most", weakness.limit, abs(value.span).low)


def _exposed(weakness: Weakness, visit: Visit) -> Iterator[Bound]:
    if visit.use.exposed:
        yield 0.0


def _handed_on(weakness: Weakness, visit: Visit) -> Iterator[Bound]:
    operand = visit.step(0)
    is_open = operand.size.number is None
    if visit.use.returned and is_open and operand.direct and operand.type == visit.results[0].type:
        yield 0.0


_TRIGGERS: dict[Trigger, Callable[[Weakness, Visit], Iterable[Bound]]] = {
    "always": _always,
    "large": _large,
    "overflow": _overflow,
    "zero divisor": _zero_divisor,
    "bad index": _bad_index,
    "nan": _absent("nan"),
    "infinity": _absent("inf", "minus_inf"),
    "masked row": _absent("masked_row", "hidden_row"),
    "empty": _absent("empty"),
    "variable": _variable,
    "negative": _negative,
    "short axis": _short_axis,
    "late window": _late_window,
    "uneven": _uneven,
    "tiny": _tiny,
    "exposed": _exposed,
    "handed on": _handed_on,
}
