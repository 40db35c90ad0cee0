"""Four unmodified programs after `uort prepare --tune --lossy`, from process start to exit.

    python -m benchmarks.prepared [--only TEXT] [--rounds N]

Each is prepared with the default budget. It then runs in turns on stock, on its folder, and with
the best set-up by hand for each model, which is the fastest peer on which the output stays the
same. A figure is the median over the rounds of the ratio. Last, it runs on inputs that the
preparation did not see. The status is 1 if a target is missed.
"""

import argparse
import contextlib
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.pop("UORT_BACKGROUND", None)

import numpy as np

from benchmarks import gpt2, harness, peers, real_inputs, report, workloads
from tests.support import models
from uort._host import resources
from uort._programs import trace
from uort._programs.program import STANDARD_OUTPUT, Program, Run, Way
from uort._worker.process import Worker

ROOT = Path(__file__).parents[1]
APPLICATIONS = ROOT / "benchmarks/applications.py"
LEAST_SHARE = 0.05
STOCK = Way({"UORT_DISABLE": "1"}, under_exec=False)

SetUp = tuple[str, dict[str, Any] | None]
"""The file to load, and OpenVINO's options if it is to run there."""


def read_pages(_: Path, unseen: bool) -> list[object]:
    return [ROOT / "examples/read_pages.py", *((101, 12) if unseen else (1, 12))]


def search(file: Path, unseen: bool) -> list[object]:
    passages = real_inputs.paragraphs()[unseen::2][:320]
    sentences = (passage.split(". ")[-1].split() for passage in passages)
    queries = [" ".join(words[:10]) for words in random.Random(0).sample(list(sentences), 40)]
    file.write_text(json.dumps([passages, queries]))
    vocabulary = models.hub_file(models.ON_HUB["minilm"][0], "tokenizer.json")
    return [APPLICATIONS, "search", file, models.model("minilm"), vocabulary]


def transcribe(file: Path, unseen: bool) -> list[object]:
    clips = (real_inputs.UNSEEN if unseen else real_inputs.SEEN)[:8]
    (workload,) = workloads.chosen("Whisper encoder")
    made = map(workload.real, clips)
    with file.open("wb") as saved:
        np.save(saved, [feed["input_features"] for feed in made])
    whisper = [models.model(f"whisper-{part}") for part in ("encoder", "decoder")]
    vocabulary = models.hub_file(models.ON_HUB["whisper-encoder"][0], "tokenizer.json")
    return [APPLICATIONS, "transcribe", file, *whisper, vocabulary]


def generate(file: Path, unseen: bool) -> list[object]:
    passages = real_inputs.paragraphs()[unseen::2][:10]
    file.write_text(json.dumps([" ".join(passage.split()[:16]) for passage in passages]))
    vocabulary = models.hub_file(gpt2.REPOSITORY, "tokenizer.json")
    return [APPLICATIONS, "generate", file, gpt2.model(), vocabulary]


PROGRAMS: dict[str, Callable[[Path, bool], list[object]]] = {
    "RapidOCR": read_pages,
    "Search": search,
    "Whisper": transcribe,
    "distilgpt2": generate,
}


class Answered(NamedTuple):
    run: Run
    lines: list[str]

    def seconds_of(self, file: str) -> float:
        return sum(one.seconds for one in self.run.sessions if one.model == file)


def run(argv: list[str], way: Way, scratch: Path) -> Answered:
    done = Program(argv, [], Path(tempfile.mkdtemp(dir=scratch))).run(way)
    lines = [] if done.status else done.written[STANDARD_OUTPUT].read_text().splitlines()
    return Answered(done, lines)


def by_hand(argv: list[str], set_ups: dict[str, SetUp], scratch: Path) -> Answered:
    patched = [argv[0], "-m", "benchmarks.by_hand", json.dumps(set_ups), *argv[1:]]
    return run(patched, Way({"UORT_DISABLE": "1", "PYTHONPATH": str(ROOT)}, False), scratch)


def peers_of(model: str, scratch: Path) -> dict[str, SetUp]:
    """The ways to run a model by hand, less those that the processor or the tools rule out."""
    found: dict[str, SetUp] = {"OpenVINO": (model, {})}
    if "bf16" in resources.instruction_sets():
        found["OpenVINO, bfloat16"] = (model, peers.BFLOAT16)
    with Worker("benchmarks.quantisers:Quantiser", env=harness.WITHOUT_UORT, quiet=True) as tools:
        for name, form in (("dynamic int8", "dynamic"), ("8-bit weights", "weights")):
            file = str(Path(tempfile.mkdtemp(dir=scratch), "model.onnx"))
            if not tools.call("make", form, model, file, [], False, timeout=harness.LIMIT):
                found[name] = (file, None)
    return found


def best_peer(argv: list[str], model: str, stock: Answered, scratch: Path) -> tuple[str, SetUp]:
    """The fastest set-up by hand that keeps the output, with the other models as on stock."""
    passed = [(stock.seconds_of(model), "stock", (model, None))]
    for name, set_up in peers_of(model, scratch).items():
        tried = by_hand(argv, {model: set_up}, scratch)
        seconds, is_same = tried.seconds_of(set_up[0]), tried.lines == stock.lines
        harness.say(f"  {Path(model).name} by hand, {name}: {seconds:.2f} s, same: {is_same}")
        if is_same:
            passed.append((seconds, name, set_up))
    return min(passed, key=lambda found: found[0])[1:]


def measure(title: str, rounds: int, scratch: Path) -> tuple[dict[str, float], list[list[Any]]]:
    """Return the program's figures, and a row for each model that takes much of its time."""
    argv, unseen_argv = (
        [sys.executable, *map(str, PROGRAMS[title](scratch / f"inputs-{unseen}", unseen))]
        for unseen in (False, True)
    )
    folder, began = scratch / "prepared", time.perf_counter()
    options = ["--out", str(folder), "--tune", "--lossy", "--rounds=1"]
    command = [sys.executable, "-m", "uort", "prepare", *options, "--", *argv]
    subprocess.run(command, stdin=subprocess.DEVNULL, stdout=sys.stderr, check=True)
    preparing = time.perf_counter() - began
    deployed = Way({"UORT_CACHE_DIR": str(folder), "UORT_REQUIRE_PREPARED": "1"})

    stock = run(argv, STOCK, scratch)
    uses = trace.by_model(stock.run.sessions)
    large = [use.name for use in uses if use.seconds > LEAST_SHARE * stock.run.seconds]
    best = {model: best_peer(argv, model, stock, scratch) for model in large}
    ways = {
        "stock": lambda: run(argv, STOCK, scratch),
        "UORT": lambda: run(argv, deployed, scratch),
        "hand": lambda: by_hand(argv, {model: it[1] for model, it in best.items()}, scratch),
    }
    runs = harness.in_turns(ways, range(rounds), lambda name: ways[name]())
    assert all(ours.lines == stock.lines for ours in runs["UORT"])
    want, got = (run(unseen_argv, way, scratch).lines for way in (STOCK, deployed))

    def speed(other: str, theirs: Callable[[Answered], float], ours: Any = None) -> float:
        pairs = zip(runs[other], runs["UORT"], strict=True)
        return statistics.median(theirs(a) / (ours or theirs)(b) for a, b in pairs)

    figures = {
        "stock, s": statistics.median(each.run.seconds for each in runs["stock"]),
        "speed": speed("stock", lambda each: each.run.seconds),
        "memory over stock's": 1 / speed("stock", lambda each: each.run.memory),
        "unseen outputs": len(want),
        "unchanged": sum(a == b for a, b in zip(want, got, strict=False)),
        "preparing, s": preparing,
    }
    places = {one.model: one.place for one in runs["UORT"][-1].run.sessions}
    rows = []
    for model, (peer, (file, _)) in best.items():
        ours, theirs = (lambda each, f=f: each.seconds_of(f) for f in (model, file))
        place = places[model].replace("ExecutionProvider", "").replace("tuned: ", "")
        over = speed("stock", ours), speed("hand", theirs, ours)
        rows.append([f"{title}: {Path(model).name}", place, over[0], peer, over[1]])
    return figures, rows


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", default="", help="parts of the programs' titles, with commas")
    parser.add_argument("--rounds", type=int, default=3)
    given, programs, rows = parser.parse_args(), {}, []
    sys.path.append(str(ROOT))
    for title in PROGRAMS:
        if any(part in title.lower() for part in given.only.lower().split(",")):
            # A worker never imports from the working folder, and the tools are in the checkout.
            with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
                programs[title], found = measure(title, given.rounds, Path(scratch))
            harness.say(title, programs[title], found)
            rows += found

    def cells(row: list[Any]) -> list[str]:
        return [cell if isinstance(cell, str) else f"{cell:.3g}" for cell in row]

    report.heading()
    header = ["Program", *next(iter(programs.values()))]
    report.table(header, (cells([title, *row.values()]) for title, row in programs.items()))
    header = ["Model", "Set-up", "Speed of its calls", "Best by hand", "Over that"]
    report.table(header, map(cells, rows))
    speeds = [figures["speed"] for figures in programs.values()]
    floors = [
        ("Geometric mean (with VNNI and bfloat16)", statistics.geometric_mean(speeds), 1.8),
        ("Lowest", min(speeds), 1.0),
        ("Over the best by hand, lowest", min(row[-1] for row in rows), 0.95),
    ]
    return int(not report.targets(floors, []))


if __name__ == "__main__":
    sys.exit(main())
