"""What it costs to run a session in a worker process.

    python -m benchmarks.isolation [--rounds N]

Each round times every way of running a model, in a new random order, so that a change in the
machine's speed touches all alike. A figure is the median over the rounds of the difference from, or
the ratio to, the in-process session of the same round. The status is 1 if a target is missed.
"""

import argparse
import contextlib
import multiprocessing
import os
import random
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime

import uort
from uort._worker import channel
from uort._worker.process import Worker

IN_PROCESS, ISOLATED = "in process", "isolate=True"
MOST_ADDED_MICROSECONDS = 30
MOST_ADDED_SHARE = 0.05
COMPUTE_SECONDS = 0.020
IMAGE = (1, 3, 646, 646)  # 5 MB

Feed = dict[str, np.ndarray[Any, Any]]
Run = Callable[[Feed], Any]


class Case(NamedTuple):
    title: str
    model: bytes
    feed: Feed
    calls: int
    pause: float = 0


class Bare:
    """A stock session with nothing round it, to serve over a bare channel."""

    def open(self, model: bytes) -> None:
        self._session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])

    def run(self, feed: Feed) -> Any:
        return self._session.run(None, feed)


def serve_over_pipe(pipe: Any, model: bytes) -> None:
    bare = Bare()
    bare.open(model)
    while True:
        pipe.send(bare.run(pipe.recv()))


def network(shape: tuple[int | None, ...], layers: int) -> bytes:
    """Convolutions and a small output, like an image classifier. With no layers, a lone Relu."""
    from onnx import TensorProto, helper, numpy_helper  # Here, so that the workers do without it.

    rng, nodes, weights, last = np.random.default_rng(0), [], [], "x"
    for layer in range(layers):
        kernel = rng.normal(0, 0.06, (32, 32 if layer else IMAGE[1], 3, 3)).astype(np.float32)
        weights.append(numpy_helper.from_array(kernel, f"w{layer}"))
        layout: dict[str, Any] = {"pads": [1] * 4, "strides": [1, 1] if layer else [4, 4]}
        nodes.append(helper.make_node("Conv", [last, f"w{layer}"], [f"c{layer}"], **layout))
        last = f"c{layer}"
    nodes.append(helper.make_node("GlobalAveragePool" if layers else "Relu", [last], ["y"]))
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, [None] * len(shape))
    graph = helper.make_graph(nodes, "network", [x], [y], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    return bytes(model.SerializeToString())


def cases() -> list[Case]:
    tiny = network((1, 16), 0), {"x": np.ones((1, 16), np.float32)}
    feed, layers = {"x": np.random.default_rng(0).random(IMAGE, np.float32)}, 8
    for _ in range(3):  # Find the depth that takes this machine the wanted time.
        bare = Bare()
        bare.open(network(IMAGE, layers))
        seconds = min(mean_seconds(bare.run, Case("", b"", feed, 5)) for _ in range(3))
        layers = max(1, round(layers * COMPUTE_SECONDS / seconds))
    return [
        Case("A tiny model, called in a loop", *tiny, calls=2000),
        Case("A 5 MB input and about 20 ms of compute", network(IMAGE, layers), feed, calls=10),
        Case("The tiny model, called once a millisecond", *tiny, calls=50, pause=0.001),
    ]


@contextlib.contextmanager
def contenders(model: bytes) -> Iterator[dict[str, Run]]:
    with contextlib.ExitStack() as stack:

        def session(isolate: bool) -> Run:
            made = uort.create_session(model, prefer="cpu", isolate=isolate, quiet=True)
            return lambda feed: made.run(None, feed)

        def bare_channel(native: bool) -> Run:
            worker = stack.enter_context(Worker("isolation:Bare", native=native))
            worker.call("open", model)
            return lambda feed: worker.call("run", feed)

        def pipe_with_pickle() -> Run:
            context = multiprocessing.get_context("spawn")
            near, far = context.Pipe()
            process = context.Process(target=serve_over_pipe, args=(far, model), daemon=True)
            process.start()
            stack.callback(process.kill)

            def run(feed: Feed) -> Any:
                near.send(feed)
                return near.recv()

            return run

        runs = {IN_PROCESS: session(False), ISOLATED: session(True)}
        if channel.NATIVE:
            runs["bare C++ channel"] = bare_channel(True)
        runs["bare Python channel"] = bare_channel(False)
        yield runs | {"pipe with pickle": pipe_with_pickle()}


def mean_seconds(run: Run, case: Case) -> float:
    for _ in range(1 + case.calls // 5):
        run(case.feed)
    total = 0.0
    for _ in range(case.calls):
        if case.pause:
            time.sleep(case.pause)
        start = time.perf_counter()
        run(case.feed)
        total += time.perf_counter() - start
    return total / case.calls


def measure(case: Case, rounds: int) -> tuple[float, float]:
    """Print a case's table, and return the microseconds and the share that isolation adds."""
    with contenders(case.model) as runs:
        for run in runs.values():
            np.testing.assert_array_equal(run(case.feed), runs[IN_PROCESS](case.feed))
        times: dict[str, list[float]] = {name: [] for name in runs}
        for seed in range(rounds):
            for name in random.Random(seed).sample(list(runs), len(runs)):
                time.sleep(0.1)  # The last session's pool threads spin for a while after a run.
                times[name].append(1e6 * mean_seconds(runs[name], case))

    print(f"\n{case.title}\n{'':22}{'us a call':>10}{'us added':>10}{'ratio':>8}  middle half")
    results = {}
    for name, taken in times.items():
        pairs = list(zip(taken, times[IN_PROCESS], strict=True))
        added = statistics.median(mine - base for mine, base in pairs)
        low, ratio, high = statistics.quantiles([mine / base for mine, base in pairs])
        figures = f"{statistics.median(taken):10.1f}{added:10.1f}{ratio:8.3f}"
        print(f"  {name:20}{figures}  {low:.3f} to {high:.3f}", flush=True)
        results[name] = added, ratio - 1
    return results[ISOLATED]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=25)
    rounds = max(3, parser.parse_args().rounds)
    sys.path.append(str(Path(__file__).parent))  # Workers do not import from the working folder.
    kind = "C++" if channel.NATIVE else "Python"
    print(f"onnxruntime {onnxruntime.__version__}, {os.cpu_count()} processors, {kind} channel")

    (added, _), (_, share), _ = [measure(case, rounds) for case in cases()]
    met = added <= MOST_ADDED_MICROSECONDS and share <= MOST_ADDED_SHARE
    print(f"\ntiny model: {added:+.1f} us a call (target: at most {MOST_ADDED_MICROSECONDS})")
    print(f"5 MB input: {share:+.1%} (target: at most {MOST_ADDED_SHARE:.0%})")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
