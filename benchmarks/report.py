"""The speed benchmark's figures: as tables, against their targets, and as the README's chart."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean, median

from uort._host import resources

DEFAULT, UNTUNED, TUNED = "default", "UORT", "UORT tuned"


@dataclass
class Figures:
    """What was measured of one workload. Times are lists with one entry for each round."""

    title: str
    times: dict[str, list[float]] = field(default_factory=dict)
    wrong: list[str] = field(default_factory=list)
    places: dict[str, str] = field(default_factory=dict)
    first_starts: dict[str, list[float]] = field(default_factory=dict)
    later_starts: dict[str, list[float]] = field(default_factory=dict)
    memory: dict[str, int] = field(default_factory=dict)

    def speedup(self, name: str, over: str = DEFAULT) -> float:
        return median(a / b for a, b in zip(self.times[over], self.times[name], strict=True))

    def best(self, prefixes: tuple[str, ...]) -> str:
        """The fastest contender of some family, right or wrong."""
        return max((name for name in self.times if name.startswith(prefixes)), key=self.speedup)

    @property
    def over_best_peer(self) -> float:
        peers = self.times.keys() - {UNTUNED, TUNED, *self.wrong}
        return self.speedup(TUNED, over=max(peers, key=self.speedup))

    @property
    def memory_ratio(self) -> float:
        return self.memory[TUNED] / self.memory["by hand"] if self.memory else float("nan")


def machine() -> str:
    return f"{resources.usable_cpus()} cores of {resources.processor()}"


def show(figures: Sequence[Figures]) -> bool:
    """Print the tables, and say whether every target was met."""
    names = list(dict.fromkeys(name for f in figures for name in f.times if name != DEFAULT))
    rows = [
        [f.title, f"{median(f.times[DEFAULT]) * 1e3:.3g}", *(_cell(f, name) for name in names)]
        for f in figures
    ]
    means = [geometric_mean(f.speedup(n) for f in figures if n in f.times) for n in names]
    rows.append(["Geometric mean", "", *(f"{mean:.2f}" for mean in means)])
    _table(["Workload", "default, ms", *names], rows)

    rows = [
        [
            f.title,
            f.places[TUNED].replace("ExecutionProvider", "").replace("tuned: ", ""),
            f"{f.over_best_peer:.2f}",
            f"{f.memory_ratio:.2f}",
            *(_start(starts) for starts in (f.first_starts, f.later_starts)),
        ]
        for f in figures
    ]
    titles = ["Tuned set-up", "over best peer", "memory", "first session, ms", "later session, ms"]
    _table(["Workload", *titles], rows)

    tuned, untuned = ([f.speedup(name) for f in figures] for name in (TUNED, UNTUNED))
    peers = [f.over_best_peer for f in figures]
    floors = [
        ("Tuned over default, geometric mean", geometric_mean(tuned), 1.2),
        ("Tuned over the best peer, lowest", min(peers), 0.95),
        ("Tuned over the best peer, geometric mean", geometric_mean(peers), 1.0),
        ("Untuned over default, lowest", min(untuned), 0.9),
        ("Untuned over default, geometric mean", geometric_mean(untuned), 1.1),
    ]
    ceilings = [
        ("Second start, first session, highest", max(_ratio(f.first_starts) for f in figures), 1.2),
        ("Second start, later session, highest", max(_ratio(f.later_starts) for f in figures), 1.2),
        ("Tuned memory over by hand, highest", max(f.memory_ratio for f in figures), 1.15),
        ("Wrong outputs from UORT", sum(len({UNTUNED, TUNED} & {*f.wrong}) for f in figures), 0),
    ]
    judged = [(what, value, f"at least {goal}", value >= goal) for what, value, goal in floors]
    judged += [(what, value, f"at most {goal}", not value > goal) for what, value, goal in ceilings]
    rows = [
        [what, f"{value:.4g}", goal, "met" if ok else "missed"] for what, value, goal, ok in judged
    ]
    _table(["Measure", "Figure", "Target", ""], rows)
    return all(ok for *_, ok in judged)


def chart(figures: Sequence[Figures], path: Path) -> None:
    """Draw each workload's speed-ups as a group of bars."""
    from matplotlib import pyplot

    series = {
        "openvino package": ("#c9ccd1", lambda f: f.best(("openvino",))),
        "OpenVINO plugin by hand": ("#8d949e", lambda f: f.best(("plugin",))),
        "UORT, no tuning": ("#7fb2e5", lambda f: UNTUNED),
        "UORT, tuned": ("#1560bd", lambda f: TUNED),
    }
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    figure, axes = pyplot.subplots(figsize=(9.5, 3.4), layout="constrained")
    for index, (label, (colour, pick)) in enumerate(series.items()):
        values = [f.speedup(pick(f)) for f in figures]
        values.append(geometric_mean(values))
        places = [at + (index - 1.5) * 0.2 for at in range(len(values))]
        bars = axes.bar(places, values, 0.19, color=colour, label=label)
    axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=8, color=colour)
    titles = [*(f.title for f in figures), "Geometric mean"]
    axes.set_xticks(range(len(titles)), ["\n".join(title.rsplit(" ", 1)) for title in titles])
    axes.axhline(1, color="black", linewidth=0.8, label="default onnxruntime")
    axes.margins(y=0.15)
    axes.set_ylabel("Speed (higher is better)")
    axes.set_title(
        f"{machine()}, float32. Peers show the better of open and fixed shapes.", loc="left"
    )
    axes.legend(frameon=False, loc="upper right")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def _cell(figures: Figures, name: str) -> str:
    if name not in figures.times:
        return "fails"
    return f"{figures.speedup(name):.2f}{' (wrong)' * (name in figures.wrong)}"


def _ratio(starts: dict[str, list[float]]) -> float:
    return median(starts[UNTUNED]) / median(starts[DEFAULT])


def _start(starts: dict[str, list[float]]) -> str:
    return f"{median(starts[UNTUNED]) * 1e3:.0f} / {median(starts[DEFAULT]) * 1e3:.0f}"


def _table(header: list[str], rows: Iterable[list[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print()
