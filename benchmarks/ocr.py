"""RapidOCR end to end, from a page to its text: by itself, and under `uort exec`.

    python -m benchmarks.ocr [--rounds N] [--budget SECONDS]

The same unmodified program runs in three processes, which take turns to read the page. A figure is
the median over the rounds of the ratio to the stock one. The status is 1 if the text differs or the
target is missed.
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
from pathlib import Path
from typing import Any

TARGET = 1.7
PROGRAM = [sys.executable, str(Path(__file__).parents[1] / "tests/apps/programs/read_page.py")]
EXEC = [sys.executable, "-m", "uort", "exec"]
STOCK = "onnxruntime"


def read(process: "subprocess.Popen[str]") -> dict[str, Any]:
    assert process.stdin
    assert process.stdout
    print(file=process.stdin, flush=True)
    answer: dict[str, Any] = json.loads(process.stdout.readline())
    time.sleep(0.15)  # For its threads to stop spinning.
    return answer


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--budget", default="60", help="seconds to tune each model")
    arguments = parser.parse_args()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        untuned, tuned = ({**os.environ, "UORT_CACHE_DIR": f"{folder}/{n}"} for n in range(2))
        tune = [*EXEC, "--tune", "--budget", arguments.budget, "--", *PROGRAM]
        subprocess.run(tune, env=tuned, input=b"\n", stdout=subprocess.DEVNULL, check=True)
        pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        processes, answers = {}, {}
        for name, command, env in [
            (STOCK, PROGRAM, {**os.environ, "UORT_DISABLE": "1"}),
            ("uort exec", [*EXEC, "--", *PROGRAM], untuned),
            ("uort exec, after --tune", [*EXEC, "--", *PROGRAM], tuned),
        ]:
            processes[name] = stack.enter_context(subprocess.Popen(command, env=env, **pipes))
            answers[name] = [read(processes[name])]
        for turn in range(arguments.rounds):
            for name in random.Random(turn).sample(list(processes), len(processes)):
                answers[name].append(read(processes[name]))

    met = True
    for name, found in answers.items():
        pairs = list(zip(answers[STOCK], found, strict=True))
        speedup = statistics.median(stock["seconds"] / ours["seconds"] for stock, ours in pairs[1:])
        same = all(stock["result"] == ours["result"] for stock, ours in pairs)
        seconds = statistics.median(ours["seconds"] for ours in found[1:])
        text = "the same text" if same else "OTHER TEXT"
        first = found[0]["seconds"]
        print(
            f"{name:24} {seconds * 1e3:4.0f} ms  {speedup:.2f}x  {text}; first page {first:.2f} s"
        )
        met &= same and (name == STOCK or speedup >= TARGET)
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
