"""The ten workloads in float32 with four threads calling one session.

    python -m benchmarks.callers [--only TEXTS] [--rounds N] [--budget SECONDS]

Each workload is tuned for four callers from an empty cache, on another input than the one that is
timed. Every contender starts in a new process, and has its outputs checked while each thread sends
an input of its own. A figure is the median over the rounds of the ratio of its calls a second to
the default session's. The status is 1 if a target is missed.
"""

import os
import sys
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np

import uort
from benchmarks import harness, report
from benchmarks.contenders import OPENVINO
from benchmarks.harness import BURST, LIMIT, ours, peer, say
from benchmarks.real_inputs import SEEN, UNSEEN
from benchmarks.report import DEFAULT, TUNED, UNTUNED
from benchmarks.workloads import Workload

CALLERS = 4
SECONDS, CALLS = 0.3, 6
"""A turn lasts at least this long, and as long as this many calls of the default session."""

STREAMS = {"provider": OPENVINO, "options": {"load_config": {"CPU": {"NUM_STREAMS": "2"}}}}
PEERS = {
    DEFAULT: peer("default"),
    "one thread a call": peer(
        "by_hand", provider="CPUExecutionProvider", session={"intra_op_num_threads": 1}
    ),
    "two streams": peer("by_hand", **STREAMS),
    "two streams, fixed": peer("by_hand", fixed=True, **STREAMS),
}
NAMES = [*PEERS, UNTUNED, TUNED]


@dataclass
class Figures(report.Figures):
    """Here a time is the inverse of the calls a second."""

    latencies: dict[str, list[float]] = field(default_factory=dict)

    def load(self, name: str) -> str:
        if name not in self.times:
            return "fails"
        middle, tail = np.percentile(self.latencies[name], [50, 95]) * 1e3
        return f"{1 / np.median(self.times[name]):.1f} ({middle:.4g} / {tail:.4g})"


def measure(workload: Workload, folder: Path, rounds: int, budget: float) -> Figures:
    out, model = Figures(workload.title), str(workload.path)
    env = uort.Environment(cache_dir=folder / "tuned")
    say(uort.tune(model, workload.real(SEEN[0]), budget=budget, callers=CALLERS, env=env))
    ways = PEERS | {UNTUNED: ours(folder / "untuned"), TUNED: ours(folder / "tuned")}
    feeds = [workload.real(index) for index in UNSEEN[:CALLERS]]
    with harness.all_started(ways, model, feeds[0]) as workers:
        wanted = [workers[DEFAULT].call("outputs", feed, timeout=LIMIT) for feed in feeds]
        for name, worker in workers.items():
            got = worker.call("outputs_together", feeds, timeout=LIMIT)
            if not all(map(harness.is_right, got, wanted)):
                out.wrong.append(name)
        seconds = max(SECONDS, CALLS * workers[DEFAULT].call("time", BURST, timeout=LIMIT))
        turns = harness.in_turns(
            workers,
            range(rounds),
            lambda name: workers[name].call("time_together", CALLERS, seconds, timeout=LIMIT),
        )
        out.places[TUNED] = workers[TUNED].call("place")
    for name, found in turns.items():
        out.times[name] = [elapsed / len(latencies) for elapsed, latencies in found]
        out.latencies[name] = [latency for _, latencies in found for latency in latencies]
    say("  ", {name: out.cell(name) for name in out.times}, out.places[TUNED])
    return out


def show(figures: list[Figures]) -> bool:
    report.speeds(figures, NAMES[1:])
    print("Calls a second, with the median and 95th-percentile latency in ms.\n")
    report.table(["Workload", *NAMES], ([f.title, *map(f.load, NAMES)] for f in figures))
    rows = ([f.title, f.set_up, f.best_peer, f"{f.over_best_peer:.2f}"] for f in figures)
    report.table(["Workload", "Tuned set-up", "best peer", "over best peer"], rows)
    tuned, over_peers = [f.speedup(TUNED) for f in figures], [f.over_best_peer for f in figures]
    floors = [
        ("Tuned over default, geometric mean", geometric_mean(tuned), 1.4),
        ("Tuned over the best peer, geometric mean", geometric_mean(over_peers), 0.97),
    ]
    wrong = sum(len({UNTUNED, TUNED} & {*f.wrong}) for f in figures)
    return report.targets(floors, [("Wrong outputs from UORT", wrong, 0)])


def main() -> int:
    given = harness.options(__doc__, rounds=9, budget=120).parse_args()
    figures = harness.for_each(
        given.only, lambda workload, folder: measure(workload, folder, given.rounds, given.budget)
    )
    report.heading()
    return int(not show(figures))


if __name__ == "__main__":
    sys.exit(main())
