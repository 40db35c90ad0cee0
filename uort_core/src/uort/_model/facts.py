"""The few facts about a model that sessions need, small enough to remember."""

from dataclasses import dataclass, field
from typing import ClassVar, Literal

from uort._model.graph import CALL, RANDOM, Constant, Graph, Node, Structure, type_name

_SELECTING = {"ArgMax", "ArgMin", "TopK", "NonMaxSuppression", "BeamSearch", "GreedySearch"}
_COARSE: tuple[Literal["bfloat16", "float16"], ...] = ("bfloat16", "float16")


@dataclass(frozen=True)
class Facts:
    """The facts about one model. The defaults are for one that UORT cannot read, such as `.ort`."""

    FORMAT: ClassVar[int] = 5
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
    precision: Literal["float32", "float16", "bfloat16"] = "float32"
    """The coarsest type that it computes in. Weights that are only cast up do not count."""
    quantises: bool = False
    """Whether it quantises activations, so that a rounding step can move one by a whole step."""
    precompiled: bool = False
    external_files: list[str] = field(default_factory=list)

    @property
    def dynamic(self) -> bool:
        """Whether an input's size can vary."""
        return not all(isinstance(dim, int) for shape in self.dims.values() for dim in shape)

    @classmethod
    def of(cls, model: Structure) -> "Facts":
        """Work out the facts from a model's graph."""
        graph = model.graph
        ops = [node.op for node in graph.walk()]
        inputs = [name for name in graph.inputs if name not in graph.constants]
        random = _random_outputs(graph, set(), set())
        types = _computed_types(graph)
        return cls(
            ir_version=model.ir_version,
            opsets=model.opsets,
            dims={name: graph.declared[name].dims or [] for name in inputs},
            nodes=len(ops),
            random_outputs=[name for at, name in enumerate(graph.outputs) if at in random],
            selects=not _SELECTING.isdisjoint(ops),
            precision=next((kind for kind in _COARSE if kind in types), "float32"),
            quantises=any(op.startswith(("QuantizeLinear", "DynamicQuantize")) for op in ops),
            precompiled="EPContext" in ops,
            external_files=sorted(model.external_files),
        )


def _computed_types(graph: Graph) -> set[str]:
    """Those of the inputs, the outputs, the casts, and the constants that are not only cast."""
    stored = {name: constant.type for name, constant in graph.constants.items()}
    types = {value.type for name, value in graph.declared.items() if name not in stored}
    used: set[str] = set()
    for node in graph.walk():
        for subgraph in node.subgraphs:
            stored |= {name: constant.type for name, constant in subgraph.constants.items()}
        if isinstance(value := node.attributes.get("value"), Constant):
            stored |= dict.fromkeys(node.outputs, value.type)
        if node.op == "Cast" and isinstance(to := node.attributes.get("to"), int):
            types.add(type_name(to))
        else:
            used.update(node.inputs)
    return types | {kind for name, kind in stored.items() if name in used}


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
    spreads = node.op in RANDOM or trains or (within and node.op != "If")
    return set(range(len(node.outputs))) if spreads or random.intersection(node.inputs) else within


def _is_false(value: object) -> bool:
    return isinstance(value, Constant) and value.type == "bool" and value.content in (b"\0", [0])
