"""The ten workloads on every way to run them, side by side.

    python -m benchmarks.speed [--only TEXT] [--rounds N] [--budget SECONDS] [--chart FILE]

Each workload starts from an empty cache, and is tuned on another input than the one that is timed.
Every contender then starts in a new process, and has its outputs checked against the default
session's. Each round times a burst of calls on all of them, in a new random order. A figure is the
median over the rounds of the ratio to the default session. The status is 1 if a target is missed.
"""

import argparse
import contextlib
import json
import os
import random
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime

import uort
from benchmarks import report
from benchmarks.contenders import OPENVINO
from benchmarks.report import DEFAULT, TUNED, UNTUNED, Figures
from benchmarks.workloads import WORKLOADS, Workload
from uort._worker.process import RemoteError, Worker, WorkerDied

ROOT = str(Path(__file__).parents[1])
BURST = 0.08
STARTS = 5
LIMIT = 600


class Way(NamedTuple):
    how: str
    arguments: dict[str, Any]
    variables: dict[str, str]


def peer(how: str, **arguments: Any) -> Way:
    return Way(how, arguments, {"UORT_DISABLE": "1", "CI": "true"})  # CI: no OpenVINO telemetry.


def ours(cache: Path, **arguments: Any) -> Way:
    return Way("with_uort", arguments, {"UORT_CACHE_DIR": str(cache)})


@contextlib.contextmanager
def started(way: Way, model: str, feed: dict[str, Any]) -> Iterator[tuple[Worker, float]]:
    """A new process with the session in it, and the seconds that the session took to create."""
    with Worker("benchmarks.contenders:Contender", env=way.variables, quiet=True) as worker:
        yield worker, worker.call("create", way.how, model, feed, way.arguments, timeout=LIMIT)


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


def is_right(got: list[Any], want: list[Any], allowed: float) -> bool:
    return all(
        a.shape == b.shape and np.abs(a - b).max() <= allowed * np.abs(b).max() + 1e-6
        for a, b in zip(got, want, strict=True)
    )


def time_in_turns(
    contenders: dict[str, Way], model: str, feed: Any, rounds: int, out: Figures
) -> None:
    with contextlib.ExitStack() as stack:
        workers, want = {}, None
        for name, way in contenders.items():
            try:
                worker, _ = stack.enter_context(started(way, model, feed))
                outputs = [worker.call("outputs", timeout=LIMIT) for _ in range(2)][-1]
            except (RemoteError, WorkerDied) as error:
                print(f"  {name} cannot run it: {str(error)[:100]!r}", file=sys.stderr)
                continue
            workers[name], want = worker, want or outputs
            if not is_right(outputs, want, 0.02 if "prefer" in way.arguments else 0.002):
                out.wrong.append(name)
        times: dict[str, list[float]] = {name: [] for name in workers}
        for turn in range(rounds):
            for name in random.Random(turn).sample(list(workers), len(workers)):
                times[name].append(workers[name].call("time", BURST, timeout=LIMIT))
        out.times = times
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


def measure(workload: Workload, rounds: int, budget: float) -> Figures:
    print(workload.title, file=sys.stderr, flush=True)
    out, model, feed = Figures(workload.title), str(workload.path), workload.feed(1)
    with tempfile.TemporaryDirectory() as scratch:
        folder, contenders = Path(scratch), ways(Path(scratch))
        env = uort.Environment(cache_dir=folder / "tuned")
        result = uort.tune(model, workload.feed(0), budget=budget, env=env)
        print(result, file=sys.stderr, flush=True)
        time_in_turns(contenders, model, feed, rounds, out)
        starts(folder / "untuned", model, feed, out)
        memory(contenders[TUNED], str(result.record), model, feed, out)
    print("  ", {name: round(out.speedup(name), 2) for name in out.times}, file=sys.stderr)
    return out


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", default="", help="the workloads whose titles hold this")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--budget", type=float, default=60, help="seconds to tune each workload")
    parser.add_argument("--chart", type=Path, help="by default, the README's after a full run")
    arguments = parser.parse_args()
    # A worker never imports from the working folder, and the contenders are in the checkout.
    with tempfile.TemporaryDirectory() as elsewhere, contextlib.chdir(elsewhere):
        sys.path.append(ROOT)
        chosen = [w for w in WORKLOADS if arguments.only.lower() in w.title.lower()]
        figures = [measure(w, arguments.rounds, arguments.budget) for w in chosen]
    print(f"{report.machine()}, onnxruntime {onnxruntime.__version__}\n")
    met = report.show(figures)
    if arguments.chart or not arguments.only:
        report.chart(figures, arguments.chart or Path(ROOT, "docs/images/speed.svg"))
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
