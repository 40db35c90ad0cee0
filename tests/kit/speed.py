"""One provider through UORT, against its donor's runtime set up by hand. Prints JSON.

    python -m tests.kit.speed PROVIDER

Each side has a process of its own, and they take turns. A pack's runtime is an unchanged copy of
its donor, so the side by hand imports that copy, with UORT switched off.
"""

import importlib.util
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from tests.support import models

TARGET = 0.97
FEWEST_ROUNDS, MOST_ROUNDS, SECONDS_A_TURN, SECONDS_A_MODEL = 6, 40, 0.1, 15
NAMES = {
    "cuda": "CUDAExecutionProvider",
    "dml": "DmlExecutionProvider",
    "openvino": "OpenVINOExecutionProvider",
}
FEEDS = {
    "ocr-detector": lambda: models.image(1, 3, 640, 640),
    "ocr-classifier": lambda: models.image(6, 3, 48, 192),
    "magika": models.file_bytes,
}


def pack_folder(provider):
    specs = (importlib.util.find_spec(f"uort_pack_{provider}{cuda}") for cuda in ("", "12"))
    return Path(next(filter(None, specs)).origin).parent


def by_hand_variables(provider):
    """What a user of the donor would set: where its package and NVIDIA's libraries are."""
    layouts = ("nvidia/*/lib", "nvidia/*/bin", "nvidia/*/bin/*", "torch/lib")
    found = [path for site in sys.path for layout in layouts for path in Path(site).glob(layout)]
    search = "PATH" if os.name == "nt" else "LD_LIBRARY_PATH"
    return {
        "UORT_DISABLE": "1",
        "PYTHONPATH": str(pack_folder(provider) / "runtime"),
        search: os.pathsep.join(map(str, filter(None, [*found, os.environ.get(search)]))),
    }


def session_by_hand(provider, model):
    import onnxruntime as ort

    options, name = ort.SessionOptions(), NAMES[provider]
    if provider == "dml":
        options.enable_mem_pattern = False
    if provider != "openvino":
        return ort.InferenceSession(model, options, [name])

    from benchmarks import contenders

    return contenders.by_hand(model, {}, name)[1]


def serve(provider, side):
    """For each model named on the input, print where it runs and the median time of a run."""
    import onnxruntime as ort

    sessions = {}
    for name in map(str.strip, sys.stdin):
        feed, times = FEEDS[name](), []
        if name not in sessions:
            model = str(models.model(name))
            if side == "uort":
                sessions[name] = ort.InferenceSession(model, providers=[NAMES[provider]])
            else:
                sessions[name] = session_by_hand(provider, model)
            for _ in range(3):
                sessions[name].run(None, feed)
        while sum(times) < SECONDS_A_TURN:
            start = time.perf_counter()
            sessions[name].run(None, feed)
            times.append(time.perf_counter() - start)
        time.sleep(0.02)  # For its threads to stop spinning.
        print(
            f"\nanswer {sessions[name].get_providers()[0]} {statistics.median(times)}", flush=True
        )


def compare(provider):
    def start(side, variables):
        command = [sys.executable, "-m", __spec__.name, provider, side]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, env=os.environ | variables, **pipes)

    def ask(side, name):
        print(name, file=sides[side].stdin, flush=True)
        answers = (line.split() for line in sides[side].stdout if line.startswith("answer "))
        _, where, seconds = next(answers, (None, "nothing", None))
        if where != NAMES[provider]:
            sys.exit(f"{side}: {name} ran on {where}, not on {NAMES[provider]}")
        return float(seconds)

    results = {}
    with start("by hand", by_hand_variables(provider)) as theirs, start("uort", {}) as ours:
        sides = {"by hand": theirs, "uort": ours}
        for name in FEEDS:
            rounds, enough = [], time.monotonic() + SECONDS_A_MODEL
            while len(rounds) < (MOST_ROUNDS if time.monotonic() < enough else FEWEST_ROUNDS):
                order = sorted(sides, reverse=len(rounds) % 2 == 0)
                rounds.append({side: ask(side, name) for side in order})
            ratios = sorted(each["by hand"] / each["uort"] for each in rounds)
            results[name] = {
                "ratio": round(statistics.median(ratios), 3),
                "range": [round(ratios[0], 3), round(ratios[-1], 3)],
                "rounds": len(rounds),
                "uort_ms": round(1000 * statistics.median(each["uort"] for each in rounds), 3),
            }
    print(json.dumps({"target": TARGET, "models": results}))
    return int(any(each["ratio"] < TARGET for each in results.values()))


if __name__ == "__main__":
    sys.exit(serve(*sys.argv[1:]) if sys.argv[2:] else compare(sys.argv[1]))
