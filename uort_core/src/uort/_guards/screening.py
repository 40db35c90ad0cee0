"""Applies a provider's proved operators and its weaknesses to a graph, to find its `Limits`.

Only a model's first start imports this. `guards.screen` stores what it finds.
"""

import collections
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from uort._guards import partition, proofs, traits, triggers
from uort._guards.limits import Cut, Limits
from uort._model import terms
from uort._model.analysis import flow
from uort._model.analysis.flow import Findings, Visit
from uort._model.cutting import Piece
from uort._model.graph import Node, Structure
from uort._model.terms import Bound
from uort._packs.weaknesses import Weakness

_MOST_NAMED = 3
"""How many nodes a note names for one reason."""


class _Assessment(NamedTuple):
    """What a provider's proved operators and weaknesses say of one node."""

    objection: str | None
    """Why it stays on the CPU provider, if it does."""
    risks: list[tuple[Bound, Weakness]]
    """For each of its weaknesses, a condition on a call under which it is safe."""


class _Objection(NamedTuple):
    """Why a node stays on the CPU provider."""

    reason: str
    node: Node


def limits(
    table: Sequence[Weakness], proved: proofs.Proofs | None, model: Structure, folder: str
) -> Limits:
    """Work out which nodes the provider may take, and on which inputs.

    With `proved` as None it takes every node, less its weaknesses. `folder` holds the model's
    external data.
    """
    graph = model.graph
    findings = flow.follow(graph, folder)
    visits = [visit for visit in findings.visits if visit.skipped != 1]
    judge = _Judge(table, proved, model.opsets)
    objections: dict[int, _Objection] = {}
    for visit in visits:
        if reason := judge.assess(visit).objection:
            objections.setdefault(visit.top, _Objection(reason, visit.step.node))

    cut = None
    if objections:
        pieces = partition.pieces(graph, findings, objections.keys())
        if not pieces:
            return Limits(refusal=_notes([objections[min(objections)]])[0])
        cut = _cut(pieces, findings, objections.values())
        taken = {place for piece in pieces if piece.on_provider for place in piece.nodes}
        visits = [visit for visit in visits if visit.top in taken]

    program, checks = _checks(visits, judge)
    inputs = [name for name in graph.inputs if name not in graph.constants]
    defaults = [name for name in graph.inputs if name in graph.constants]
    return Limits(
        cut=cut,
        program=program,
        checks=checks,
        types={name: graph.declared[name].type for name in inputs},
        defaults=defaults if model.ir_version >= 4 else [],
    )


class _Judge:
    """Assesses nodes, and those that are alike only once."""

    def __init__(
        self, table: Sequence[Weakness], proved: proofs.Proofs | None, opsets: Mapping[str, int]
    ) -> None:
        self._table, self._proved, self._opsets = table, proved, opsets
        self._by_operator: dict[str, list[Weakness]] = {}
        self._known: dict[tuple[int, flow.Use, Bound], _Assessment] = {}

    def assess(self, visit: Visit) -> _Assessment:
        key = id(visit.results), visit.use, visit.skipped
        if key not in self._known:
            risks = [
                (condition, weakness)
                for weakness in self._weaknesses(visit.step.node)
                for condition in triggers.conditions(weakness, visit)
            ]
            # In a branch, even a certain risk is only a reason to divert the calls that take it.
            certain = (weakness for condition, weakness in risks if condition == visit.skipped == 0)
            objection = next(map(_unguardable, certain), None) or self._unproved(visit)
            self._known[key] = _Assessment(objection, risks)
        return self._known[key]

    def _weaknesses(self, node: Node) -> list[Weakness]:
        if node.op not in self._by_operator:
            # A weakness of all operators is found in the nodes inside a subgraph.
            unnamed = () if node.subgraphs else (node.op,)
            names = {node.op, node.op.rpartition(".")[2]}
            self._by_operator[node.op] = [
                each for each in self._table if not names.isdisjoint(each.operators or unnamed)
            ]
        return self._by_operator[node.op]

    def _unproved(self, visit: Visit) -> str | None:
        node = visit.step.node
        # What a provider has compiled, no other can run.
        if self._proved is None or node.op == "EPContext":
            return None
        opset = self._opsets.get(node.domain, 0)
        return proofs.objection(self._proved, node.operator, opset, traits.of_node(visit))


def _unguardable(weakness: Weakness) -> str:
    if weakness.when == "always":
        return weakness.reason
    return f"{weakness.reason}, which no limit on the inputs rules out"


def _checks(
    visits: Iterable[Visit], judge: _Judge
) -> tuple[terms.Program, list[tuple[int, str, str]]]:
    """Return the program that evaluates the safety conditions, and each one's reason."""
    first: dict[Bound, tuple[Weakness, Node]] = {}
    for visit in visits:
        for condition, weakness in judge.assess(visit).risks:
            if visit.skipped != 0:
                condition = terms.apply("or", condition, visit.skipped)
            first.setdefault(condition, (weakness, visit.step.node))
    program, places = terms.flatten(first)
    checks = []
    for condition, (weakness, node) in first.items():
        effect = "needs more" if weakness.when == "large" else "may cause that"
        checks.append((places[condition], weakness.reason, f"{effect} at {node.label}"))
    return program, checks


def _cut(pieces: list[Piece], findings: Findings, objections: Iterable[_Objection]) -> Cut:
    made = {name for piece in pieces for name in piece.outputs}
    crossing = {}
    for name in (name for piece in pieces for name in piece.inputs if name in made):
        value = findings.values[name]
        crossing[name] = value.type, None if value.shape is None else len(value.shape)
    notes = [f"Left to the CPU provider, as {note}" for note in _notes(objections)]
    return Cut(pieces, crossing, notes)


def _notes(objections: Iterable[_Objection]) -> list[str]:
    """Return a phrase for each reason, which names the first few nodes that it holds for."""
    nodes = collections.defaultdict(list)
    for reason, node in objections:
        nodes[reason].append(node.label)
    notes = []
    for reason, labels in nodes.items():
        more = f" and {len(labels) - _MOST_NAMED} more" if len(labels) > _MOST_NAMED else ""
        notes.append(f"{reason}, at {', '.join(labels[:_MOST_NAMED])}{more}")
    return notes
