"""The few facts about a model that sessions need, small enough to remember."""

from dataclasses import dataclass, field

from uort._model import integers
from uort._model.graph import DOUBLE, Graph

_RANDOM = {
    *("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"),
    *("Bernoulli", "Multinomial"),
}
_SELECTING = {"ArgMax", "ArgMin", "TopK", "NonMaxSuppression", "BeamSearch", "GreedySearch"}


@dataclass(frozen=True)
class Facts:
    """The defaults describe a model that UORT cannot read, such as one in the `.ort` format."""

    ir_version: int = 0
    opsets: dict[str, int] = field(default_factory=dict)
    dims: dict[str, list[int | str | None]] = field(default_factory=dict)
    """Each input's dimensions."""
    nodes: int = 0
    random: bool = False
    selects: bool = False
    """Whether it picks indices by comparing values, so that a near-tie can change an output."""
    float64: bool = False
    integer_limits: dict[str, int] = field(default_factory=dict)
    precompiled: bool = False
    external_files: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, graph: Graph) -> "Facts":
        """Sum up a graph."""
        ops = {node.op for node in graph.nodes}
        trains = any(node.op == "Dropout" and len(node.inputs) > 2 for node in graph.nodes)
        return cls(
            ir_version=graph.ir_version,
            opsets=graph.opsets,
            dims={name: value.dims for name, value in graph.inputs.items()},
            nodes=len(graph.nodes),
            random=trains or bool(ops & _RANDOM),
            selects=bool(ops & _SELECTING),
            float64=DOUBLE in graph.element_types,
            integer_limits=integers.limits(graph),
            precompiled="EPContext" in ops,
            external_files=sorted(graph.external_files),
        )
