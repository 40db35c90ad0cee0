"""Whether tuning finds an equally good set-up every time.

    python -m benchmarks.repeat [--only TEXTS] [--runs N] [--rounds N] [--budget SECONDS]

Each workload is tuned ten times, from an empty cache each time. The distinct winners and the
default session are then timed in turns on another input, as in `benchmarks.speed`. The status is 1
if any run's winner is more than 5% behind the best of them.
"""

import argparse
import collections
import os
import sys
from dataclasses import dataclass, field
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import uort
from benchmarks import harness, report
from benchmarks.harness import say
from benchmarks.real_inputs import SEEN, UNSEEN
from benchmarks.report import DEFAULT
from benchmarks.workloads import Workload

ONLY = "OCR detector,OCR recogniser,OCR classifier"


@dataclass
class Figures(report.Figures):
    wins: collections.Counter[str] = field(default_factory=collections.Counter)

    def of_best(self, name: str) -> float:
        """A winner that cannot run has no speed."""
        best = max(self.times, key=self.speedup)
        return self.speedup(name, over=best) if name in self.times else 0


def measure(workload: Workload, folder: Path, given: argparse.Namespace) -> Figures:
    out, model = Figures(workload.title), str(workload.path)
    ways = {DEFAULT: harness.peer("default")}
    for run in range(given.runs):
        env = uort.Environment(cache_dir=folder / str(run))
        result = uort.tune(model, workload.real(SEEN[0]), budget=given.budget, env=env)
        say(f"Run {run + 1} of {given.runs}\n{result}")
        name = f"{result.winner.provider.removesuffix('ExecutionProvider')} ({result.winner.label})"
        out.wins[name] += 1
        ways.setdefault(name, harness.ours(folder / str(run)))
    with harness.all_started(ways, model, workload.real(UNSEEN[0])) as workers:
        out.times = harness.time_in_turns(workers, range(given.rounds))
    say("  ", {name: out.cell(name) for name in ways})
    return out


def main() -> int:
    parser = harness.options(__doc__, rounds=45, budget=15, only=ONLY)
    parser.add_argument("--runs", type=int, default=10, help="how often to tune each workload")
    given = parser.parse_args()
    figures = harness.for_each(
        given.only, lambda workload, folder: measure(workload, folder, given)
    )
    report.heading()
    rows = [
        [f.title, name, str(count), f.cell(name), f"{f.of_best(name):.3f}"]
        for f in figures
        for name, count in f.wins.most_common()
    ]
    report.table(["Workload", "Winner", "runs", "over default", "over the best"], rows)
    lowest = min(f.of_best(name) for f in figures for name in f.wins)
    return int(not report.targets([("A run's winner over the best, lowest", lowest, 0.95)], []))


if __name__ == "__main__":
    sys.exit(main())
