"""The few facts about a model that sessions need, small enough to remember."""

from dataclasses import dataclass, field
from typing import ClassVar

from uort._model.graph import CALL, Constant, Graph, Node, Structure

_RANDOM = {
    *("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"),
    *("Bernoulli", "Multinomial"),
}
_SELECTING = {"ArgMax", "ArgMin", "TopK", "NonMaxSuppression", "BeamSearch", "GreedySearch"}


@dataclass(frozen=True)
class Facts:
    """The defaults describe a model that UORT cannot read, such as one in the `.ort` format."""

    FORMAT: ClassVar[int] = 3
    """Part of a stored record's key. Raise it when a field comes, goes or changes its meaning."""

    ir_version: int = 0
    opsets: dict[str, int] = field(default_factory=dict)
    dims: dict[str, list[int | str | None]] = field(default_factory=dict)
    """Each input's dimensions."""
    nodes: int = 0
    random_outputs: list[str] = field(default_factory=list)
    """The outputs that depend on a random operator."""
    selects: bool = False
    """Whether it picks indices by comparing values, so that a near-tie can change an output."""
    precompiled: bool = False
    external_files: list[str] = field(default_factory=list)

    @property
    def dynamic(self) -> bool:
        """Whether an input's size can vary."""
        return not all(isinstance(dim, int) for shape in self.dims.values() for dim in shape)

    @classmethod
    def of(cls, model: Structure) -> "Facts":
        """Sum up a model."""
        graph = model.graph
        ops = [node.op for node in graph.walk()]
        inputs = [name for name in graph.inputs if name not in graph.constants]
        random = _random_outputs(graph, set(), set())
        return cls(
            ir_version=model.ir_version,
            opsets=model.opsets,
            dims={name: graph.declared[name].dims or [] for name in inputs},
            nodes=len(ops),
            random_outputs=[name for at, name in enumerate(graph.outputs) if at in random],
            selects=not _SELECTING.isdisjoint(ops),
            precompiled="EPContext" in ops,
            external_files=sorted(model.external_files),
        )


def _random_outputs(graph: Graph, random: set[str], false: set[str]) -> set[int]:
    """Which outputs are random, given the names of the random values and the false constants."""
    random = set(random)
    false = false | {n for n, c in graph.constants.items() if _is_false(c)} - set(graph.inputs)
    for node in graph.nodes:
        if node.op == "Constant" and _is_false(node.attributes.get("value")):
            false.update(node.outputs)
        places = _random_results(node, random, false)
        random.update(name for at, name in enumerate(node.outputs) if name and at in places)
    return {at for at, name in enumerate(graph.outputs) if name in random}


def _random_results(node: Node, random: set[str], false: set[str]) -> set[int]:
    if node.op == CALL:
        (body,) = node.subgraphs
        passed = list(zip(body.inputs, node.inputs, strict=False))
        inside = ({own for own, name in passed if name in names} for names in (random, false))
        return _random_outputs(body, *inside)
    within = {at for graph in node.subgraphs for at in _random_outputs(graph, random, false)}
    trains = node.op == "Dropout" and not false.issuperset(filter(None, node.inputs[2:]))
    # A loop's results feed its next round, so only the branches of an If keep them apart.
    spreads = node.op in _RANDOM or trains or (within and node.op != "If")
    return set(range(len(node.outputs))) if spreads or random.intersection(node.inputs) else within


def _is_false(value: object) -> bool:
    return isinstance(value, Constant) and value.type == "bool" and value.content in (b"\0", [0])
