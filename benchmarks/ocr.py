"""RapidOCR end to end, from a page to its text: by itself, and under `uort exec`.

    python -m benchmarks.ocr [--only float32|reduced] [--rounds N] [--budget SECONDS]
                             [--tolerance T] [--metric [OUTPUT=]NAME,...]

The same unmodified program runs in several processes, which take turns to read a page. In float32
that is always the same page. Under a tolerance, tuning sees 16 pages, and each round has a new one
that it did not see. A figure is the median over the rounds of the ratio to the stock program. The
status is 1 if any text differs or a target is missed.
"""

import argparse
import contextlib
import difflib
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from benchmarks import harness, report

PROGRAM = [sys.executable, str(Path(__file__).parents[1] / "tests/apps/programs/read_page.py")]
EXEC = [sys.executable, "-m", "uort", "exec", "--no-background"]
STOCK = "onnxruntime"
SEEN = 16

Answer = dict[str, Any]


def tuned(cache: Path, pages: list[str], *options: str) -> Path:
    command = [*EXEC, "--tune", *options, "--", *PROGRAM]
    env = {**os.environ, "UORT_CACHE_DIR": str(cache)}
    requests = "".join(f"{page}\n" for page in pages).encode()
    subprocess.run(command, env=env, input=requests, stdout=subprocess.DEVNULL, check=True)
    return cache


def read(process: "subprocess.Popen[str]", page: str) -> Answer:
    assert process.stdin
    assert process.stdout
    print(page, file=process.stdin, flush=True)
    answer: Answer = json.loads(process.stdout.readline())
    time.sleep(0.15)  # For its threads to stop spinning.
    return answer


def read_in_turns(caches: dict[str, Path], pages: list[str]) -> dict[str, list[Answer]]:
    """The answers of the stock program, and of one under `uort exec` with each cache."""
    ways = {STOCK: (PROGRAM, {"UORT_DISABLE": "1"})}
    for name, cache in caches.items():
        ways[name] = ([*EXEC, "--", *PROGRAM], {"UORT_CACHE_DIR": str(cache)})
    pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with contextlib.ExitStack() as stack:
        processes, first, unread = {}, {}, {name: iter(pages) for name in ways}

        def read_next(name: str) -> Answer:
            return read(processes[name], next(unread[name]))

        for name, (command, variables) in ways.items():
            process = subprocess.Popen(command, env=os.environ | variables, **pipes)
            processes[name] = stack.enter_context(process)
            first[name] = read_next(name)
        later = harness.in_turns(processes, range(len(pages) - 1), read_next)
    return {name: [first[name], *later[name]] for name in ways}


def unlike(want: list[str], got: list[str]) -> Iterator[tuple[str, str]]:
    """The lines that are changed, missing or extra."""
    for kind, a, b, c, d in difflib.SequenceMatcher(None, want, got).get_opcodes():
        if kind != "equal":
            yield from itertools.zip_longest(want[a:b], got[c:d], fillvalue="")


def show(title: str, answers: dict[str, list[Answer]], target: float) -> bool:
    rows, floors, ceilings = [], [], []
    for name, found in answers.items():
        pairs = list(zip(answers[STOCK], found, strict=True))
        speedup = statistics.median(stock["seconds"] / ours["seconds"] for stock, ours in pairs[1:])
        seconds = statistics.median(ours["seconds"] for ours in found[1:])
        other = [one for stock, ours in pairs for one in unlike(stock["result"], ours["result"])]
        misread = [one for ours in found for one in unlike(ours["drawn"], ours["result"])]
        for want, got in other:
            harness.say(f"read {got!r} for {want!r}")
        times = [f"{seconds * 1e3:.0f}", f"{speedup:.2f}", f"{found[0]['seconds']:.2f}"]
        lines = sum(len(ours["drawn"]) for ours in found)
        rows.append([name, *times, f"{len(other)} of {lines}", str(len(misread))])
        if name != STOCK:
            floors.append((f"{name}: speed", speedup, target))
            ceilings.append((f"{name}: lines that differ", len(other), 0))
    report.table([title, "ms", "speed", "first page, s", "lines that differ", "misread"], rows)
    return report.targets(floors, ceilings)


def float32(folder: Path, given: argparse.Namespace) -> bool:
    caches = {
        "uort exec": folder / "untuned",
        "uort exec, after --tune": tuned(folder / "tuned", [""], "--budget", given.budget),
    }
    return show("One page, float32", read_in_turns(caches, [""] * (given.rounds + 1)), 1.7)


def reduced(folder: Path, given: argparse.Namespace) -> bool:
    pages = [str(number) for number in range(SEEN + given.rounds + 1)]
    metrics = [f"--metric={metric}" for metric in given.metric.split(",")]
    accuracy = [f"--tolerance={given.tolerance}", *metrics]
    cache = tuned(folder / "reduced", pages[:SEEN], "--budget", given.budget, *accuracy)
    answers = read_in_turns({f"uort exec, after --tune {' '.join(accuracy)}": cache}, pages[SEEN:])
    return show("Unseen pages", answers, 2.8)


def main() -> int:
    parts = {"float32": float32, "reduced": reduced}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--budget", default="60", help="seconds to tune each model")
    parser.add_argument("--tolerance", default="0.01")
    parser.add_argument("--metric", default="cosine")
    given = parser.parse_args()
    report.heading()
    with tempfile.TemporaryDirectory() as folder:
        met = [parts[name](Path(folder), given) for name in parts if given.only in (None, name)]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
