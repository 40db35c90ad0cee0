"""The benchmarks' figures, as tables and against their targets."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from statistics import geometric_mean, median

from uort._host import resources

DEFAULT, UNTUNED, TUNED = "default", "UORT", "UORT tuned"

Target = tuple[str, float, float]
"""What was measured, the figure, and the goal."""


@dataclass
class Figures:
    """What was measured of one workload. Times are lists with one entry for each round."""

    title: str
    times: dict[str, list[float]] = field(default_factory=dict)
    wrong: list[str] = field(default_factory=list)
    places: dict[str, str] = field(default_factory=dict)

    def speedup(self, name: str, over: str = DEFAULT) -> float:
        """The median ratio, over the rounds that both took part in."""
        return median(a / b for a, b in zip(self.times[over], self.times[name], strict=False))

    def cell(self, name: str) -> str:
        if name not in self.times:
            return "fails"
        return f"{self.speedup(name):.2f}{' (wrong)' * (name in self.wrong)}"

    @property
    def best_peer(self) -> str:
        return max(self.times.keys() - {UNTUNED, TUNED, *self.wrong}, key=self.speedup)

    @property
    def over_best_peer(self) -> float:
        return self.speedup(TUNED, over=self.best_peer)

    @property
    def set_up(self) -> str:
        return self.places[TUNED].replace("ExecutionProvider", "").replace("tuned: ", "")


def machine() -> str:
    return f"{resources.usable_cpus()} cores of {resources.processor()}"


def heading() -> None:
    print(f"{machine()}, onnxruntime {version('onnxruntime')}\n")


def speeds(figures: Sequence[Figures], names: Sequence[str]) -> None:
    """Print each contender's speed over the default session's."""
    rows = [
        [f.title, f"{median(f.times[DEFAULT]) * 1e3:.3g}", *map(f.cell, names)] for f in figures
    ]
    columns = ([f.speedup(name) for f in figures if name in f.times] for name in names)
    means = (f"{geometric_mean(column):.2f}" if column else "" for column in columns)
    table(["Workload", "default, ms", *names], [*rows, ["Geometric mean", "", *means]])


def targets(floors: Iterable[Target], ceilings: Iterable[Target]) -> bool:
    """Print the figures beside their targets, and say whether every one was met."""
    judged = [(what, value, f"at least {goal}", value >= goal) for what, value, goal in floors]
    judged += [(what, value, f"at most {goal}", not value > goal) for what, value, goal in ceilings]
    rows = [
        [what, f"{value:.4g}", goal, "met" if ok else "missed"] for what, value, goal, ok in judged
    ]
    table(["Measure", "Figure", "Target", ""], rows)
    return all(ok for *_, ok in judged)


def table(header: list[str], rows: Iterable[list[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print()
