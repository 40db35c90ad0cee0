"""From a new process to its first answer, over stock onnxruntime, on the ten workloads.

    python -m benchmarks.startup [--only TEXT] [--rounds N]

Each round starts one process of each kind, in a new random order, with the provider's probe already
remembered. A figure is the median over the rounds of the ratio to stock. Then the calls of a
background session are timed, and the example service. The status is 1 if a target is missed.
"""

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime

import uort
from benchmarks.workloads import WORKLOADS, Workload
from tests.support import graphs, models, service
from uort._backends.stopwatch import burst

TARGETS = {"background": 1.5, "new": 5, "known": 1.35, "prepared": 1.35}
WHILE_PENDING, AFTERWARDS = 1.5, 1.1
LONGEST_PENDING = 300

PROGRAM = """
import sys, numpy, onnxruntime
model, sample, how = sys.argv[1:]
if how == "stock":
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
else:
    import uort
    session = uort.create_session(model, quiet=True, background=how == "background")
session.run(None, dict(numpy.load(sample)))
print(flush=True)
"""


def first_answer(model: Path, sample: Path, how: str, cache: Path) -> float:
    variables = {"UORT_CACHE_DIR": str(cache), "UORT_DISABLE": "1" * (how == "stock")}
    command, began = [sys.executable, "-c", PROGRAM, model, sample, how], time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | variables) as process:
        process.stdout.readline()
        seconds = time.perf_counter() - began
    assert process.returncode == 0
    return seconds


def probed(folder: Path, name: str) -> Path:
    """A cache that holds the probes and nothing else."""
    shutil.rmtree(folder / name, ignore_errors=True)
    shutil.copytree(folder / "probed/probes", folder / name / "probes")
    return folder / name


def starts(workload: Workload, folder: Path, rounds: int) -> dict[str, float]:
    model, sample = workload.path, folder / "sample.npz"
    np.savez(sample, **workload.feed(0))
    prepare = ["-m", "uort", "prepare", model, "-i", sample, "--out", probed(folder, "prepared")]
    subprocess.run([sys.executable, *prepare], check=True, stdout=subprocess.DEVNULL)
    first_answer(model, sample, "known", probed(folder, "known"))
    np.savez(sample, **workload.feed(1))
    times: dict[str, list[float]] = {how: [] for how in ("stock", *TARGETS)}
    for turn in range(rounds):
        for how in random.Random(turn).sample(list(times), len(times)):
            cache = folder / how if how in ("known", "prepared") else probed(folder, "empty")
            times[how].append(first_answer(model, sample, how, cache))
    ratios = {how: statistics.median(np.divide(times[how], times["stock"])) for how in TARGETS}
    return {"stock, s": statistics.median(times["stock"]), **ratios}


def in_background(workload: Workload, folder: Path) -> dict[str, float]:
    """Calls made without a pause. Mean times, so that a stall counts."""
    model, feed = workload.path, workload.feed(1)
    stock = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])

    def mean(session: object, going_on: object) -> float:
        calls, began = 0, time.perf_counter()
        while not calls or going_on(time.perf_counter() - began):
            session.run(None, feed)
            calls += 1
        return (time.perf_counter() - began) / calls

    stock.run(None, feed)
    before = mean(stock, lambda seconds: seconds < 0.7)
    env = uort.Environment(cache_dir=probed(folder, "empty"))
    session, began = env.create_session(model, quiet=True, background=True), time.perf_counter()
    pending = mean(session, lambda s: uort.explain(session).pending and s < LONGEST_PENDING)
    took = time.perf_counter() - began
    after = mean(stock, lambda seconds: seconds < 0.7)
    foreground = uort.Environment(cache_dir=folder / "known").create_session(model, quiet=True)
    pairs = [
        [burst(lambda s=s: s.run(None, feed), 0.05).median for s in (session, foreground)]
        for _ in range(7)
    ]
    return {
        "pending, s": took,
        "meanwhile": pending / statistics.mean([before, after]),
        "afterwards": statistics.median(ours / theirs for ours, theirs in pairs),
    }


def first_request(folder: Path) -> tuple[float, float]:
    """Seconds for the example service's first request, and for a later one."""
    service.prepare(folder, models.model("magika"), models.file_bytes())
    body, times = json.dumps({"bytes": models.file_bytes(1)["bytes"].tolist()}).encode(), []
    with service.running(folder) as (request, _):
        for _ in range(50):
            began = time.perf_counter()
            request("/predict", body)
            times.append(time.perf_counter() - began)
    return times[0], statistics.median(times)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", default="", help="the workloads whose titles hold this")
    parser.add_argument("--rounds", type=int, default=5)
    arguments, rows = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        uort.Environment(cache_dir=folder / "probed").create_session(graphs.relu(), quiet=True)
        for workload in (w for w in WORKLOADS if arguments.only.lower() in w.title.lower()):
            row = starts(workload, folder, arguments.rounds) | in_background(workload, folder)
            if not rows:
                print(f"{'':18}", *(f"{title:>10}" for title in row))
            rows[workload.title] = row
            print(f"{workload.title:18}", *(f"{value:10.2f}" for value in row.values()), flush=True)
        (folder / "service").mkdir()
        first, steady = first_request(folder / "service")
    limits = TARGETS | {"meanwhile": WHILE_PENDING, "afterwards": AFTERWARDS}
    means = {name: statistics.geometric_mean(row[name] for row in rows.values()) for name in limits}
    figures = [(f"{name}, geometric mean", means[name], most) for name, most in limits.items()]
    figures.append(("the service's first request, ms", first * 1e3, round(2e3 * steady + 20, 1)))
    for what, value, most in figures:
        print(f"{what:35} {value:6.2f}  at most {most:<5} {'met' if value <= most else 'MISSED'}")
    return int(any(value > most for _, value, most in figures))


if __name__ == "__main__":
    sys.exit(main())
