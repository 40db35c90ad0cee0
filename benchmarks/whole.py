"""Whole programs under UORT's defaults, from process start to exit, over stock onnxruntime.

    python -m benchmarks.whole [--only TEXT] [--rounds N]

Each round runs a program in random order on stock, with an empty cache, with a warm one, and on
bare OpenVINO if it has moved there. The cache is warmed by running the program, with no command of
UORT's, until UORT has settled. A figure is the median over the rounds of the ratio
to stock. The status is 1 if a target is missed.
"""

import argparse
import contextlib
import json
import operator
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.pop("UORT_BACKGROUND", None)
os.environ.pop("UORT_CACHE_DIR", None)

import numpy as np
import psutil

from benchmarks import gpt2, harness, report
from tests.support import models
from uort._cache.store import Store

ROOT = Path(__file__).parents[1]
STOCK = {"UORT_DISABLE": "1"}
BARE = {"UORT_PROVIDERS": "openvino", "UORT_VERIFY": "0", "UORT_CACHE_SIZE": "0"}
"""OpenVINO as it would be set up by hand: with no guard, check or cache."""
MOST_WARMING_RUNS = 15
RUNS_TO_BEGIN = 4
"""UORT is taken to have no work in store if it has begun none in this many runs."""
CEILINGS = {
    "first answer, new": 1.35,
    "first answer, known": 1.3,
    "whole, empty cache": 1.15,
    "whole, warm": 1.05,
    "memory, empty cache": 1.3,
    "memory, warm": 1.3,
    "longest stall, s": 0.25,
}


class Job(NamedTuple):
    title: str
    arguments: Callable[[], list[object]]
    rounds: int = 5
    """Brief starts need more, and so does a program whose answers vary much on stock."""
    needs_exec: bool = False
    """Whether it hard-codes the CPU provider."""
    requests: str = ""
    warm_ceiling: float = CEILINGS["whole, warm"]


def own(name: str, model: Callable[[], Path]) -> Callable[[], list[object]]:
    return lambda: [ROOT / "benchmarks/jobs.py", name, model()]


JOBS = (
    Job("One call", own("one_call", lambda: models.model("minilm")), rounds=21),
    Job("Decoder", own("decoder", gpt2.model)),
    Job("Embedding", own("embedding", lambda: models.model("minilm"))),
    Job(
        "RapidOCR",
        lambda: [ROOT / "tests/apps/programs/read_page.py"],
        rounds=11,
        needs_exec=True,
        requests="".join(f"{page}\n" for page in range(30)),
        warm_ceiling=1 / 1.8,
    ),
    Job("Pool", own("pool", lambda: models.model("ocr-classifier")), rounds=11),
)


class Run(NamedTuple):
    answers: list[object]
    times: list[float]
    """When each answer came."""
    whole: float
    memory: int


def run(job: Job, variables: dict[str, str]) -> Run:
    command = [sys.executable, *map(str, job.arguments())]
    if job.needs_exec and variables is not STOCK:
        command = [sys.executable, "-m", "uort", "exec", "--quiet", "--", *command]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    began, peaks = time.perf_counter(), {}
    with subprocess.Popen(command, env=os.environ | variables, **pipes) as process:
        threading.Thread(target=watch_memory, args=(process, peaks), daemon=True).start()
        process.stdin.write(job.requests)
        process.stdin.close()
        lines = [(line, time.perf_counter() - began) for line in process.stdout]
    whole = time.perf_counter() - began
    assert process.returncode == 0, command
    answers = [json.loads(line)["result"] if job.requests else line for line, _ in lines]
    return Run(answers, [at for _, at in lines], whole, max(peaks.values()))


def watch_memory(process: subprocess.Popen, peaks: dict[int, int]) -> None:
    """Note the peak of each of the program's own processes, and not of UORT's workers."""
    while process.returncode is None:
        with contextlib.suppress(psutil.Error, OSError, IndexError):
            top = psutil.Process(process.pid)
            for each in (top, *top.children()):
                if "uort._worker" not in " ".join(each.cmdline()):
                    status = Path(f"/proc/{each.pid}/status").read_text()
                    peaks[each.pid] = int(status.split("VmHWM:")[1].split()[0]) * 1024
        time.sleep(0.05)


def using(cache: Path) -> dict[str, str]:
    """The variables that make a folder named `uort` the usual cache, which most users have."""
    return {"XDG_CACHE_HOME": str(cache.parent)}


def warm(job: Job, cache: Path) -> list[tuple[Run, Run]]:
    """Run the program until a provider has been timed, or none is tried, and no work is unfinished.

    Return the runs after the first, each with a run on stock from just after it.
    """
    variables, between = using(cache), []
    run(job, variables)
    for count in range(2, MOST_WARMING_RUNS + 1):
        between.append((run(job, variables), run(job, STOCK)))
        is_at_work = any(record.get("unfinished") for _, record in Store(cache).records("models"))
        if not is_at_work and (timings(cache) or count >= RUNS_TO_BEGIN):
            break
    return between


def timings(cache: Path) -> list[str]:
    """What came of each timing of a provider."""
    verdicts = (found for _, found in Store(cache).records("verdicts"))
    return [outcome for found in verdicts for outcome, *_ in found["timings"].values()]


def stall(one: Run, stock: list[Run]) -> float:
    """The most that any answer after the first took beyond its usual time in other stock runs."""
    usual = np.median([np.diff(each.times) for each in stock if each is not one], axis=0)
    return float(np.max(np.diff(one.times) - usual, initial=0))


def measure(job: Job, rounds: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        known = Path(folder, "warm", "uort")
        between = warm(job, known)
        moved = "faster" in timings(known)

        def take(way: str) -> Run:
            if way == "stock":
                return run(job, STOCK)
            cache = Path(folder, tempfile.mkdtemp(dir=folder) if way == "empty" else way, "uort")
            return run(job, (BARE if way == "bare" else {}) | using(cache))

        ways = ["stock", "empty", "warm"]
        if moved:
            ways.append("bare")
            take("bare")  # The first use of a provider probes it.
        runs = harness.in_turns(ways, range(rounds), take)
    stock, by_hand = runs["stock"], "bare" if moved else "stock"
    assert all(each.answers == stock[0].answers for found in runs.values() for each in found)

    def over_stock(way: str, figure: Callable[[Run], float]) -> float:
        return statistics.median(
            figure(a) / figure(b) for a, b in zip(runs[way], stock, strict=True)
        )

    def median(way: str, figure: Callable[[Run], float]) -> float:
        return statistics.median(map(figure, runs[way]))

    whole, peak = operator.attrgetter("whole"), operator.attrgetter("memory")
    stalls = {way: median(way, lambda each: stall(each, stock)) for way in runs}
    allowed_at_first = max(median(by_hand, peak), median("stock", peak))
    return {
        "stock, s": median("stock", whole),
        "runs to warm": 1 + len(between),
        "moved": moved,
        "first answer, new": over_stock("empty", lambda each: each.times[0]),
        "first answer, known": over_stock("warm", lambda each: each.times[0]),
        "whole, empty cache": over_stock("empty", whole),
        "whole, slowest between": max(ours.whole / theirs.whole for ours, theirs in between),
        "whole, warm": over_stock("warm", whole),
        "whole, by hand": over_stock(by_hand, whole),
        "memory, empty cache": median("empty", peak) / allowed_at_first,
        "memory, warm": median("warm", peak) / median(by_hand, peak),
        "longest stall, s": max(stalls["empty"], stalls["warm"]),
        "longest stall between, s": max(stall(ours, [theirs]) for ours, theirs in between),
        "stock's own stall, s": stalls["stock"],
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", default="", help="parts of the programs' titles, with commas")
    parser.add_argument("--rounds", type=int, help="two or more, for every program")
    arguments, rows, ceilings = parser.parse_args(), {}, []
    report.heading()
    for job in JOBS:
        if any(part in job.title.lower() for part in arguments.only.lower().split(",")):
            rows[job.title] = row = measure(job, arguments.rounds or job.rounds)
            harness.say(job.title, {name: round(value, 2) for name, value in row.items()})
            limits = CEILINGS | {"whole, warm": round(job.warm_ceiling, 3)}
            ceilings += [(f"{job.title}: {name}", row[name], most) for name, most in limits.items()]
    cells = ([title, *(f"{value:.3g}" for value in row.values())] for title, row in rows.items())
    report.table(["Program", *row], cells)
    return int(not report.targets([], ceilings))


if __name__ == "__main__":
    sys.exit(main())
