"""The ten workloads under a tolerance, against reduced precision and quantisation by hand.

    python -m benchmarks.reduced [--only TEXTS] [--rounds N] [--budget SECONDS]

Each workload is tuned from an empty cache on 16 real inputs, for a cosine of 0.99. Every contender
then starts in a new process, is judged on 32 other inputs, and is timed on one of those as in
`benchmarks.speed`. A peer counts only if its worst error is within the tolerance. Those that do not
count, or are far behind, leave after three rounds. The status is 1 if a target is missed.
"""

import os
import sys
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import uort
from benchmarks import harness, peers, report
from benchmarks.harness import say
from benchmarks.real_inputs import SEEN, UNSEEN
from benchmarks.report import DEFAULT, TUNED
from benchmarks.workloads import Workload

TOLERANCE = 0.01
FIRST_ROUNDS = 3
FAR_BEHIND = 0.7


@dataclass
class Figures(report.Figures):
    errors: dict[str, list[float]] = field(default_factory=dict)
    entered: Collection[str] = ()
    tuning: float = 0
    precision: str = ""

    @property
    def beyond(self) -> int:
        return sum(error > 1.5 * TOLERANCE for error in self.errors[TUNED])

    def cell(self, name: str) -> str:
        if name not in self.times:
            return "fails" if name in self.entered else ""
        worst = f"{max(self.errors[name]):.1e}"
        return f"{self.speedup(name):.2f} ({f'**{worst}**' if name in self.wrong else worst})"

    def in_the_running(self, name: str) -> bool:
        close = self.speedup(name, over=self.best_peer) >= FAR_BEHIND
        return name in (DEFAULT, TUNED) or (close and name not in self.wrong)


def measure(workload: Workload, folder: Path, rounds: int, budget: float) -> Figures:
    out, model = Figures(workload.title), str(workload.path)
    ways = peers.ways(workload) | {TUNED: harness.ours(folder / "tuned")}
    out.entered = ways.keys()
    samples = [workload.real(index) for index in SEEN]
    env, start = uort.Environment(cache_dir=folder / "tuned"), time.perf_counter()
    result = uort.tune(model, samples, budget=budget, tolerance=TOLERANCE, metric="cosine", env=env)
    out.tuning = time.perf_counter() - start
    say(result)
    with harness.all_started(ways, model, workload.real(UNSEEN[0])) as workers:
        out.errors = peers.unseen_errors(workload, workers)
        out.wrong = [name for name, errors in out.errors.items() if max(errors) > TOLERANCE]
        first, later = range(rounds)[:FIRST_ROUNDS], range(rounds)[FIRST_ROUNDS:]
        out.times = harness.time_in_turns({name: workers[name] for name in out.errors}, first)
        staying = {name: workers[name] for name in out.times if out.in_the_running(name)}
        for name, times in harness.time_in_turns(staying, later).items():
            out.times[name] += times
        out.places[TUNED] = workers[TUNED].call("place")
        out.precision = workers[TUNED].call("precision")
    say("  ", {name: out.cell(name) for name in out.times}, out.places[TUNED])
    return out


def show(figures: list[Figures]) -> bool:
    print("Speed, and the worst error on unseen inputs: in bold where it is over the tolerance.\n")
    ran = [name for name in peers.PEERS if any(name in f.times for f in figures)]
    report.speeds(figures, [*ran[1:], TUNED])
    header = ["Workload", "Tuned set-up", "precision", "tuning, s", "over default", "best peer"]
    header += ["over best peer", "worst error", f"beyond {1.5 * TOLERANCE:g}"]
    rows = [
        [
            *(f.title, f.set_up, f.precision, f"{f.tuning:.0f}", f"{f.speedup(TUNED):.2f}"),
            *(f.best_peer, f"{f.over_best_peer:.2f}", f"{max(f.errors[TUNED]):.1e}", str(f.beyond)),
        ]
        for f in figures
    ]
    report.table(header, rows)
    tuned, over_peers = [f.speedup(TUNED) for f in figures], [f.over_best_peer for f in figures]
    floors = [
        ("Over default, geometric mean (with VNNI and bfloat16)", geometric_mean(tuned), 1.8),
        ("Over the best peer, geometric mean", geometric_mean(over_peers), 1.0),
        ("Over the best peer, lowest", min(over_peers), 0.9),
    ]
    ceilings = [
        ("Unseen inputs beyond 1.5 times the tolerance", sum(f.beyond for f in figures), 0),
        ("Seconds of tuning, highest", max(f.tuning for f in figures), 180),
    ]
    return report.targets(floors, ceilings)


def main() -> int:
    given = harness.options(__doc__, rounds=15, budget=150).parse_args()
    figures = harness.for_each(
        given.only, lambda workload, folder: measure(workload, folder, given.rounds, given.budget)
    )
    report.heading()
    return int(not show(figures))


if __name__ == "__main__":
    sys.exit(main())
