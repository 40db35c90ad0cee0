"""What UORT costs a program: at Python's start, at `import onnxruntime`, and on each `run`.

    python -m benchmarks.cost [--rounds N]

Each pair is measured in turns, and a figure is the median over the rounds of the pair's difference
or ratio. The status is 1 if a target is missed.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime

import uort
from benchmarks.contenders import OPENVINO, by_hand
from tests.support import graphs, wheels
from uort._upstream import sessions

IMPORT = """
import time
start = time.perf_counter()
import onnxruntime
seconds = time.perf_counter() - start
from uort._host import resources
result = seconds, resources.peak_memory()
"""


def paired(rounds: int, without: Callable[[], float], with_uort: Callable[[], float]) -> list:
    pairs = []
    for turn in range(rounds):
        order = (without, with_uort)[:: 1 if turn % 2 else -1]
        taken = {measure: measure() for measure in order}
        pairs.append((taken[without], taken[with_uort]))
    return pairs


def added(pairs: list) -> float:
    return statistics.median(ours - theirs for theirs, ours in pairs)


def start_and_import(rounds: int) -> list[tuple[str, float, float]]:
    """In a new environment with the built wheels, with `uort.pth` in place and moved aside."""
    with tempfile.TemporaryDirectory() as folder:
        venv = wheels.Venv(Path(folder, "venv")).install("onnxruntime", "uort-pack-openvino")
        venv.run("-m", "compileall", "-q", venv.site_packages, check=False)
        hook = venv.site_packages / "uort.pth"

        def aside(measure: Callable[[], float]) -> Callable[[], float]:
            def without() -> float:
                moved = hook.rename(hook.with_suffix(".off"))
                try:
                    return measure()
                finally:
                    moved.rename(hook)

            return without

        def start() -> float:
            began = time.perf_counter()
            venv.run("-c", "pass")
            return time.perf_counter() - began

        def imported(part: int) -> Callable[[], float]:
            return lambda: venv.evaluate(IMPORT)[part]

        starts = paired(10 * rounds, aside(start), start)
        imports = paired(rounds, aside(imported(0)), imported(0))
        memory = paired(3, aside(imported(1)), imported(1))
    return [
        ("Python's start, ms added", added(starts) * 1e3, 2),
        ("import onnxruntime, times stock", statistics.median(b / a for a, b in imports), 1.2),
        ("import onnxruntime, MB added", added(memory) / 1e6, 10),
    ]


def steady_runs(rounds: int) -> list[tuple[str, float, float]]:
    """Against upstream's own `run`, on a session made by hand on the same provider."""
    stock = sessions.stock_class().run
    text = "g (int64[N] a, int64[N] b, int64[N] c) => (int64[N] y) { y = Max(a, b, c) }"
    floats = graphs.relu(), {"x": np.arange(16, dtype="f")}
    ids = graphs.parse(text), dict.fromkeys("abc", np.arange(16))
    cpu, one_thread = "CPUExecutionProvider", {"intra_op_num_threads": 1}
    unpinned = {"load_config": {"CPU": {"ENABLE_CPU_PINNING": "NO"}}}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    figures = []
    for title, provider, (model, feed), arguments in [
        ("a session left untouched", cpu, floats, None),
        ("create_session on CPU", cpu, floats, {"prefer": cpu}),
        ("the same, after OpenVINO was slower", cpu, floats, {"background": False}),
        ("a checked session on OpenVINO", OPENVINO, floats, {"prefer": OPENVINO}),
        ("the same, guarding three int64 inputs", OPENVINO, ids, {"prefer": OPENVINO}),
    ]:
        ours = onnxruntime.InferenceSession(model, options)
        if arguments:
            ours = uort.create_session(model, options, quiet=True, **arguments)
        same = unpinned if provider == OPENVINO else {}
        _, theirs = by_hand(model, feed, provider, options=same, session=one_thread)

        def timer(run: Callable, session: object, feed: dict = feed) -> Callable[[], float]:
            def seconds() -> float:
                began = time.perf_counter()
                for _ in range(1000):
                    run(session, None, feed)
                return (time.perf_counter() - began) / 1000

            return seconds

        pairs = paired(5 * rounds, timer(stock, theirs), timer(type(ours).run, ours))
        assert uort.explain(ours).provider == provider
        figures.append((f"run, µs added: {title}", added(pairs) * 1e6, 2 if provider == cpu else 6))
    return figures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=21)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as cache:
        os.environ["UORT_CACHE_DIR"] = cache
        figures = start_and_import(rounds) + steady_runs(rounds)
    for what, value, most in figures:
        print(f"{what:55} {value:5.2f}  at most {most:<4} {'met' if value <= most else 'MISSED'}")
    return int(any(value > most for _, value, most in figures))


if __name__ == "__main__":
    sys.exit(main())
