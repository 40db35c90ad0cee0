"""The README's chart, from the figures that `benchmarks.speed` and `benchmarks.reduced` saved.

python -m benchmarks.chart [--output FILE]
"""

import argparse
import sys
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from matplotlib import pyplot

from benchmarks import report
from benchmarks.report import TUNED, UNTUNED
from benchmarks.workloads import WORKLOADS

PANELS = {
    "speed": (
        "Float32. Peers show the better of open and fixed shapes.",
        {
            "openvino": ("openvino package", "#c9ccd1"),
            "plugin": ("OpenVINO plugin by hand", "#8d949e"),
            UNTUNED: ("UORT, no tuning", "#7fb2e5"),
            TUNED: ("UORT, tuned", "#1560bd"),
        },
    ),
    "reduced": (
        "Tuned for a cosine of 0.99, and timed on real inputs that tuning did not see.",
        {
            "by hand": ("the best by hand within the tolerance", "#8d949e"),
            TUNED: ("UORT, tuned with a tolerance", "#0b3d7a"),
        },
    ),
}
"""For each benchmark, its panel's title, and the label and colour of each of its series."""


def panel(axes: Any, saved: dict[str, Any], title: str, series: dict[str, tuple[str, str]]) -> None:
    """Draw each workload's speed-ups as a group of bars."""
    width = min(0.8 / len(series), 0.3)
    for index, (key, (label, colour)) in enumerate(series.items()):
        values = [saved[w.title]["speeds"][key] for w in WORKLOADS]
        values.append(geometric_mean(values))
        places = [at + (index - (len(series) - 1) / 2) * width for at in range(len(values))]
        bars = axes.bar(places, values, width - 0.01, color=colour, label=label)
    axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=8, color=colour)
    titles = [*(w.title for w in WORKLOADS), "Geometric mean"]
    axes.set_xticks(range(len(titles)), ["\n".join(title.rsplit(" ", 1)) for title in titles])
    axes.axhline(1, color="black", linewidth=0.8, label="default onnxruntime")
    axes.margins(y=0.25)
    axes.set_ylabel("Speed (higher is better)")
    machines = sorted({entry["machine"] for entry in saved.values()})
    axes.set_title(f"{title}\nOn {' and '.join(machines)}.", loc="left")
    axes.legend(frameon=False, loc="upper right", ncols=len(series) + 1, fontsize=8)
    axes.spines[["top", "right"]].set_visible(False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    readmes = Path(__file__).parents[1] / "docs/images/speed.svg"
    parser.add_argument("--output", type=Path, default=readmes)
    path = parser.parse_args().output
    saved = {benchmark: report.saved(benchmark) for benchmark in PANELS}
    for benchmark, found in saved.items():
        if missing := ",".join(w.title for w in WORKLOADS if w.title not in found):
            sys.exit(f'first run: python -m benchmarks.{benchmark} --only "{missing}"')
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    figure, panels = pyplot.subplots(len(PANELS), figsize=(9.5, 6.2), layout="constrained")
    for axes, (benchmark, (title, series)) in zip(panels, PANELS.items(), strict=True):
        panel(axes, saved[benchmark], title, series)
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


if __name__ == "__main__":
    main()
