"""A table of weaknesses, held against a graph. Only a model's first start imports this."""

from collections.abc import Sequence

from uort._guards import triggers
from uort._guards.limits import Limits
from uort._model import terms
from uort._model.analysis import flow
from uort._model.graph import Node, Structure
from uort._packs.weaknesses import Weakness


def limits(table: Sequence[Weakness], model: Structure, folder: str) -> Limits:
    """What the model's inputs must keep to. `folder` holds its external data."""
    graph = model.graph
    relevant: dict[str, list[Weakness]] = {}
    found: dict[terms.Bound, tuple[Weakness, Node]] = {}
    visits, _ = flow.follow(graph, folder)
    for visit in visits:
        node = visit.step.node
        if node.op not in relevant:
            relevant[node.op] = [each for each in table if node.op in (each.operators or [node.op])]
        for weakness in relevant[node.op]:
            for condition in triggers.conditions(weakness, visit):
                if condition == 0:
                    return Limits(refusal=_refusal(weakness, node))
                if condition != 1:
                    found.setdefault(condition, (weakness, node))

    program, places = terms.flatten(found)
    sources = terms.sources(program)
    checks = [
        (places[condition], names, _diversion(weakness, node, names))
        for condition, (weakness, node) in found.items()
        for names in [sorted(sources[places[condition]] - {""})]
    ]
    inputs = [name for name in graph.inputs if name not in graph.constants]
    defaults = [name for name in graph.inputs if name in graph.constants]
    return Limits(
        program=program,
        checks=checks,
        types={name: graph.declared[name].type for name in inputs},
        defaults=defaults if model.ir_version >= 4 else [],
    )


def _refusal(weakness: Weakness, node: Node) -> str:
    if weakness.when == "always" and not weakness.operators:
        return weakness.reason
    return f"{weakness.reason}, which no limit on the inputs rules out at {_named(node)}"


def _diversion(weakness: Weakness, node: Node, names: list[str]) -> str:
    listed = " or ".join(map(repr, names))
    subject = f"the input {listed}" if names else "an input"
    effect = "needs more" if weakness.when == "large" else "may cause that"
    return f"{weakness.reason}, and {subject} {effect} at {_named(node)}"


def _named(node: Node) -> str:
    return f"the {node.op} node {node.name or next(iter(node.outputs), '')!r}"
