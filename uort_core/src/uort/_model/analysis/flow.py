"""Follows values through a graph, its subgraphs and the functions that it calls."""

from collections import ChainMap
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from typing import NamedTuple

import numpy as np

from uort._model.analysis import operators, ranges, shapes, spans, specials, values
from uort._model.analysis.spans import Basis, Span
from uort._model.analysis.values import INTEGERS, MOST_ITEMS, UNTRACED, Step, Value
from uort._model.graph import CALL, RANDOM, UNREAD, Constant, Graph, Node
from uort._model.terms import Bound, apply

Scope = MutableMapping[str, Value]


_KNOWN_DOMAINS = ("", "com.microsoft")
_DEEPEST_FOLLOWED_LOOP = 2
"""Following what a loop carries takes two passes over its body, which doubles at each level."""


class Use(NamedTuple):
    """What becomes of a node's results."""

    only_sizes: bool
    """They serve only as the sizes of other values."""
    returned: bool
    """One is an output of its graph."""
    exposed: bool
    """One after the first is put to any other use than undoing a quantisation."""


class Visit(NamedTuple):
    """A node that computes, with what it is given and what it would give if nothing wrapped."""

    step: Step
    results: list[Value]
    """Nodes that are alike in all but their names share this very list."""
    use: Use
    skipped: Bound
    """Whether a call is sure to take another branch than the node's."""
    top: int
    """The place in the main graph of the node, or of the one whose subgraph holds it."""


class Findings(NamedTuple):
    """The result of `follow`: what is known of each node and each value."""

    visits: list[Visit]
    """In order, without the nodes that the runtime folds into constants."""
    values: Mapping[str, Value]
    """Those of the main graph, by name."""


def follow(graph: Graph, folder: str) -> Findings:
    """Work out what can be known of each value. `folder` holds the model's external data."""
    names = (name for name in graph.inputs if name not in graph.constants)
    scope = {name: values.of_input(name, graph.declared[name]) for name in names}
    flow = _Flow(graph, folder)
    flow.graph(graph, scope)
    return Findings(flow.visits, scope)


class _Outcome(NamedTuple):
    """What a node gives."""

    exact: list[Value]
    wrapped: list[Value]
    """The same, once integers have wrapped round to fit their types."""
    folded: bool


class _Flow:
    """One pass over a model.

    The layers of a network are alike, so most nodes repeat an earlier one in operator, attributes
    and operands. Such a node takes over that one's outcome, which is most of why this is quick.
    """

    def __init__(self, main: Graph, folder: str) -> None:
        self.main, self.folder = main, folder
        self.visits: list[Visit] = []
        self.skipped: Bound = 0.0
        self.top = self.loops = 0
        self._values: dict[Value, Value] = {}
        self._outcomes: dict[tuple[object, ...], tuple[Step, _Outcome]] = {}

    def graph(self, graph: Graph, scope: Scope) -> list[Value]:
        for name, constant in graph.constants.items():
            scope[name] = self.shared(values.of_constant(constant, self.folder))
        seen, sizes = _uses(graph)
        outputs = set(graph.outputs)
        plainly_used = outputs.union(
            *(node.reads for node in graph.nodes if node.op not in operators.DEQUANTISING)
        )
        for place in graph.order:
            node = graph.nodes[place]
            if graph is self.main:
                self.top = place
            if node.domain not in _KNOWN_DOMAINS and node.op != CALL:
                # Another domain's `Add` need not add.
                node = node._replace(op=node.operator, domain="")
            if node.op == "Constant":
                value = values.of_constant(_constant(node), self.folder)
                scope[node.outputs[0]] = self.shared(value)
                continue
            step = Step(node, [scope.get(name) for name in node.inputs])
            if node.subgraphs:
                found = self.outcome(node, self.control(step, scope))
            else:
                found = self.computed(step, node.op == "Cast" and node.outputs[0] in sizes)
            if not found.folded:
                use = Use(
                    seen.isdisjoint(node.outputs),
                    not outputs.isdisjoint(node.outputs),
                    not plainly_used.isdisjoint(node.outputs[1:]),
                )
                self.visits.append(Visit(step, found.exact, use, self.skipped, self.top))
            for name, value in zip(node.outputs, found.wrapped, strict=False):
                if name:
                    scope[name] = value
        return [scope.get(name) or values.unknown("", Basis.DATA) for name in graph.outputs]

    def shared(self, value: Value) -> Value:
        """Return the one object that stands for all equal values."""
        return self._values.setdefault(value, value)

    def computed(self, step: Step, decides_size: bool) -> _Outcome:
        """Return the outcome of a node without subgraphs."""
        node = step.node
        form = node.op, node.domain, repr(node.attributes), len(set(node.inputs)), decides_size
        key = (form, *map(bool, node.outputs), *map(id, step.operands))
        if key not in self._outcomes:
            results = [self.result(step, place) for place in range(len(node.outputs))]
            if decides_size and not results[0].span.bounded:
                # A length that the model predicts, as of a phoneme.
                results = [results[0]._replace(span=UNTRACED)]
            # The step keeps the operands alive, so that no other value gets one of their ids.
            self._outcomes[key] = step, self.outcome(node, results)
        return self._outcomes[key][1]

    def outcome(self, node: Node, results: list[Value]) -> _Outcome:
        # The runtime folds constants, but leaves quantised weights for the provider to expand.
        folded = all(result.constant for result in results) and node.op != "DequantizeLinear"
        wrapped = [self.shared(_wrapped(result)) for result in results]
        return _Outcome(results, wrapped, folded or node.op == CALL)

    def result(self, step: Step, place: int) -> Value:
        op, constant = step.node.op, all(operand.constant for operand in step.given)
        shape = shapes.of_result(step, place)
        if op == "ConstantOfShape":
            fill = step.get("value") or Constant("float32", [1], bytes(4))
            value = values.of_constant(fill, self.folder)
            count = (shape[0].number or 0) if shape and len(shape) == 1 else 0
            items = (value.span,) * count if value.items and 0 < count <= MOST_ITEMS else None
            return value._replace(shape=shape, items=items, constant=constant)
        kind = ranges.type_of(step, place)
        items = None if place or shape is None or len(shape) > 1 else ranges.items_of(step, kind)
        span = spans.hull(*items) if items else ranges.span_of(step, place, kind)
        if shape == () and not items and kind in INTEGERS:
            items = (span,)
        cases = specials.of_result(step, kind, span, shape)
        constant = constant and op not in RANDOM and op != "Dropout"
        return Value(kind, span, shape, items, cases, constant, specials.is_direct(step))

    def control(self, step: Step, scope: Scope) -> list[Value]:
        graphs = step.node.subgraphs
        if step.node.op == CALL:
            passed = zip(graphs[0].inputs, step.operands, strict=False)
            return self.graph(graphs[0], {name: value for name, value in passed if value})
        if step.node.op == "If":
            outside, condition, branches = self.skipped, step(0).span, []
            for name, other in (("then_branch", 0.0), ("else_branch", 1.0)):
                self.skipped = apply("or", outside, condition.within(other, other))
                branches.append(self.graph(step.get(name), ChainMap({}, scope)))
            self.skipped = outside
            return [_either(*results) for results in zip(*branches, strict=True)]
        return self.loop(step, graphs[0], scope)

    def loop(self, step: Step, body: Graph, scope: Scope) -> list[Value]:
        """Follow a Loop, a Scan, or another operator that runs a body on parts of its operands."""
        fixed, rounds = [], UNTRACED
        if step.node.op == "Loop":
            # A loop that ends on a condition gives no number of rounds, or the largest integer.
            if step.operand(0) and (step(0).span.number or 0) < 2**31 - 1:
                rounds = step(0).span
            count = spans.hull(spans.ZERO, spans.subtract(rounds, spans.ONE))
            fixed = [Value("int64", count, (), (count,)), Value("bool", Span(0.0, 1.0), ())]
            start, parts = [step(place) for place in range(2, len(step.operands))], []
        else:
            states = len(step.given) - step.get("num_scan_inputs", len(step.given))
            start, parts = step.given[:states], [_vague(part) for part in step.given[states:]]

        def run(carried: list[Value]) -> list[Value]:
            inner = dict(zip(body.inputs, fixed + carried + parts, strict=False))
            return self.graph(body, ChainMap(inner, scope))[bool(fixed) :]

        # What one round makes of any value bounds what every round after the first is given.
        carried = [
            values.unknown(value.type, Basis.DATA)._replace(specials=value.specials)
            for value in start
        ]
        self.loops += 1
        if self.loops <= _DEEPEST_FOLLOWED_LOOP:
            before = len(self.visits)
            after = run(carried)
            del self.visits[before:]
            carried = [_vague(_either(*pair)) for pair in zip(start, after, strict=False)]
        for place, step_size in _counters(body, len(fixed), scope, self.folder):
            if place < len(start):
                travel = spans.hull(spans.ZERO, spans.multiply(step_size, rounds))
                span = spans.add(start[place].span, travel).at_least(Basis.LOOSE)
                carried[place] = start[place]._replace(span=span, items=None, constant=False)
        results = run(carried)
        self.loops -= 1
        ends = [_either(*pair) for pair in zip(start, results, strict=False)]
        return [_vague(value) for value in ends + results[len(start) :]]


def _counters(
    body: Graph, skip: int, scope: Mapping[str, Value], folder: str
) -> Iterator[tuple[int, Span]]:
    """The carried values to which each round adds a constant: their places, and that constant."""
    makers = {name: node for node in body.nodes for name in node.outputs}
    carried = zip(body.inputs[skip:], body.outputs[bool(skip) :], strict=False)
    for place, (given, returned) in enumerate(carried):
        node = makers.get(returned)
        while node and node.op == "Identity":
            returned = node.inputs[0]
            node = makers.get(returned)
        if returned == given:
            yield place, spans.ZERO
        elif node and node.op == "Add" and node.inputs.count(given) == 1:
            other = node.inputs[node.inputs[0] == given]
            maker = makers.get(other)
            constant = (
                _constant(maker) if maker and maker.op == "Constant" else body.constants.get(other)
            )
            if value := values.of_constant(constant, folder) if constant else scope.get(other):
                yield place, value.span


def _uses(graph: Graph) -> tuple[set[str], set[str]]:
    """Return the values whose elements reach an output, and those whose elements decide a size."""
    seen = set(graph.outputs)
    sizes: set[str] = set()
    for place in reversed(graph.order):
        node = graph.nodes[place]
        for subgraph in node.subgraphs:
            seen.update(subgraph.captured)
        if node.op in operators.MEASURING:
            continue
        others = node.inputs
        if places := operators.SIZE_OPERANDS.get(node.op):
            others = [name for at, name in enumerate(node.inputs) if at not in places]
            sizes.update(name for at, name in enumerate(node.inputs) if at in places)
        if not seen.isdisjoint(node.outputs):
            seen.update(node.inputs if node.op == "Range" else others)
        if not sizes.isdisjoint(node.outputs):
            sizes.update(others)
    return seen, sizes


def _constant(node: Node) -> Constant:
    for name, value in node.attributes.items():
        if isinstance(value, Constant):
            return value
        if name.startswith(("value_int", "value_float")) and value != UNREAD:
            array = np.array(value, "int64" if "int" in name else "float32")
            return Constant(array.dtype.name, list(array.shape), array.tobytes())
    return Constant("", [], None)


def _wrapped(value: Value) -> Value:
    """Widen an integer value that may overflow to the whole range of its type."""
    span, ends = value.span, INTEGERS.get(value.type)
    if ends is None or (span.basis < Basis.DATA and value.type in ("int32", "int64")):
        return value  # Sizes fit.
    fits = span.within(*ends)
    if fits == 1:
        return value
    low, high = (apply("if", fits, *pair) for pair in zip(span[:2], ends, strict=True))
    span = Span(low, high, span.basis)
    return value._replace(span=span, items=value.items and (span,) * len(value.items))


def _either(*choices: Value) -> Value:
    shape = None
    known: Sequence[values.Shape] = [each.shape for each in choices if each.shape is not None]
    if len(known) == len(choices) and len(set(map(len, known))) == 1:
        shape = tuple(spans.hull(*dims) for dims in zip(*known, strict=True))
    span = spans.hull(*(each.span for each in choices)).at_least(Basis.LOOSE)
    return Value(choices[0].type, span, shape, None, specials.merged([c.specials for c in choices]))


def _vague(value: Value) -> Value:
    """Forget a value's shape, and keep what is known of its elements."""
    return Value(value.type, value.span, specials=value.specials)
