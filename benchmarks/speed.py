"""The ten workloads on every way to run them, side by side.

    python -m benchmarks.speed [--only TEXTS] [--rounds N] [--budget SECONDS]

Each workload starts from an empty cache, and is tuned on another input than the one that is timed.
Every contender then starts in a new process, and has its outputs checked against the default
session's. Each round times a burst of calls on all of them, in a new random order. A figure is the
median over the rounds of the ratio to the default session. The status is 1 if a target is missed.
"""

import json
import os
import sys
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import uort
from benchmarks import harness, report
from benchmarks.contenders import OPENVINO
from benchmarks.harness import BURST, LIMIT, Way, ours, peer, say, started
from benchmarks.report import DEFAULT, TUNED, UNTUNED
from benchmarks.workloads import WORKLOADS, Workload

STARTS = 5


@dataclass
class Figures(report.Figures):
    first_starts: dict[str, list[float]] = field(default_factory=dict)
    later_starts: dict[str, list[float]] = field(default_factory=dict)
    memory: dict[str, int] = field(default_factory=dict)

    @property
    def memory_ratio(self) -> float:
        return self.memory[TUNED] / self.memory["by hand"] if self.memory else float("nan")


def ways(folder: Path) -> dict[str, Way]:
    found = {DEFAULT: peer("default")}
    for fixed, suffix in ((False, ""), (True, ", fixed")):
        found[f"plugin{suffix}"] = peer("by_hand", provider=OPENVINO, fixed=fixed)
        found[f"openvino{suffix}"] = peer("openvino_package", fixed=fixed)
    for state in uort.Environment().providers():
        if state.available and state.short_name not in ("cpu", "azure", "openvino"):
            named = {"prefer": state.name, "strict": True}
            found[state.short_name] = ours(folder / "named", **named)
    return found | {UNTUNED: ours(folder / "untuned"), TUNED: ours(folder / "tuned")}


def compare(contenders: dict[str, Way], model: str, feed: Any, rounds: int, out: Figures) -> None:
    with harness.all_started(contenders, model, feed) as workers:
        outputs = {name: worker.call("outputs", timeout=LIMIT) for name, worker in workers.items()}
        for name, got in outputs.items():
            allowed = 0.02 if "prefer" in contenders[name].arguments else 0.002
            if not harness.is_right(got, outputs[DEFAULT], allowed):
                out.wrong.append(name)
        out.times = harness.time_in_turns(workers, range(rounds))
        out.places = {name: workers[name].call("place") for name in (UNTUNED, TUNED)}


def starts(cache: Path, model: str, feed: Any, out: Figures) -> None:
    """Creation from the compile cache: as a process's first session, and as a later one."""
    compiled = ours(cache, prefer=out.places[UNTUNED].partition(" ")[0])
    with started(compiled, model, feed) as (worker, _):
        worker.call("outputs", timeout=LIMIT)
    small = str(WORKLOADS[5 if model != str(WORKLOADS[5].path) else 6].path)
    for _ in range(STARTS):
        for name, way in ((DEFAULT, peer("default")), (UNTUNED, compiled)):
            with started(way, model, feed) as (_, seconds):
                out.first_starts.setdefault(name, []).append(seconds)
            with started(way, small, feed) as (worker, _):
                seconds = worker.call("create", way.how, model, feed, way.arguments, timeout=LIMIT)
                out.later_starts.setdefault(name, []).append(seconds)


def memory(tuned: Way, record: str, model: str, feed: Any, out: Figures) -> None:
    winner = json.loads(Path(record).read_text())
    changes = winner["variation"]
    same = {part: changes[part] for part in ("options", "session", "config")}
    by_hand = peer("by_hand", provider=winner["provider"], fixed=bool(changes["shapes"]), **same)
    if winner["provider"] in (OPENVINO, "CPUExecutionProvider"):
        for name, way in (("by hand", by_hand), (TUNED, tuned)):
            with started(way, model, feed) as (worker, _):
                worker.call("time", BURST, timeout=LIMIT)
                out.memory[name] = worker.call("memory")


def measure(workload: Workload, folder: Path, rounds: int, budget: float) -> Figures:
    out, model, feed = Figures(workload.title), str(workload.path), workload.feed(1)
    contenders, env = ways(folder), uort.Environment(cache_dir=folder / "tuned")
    result = uort.tune(model, workload.feed(0), budget=budget, env=env)
    say(result)
    compare(contenders, model, feed, rounds, out)
    starts(folder / "untuned", model, feed, out)
    memory(contenders[TUNED], str(result.record), model, feed, out)
    say("  ", {name: round(out.speedup(name), 2) for name in out.times})
    return out


def show(figures: list[Figures]) -> bool:
    """Print the tables, and say whether every target was met."""
    names = list(dict.fromkeys(name for f in figures for name in f.times if name != DEFAULT))
    report.speeds(figures, names)

    rows = [
        [
            f.title,
            f.set_up,
            f"{f.over_best_peer:.2f}",
            f"{f.memory_ratio:.2f}",
            *(_start(starts) for starts in (f.first_starts, f.later_starts)),
        ]
        for f in figures
    ]
    titles = ["Tuned set-up", "over best peer", "memory", "first session, ms", "later session, ms"]
    report.table(["Workload", *titles], rows)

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
    return report.targets(floors, ceilings)


def _ratio(starts: dict[str, list[float]]) -> float:
    return median(starts[UNTUNED]) / median(starts[DEFAULT])


def _start(starts: dict[str, list[float]]) -> str:
    return f"{median(starts[UNTUNED]) * 1e3:.0f} / {median(starts[DEFAULT]) * 1e3:.0f}"


def main() -> int:
    given = harness.options(__doc__, rounds=15, budget=60).parse_args()
    figures = harness.for_each(
        given.only, lambda workload, folder: measure(workload, folder, given.rounds, given.budget)
    )
    report.heading()
    return int(not show(figures))


if __name__ == "__main__":
    sys.exit(main())
