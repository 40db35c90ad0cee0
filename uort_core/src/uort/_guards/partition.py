"""Splits a graph between a provider and the CPU provider, if the gain is worth the hand-overs.

The nodes are put in stages, which the two run in turns: the CPU provider the even ones, and the
provider the odd ones. Each node goes in the first stage of its owner that has what it needs.

Costs are rough counts of multiplications. They only have to tell a network's body from its tail.
"""

import collections
import math
from collections.abc import Collection, Iterable, Mapping

import numpy as np

from uort._model.analysis import operators
from uort._model.analysis.flow import Findings, Visit
from uort._model.analysis.values import Value
from uort._model.cutting import Piece
from uort._model.graph import Graph

MOST_PIECES = 4
"""For the provider. The CPU provider's lie round them."""
_COST_OF_A_CALL = 500_000
_COST_OF_AN_ELEMENT = 4
_LEAST_WORK_PER_COST = 10
"""A piece must do this many times the work that calling it and passing its values takes."""
_LEAST_SHARE = 0.5
"""Of the model's work, for all the provider's pieces together."""
_OPEN_SIZE, _OPEN_RANK = 32, 2
"""What is taken for a dimension, or a number of them, that only a call will tell."""

Stages = dict[int, int]
"""By a node's place in the main graph."""


def pieces(graph: Graph, findings: Findings, kept_off: Collection[int]) -> list[Piece]:
    """Split a graph into pieces to run in order.

    `kept_off` holds the positions of the nodes that the provider may not take. The list is empty if
    what is left for the provider is not worth a split.
    """
    work: dict[int, int] = collections.Counter()
    for visit in findings.visits:
        work[visit.top] += _work(visit)
    layout = _Layout(graph, work.keys())
    stages = layout.stages(kept_off)
    totals: dict[int, int] = collections.Counter()
    for place, stage in stages.items():
        totals[stage] += work[place]

    offered = {stage: piece for stage, piece in layout.pieces(stages).items() if piece.on_provider}
    worthy = [
        stage
        for stage, piece in offered.items()
        if totals[stage] >= _LEAST_WORK_PER_COST * _crossing_cost(piece, graph, findings.values)
    ]
    chosen = sorted(worthy, key=totals.__getitem__)[-MOST_PIECES:]
    if not chosen or sum(totals[stage] for stage in chosen) < _LEAST_SHARE * sum(totals.values()):
        return []
    # The stages between two of the provider's pieces become one.
    merged = {
        stage: 2 * sum(other < stage for other in chosen) + (stage in chosen) for stage in totals
    }
    return list(layout.pieces({place: merged[stage] for place, stage in stages.items()}).values())


class _Layout:
    """Knows which node makes each value of a graph, and which values each node needs."""

    def __init__(self, graph: Graph, computing: Iterable[int]) -> None:
        """The nodes that are not `computing` make constants, and go wherever those are needed."""
        self._graph = graph
        self._reads = [node.reads for node in graph.nodes]
        self._makers = {
            name: place for place, node in enumerate(graph.nodes) for name in node.outputs if name
        }
        self._inputs = [name for name in graph.inputs if name not in graph.constants]
        self._computing, varying = set(computing), set(self._inputs)
        for place in graph.order:
            if place in self._computing or not varying.isdisjoint(self._reads[place]):
                self._computing.add(place)
                varying.update(graph.nodes[place].outputs)

    def stages(self, kept_off: Collection[int]) -> Stages:
        """Return the stage of each computing node that an output depends on."""
        needed = self._ancestors(self._graph.outputs, stop_at=())
        stages: Stages = {}
        for place in self._graph.order:
            if place in needed and place in self._computing:
                makers = (self._makers.get(name, -1) for name in self._reads[place])
                earliest = max((stages.get(maker, 0) for maker in makers), default=0)
                is_owners = earliest % 2 == (place not in kept_off)
                stages[place] = earliest if is_owners else earliest + 1
        return stages

    def pieces(self, stages: Stages) -> dict[int, Piece]:
        """Return the piece for each stage, in order."""
        graph = self._graph
        members: dict[int, list[int]] = collections.defaultdict(list)
        reads: dict[int, list[str]] = collections.defaultdict(list)
        for place, stage in stages.items():
            members[stage].append(place)
            reads[stage] += self._reads[place]

        # The CPU provider hands on the outputs that are inputs or constants, and checks the inputs
        # that nothing reads.
        read = {name for names in reads.values() for name in names}
        loose = [name for name in graph.outputs if self._makers.get(name) not in stages]
        spare = max((stage for stage in members if stage % 2 == 0), default=0)
        outputs: dict[int, list[str]] = collections.defaultdict(list)
        if unread := [*loose, *(name for name in self._inputs if name not in read)]:
            reads[spare] += unread
            outputs[spare] += loose if members[spare] else unread

        for stage, names in [*reads.items(), (-1, graph.outputs)]:
            for name in names:
                if (made_in := stages.get(self._makers.get(name, -1), stage)) != stage:
                    outputs[made_in].append(name)
        return {
            stage: self._piece(stage, members[stage], reads[stage], outputs[stage])
            for stage in sorted(reads)
        }

    def _piece(self, stage: int, members: list[int], reads: list[str], outputs: list[str]) -> Piece:
        constant_makers = self._ancestors(reads, stop_at=self._computing)
        nodes = constant_makers.union(members)
        used = dict.fromkeys(
            [*reads, *(n for place in constant_makers for n in self._reads[place])]
        )
        given = [name for name in used if self._makers.get(name) not in nodes]
        return Piece(
            on_provider=stage % 2 == 1,
            nodes=sorted(nodes),
            weights=[name for name in given if name in self._graph.constants],
            inputs=[name for name in given if name not in self._graph.constants],
            outputs=list(dict.fromkeys(outputs)),
        )

    def _ancestors(self, names: Iterable[str], stop_at: Collection[int]) -> set[int]:
        """Return the nodes that these values come from, directly or not."""
        found, pending = set(), list(names)
        while pending:
            place = self._makers.get(pending.pop())
            if place is not None and place not in found and place not in stop_at:
                found.add(place)
                pending += self._reads[place]
        return found


def _crossing_cost(piece: Piece, graph: Graph, values: Mapping[str, Value]) -> float:
    """Estimate the cost of calling a piece: infinite if a value is no NumPy array."""
    crossing = [values[n] for n in (*piece.inputs, *piece.outputs) if n not in graph.declared]
    if any(value.type not in np.sctypeDict for value in crossing):
        return math.inf
    return _COST_OF_A_CALL + _COST_OF_AN_ELEMENT * sum(map(_elements, crossing))


def _work(visit: Visit) -> int:
    """Estimate a node's work: the elements of its result, times the products summed for each."""
    step, op = visit.step, visit.step.node.op
    elements = _elements(visit.results[0])
    if op in operators.REARRANGING or op in operators.CHOOSING or op in operators.MEASURING:
        return 0
    if "Conv" in op:
        kernel = max(step.given[1:], key=_elements)
        return elements * _elements(kernel) // (kernel.dim(0).number or _OPEN_SIZE)
    if op in ("MatMul", "MatMulInteger"):
        return elements * (step(1).dim(-2).number or _OPEN_SIZE)
    # Any other operator with a matrix of weights, such as Gemm or LSTM, applies it to each row.
    matrices = [each for each in step.given if each.constant and len(each.shape or ()) > 1]
    if matrices and op not in operators.BROADCASTING and op != "DequantizeLinear":
        rows = _elements(step(0)) // (step(0).dim(-1).number or _OPEN_SIZE)
        return rows * sum(map(_elements, matrices))
    return elements


def _elements(value: Value) -> int:
    if value.shape is None:
        return int(_OPEN_SIZE**_OPEN_RANK)
    return math.prod(dim.number or _OPEN_SIZE for dim in value.shape)
