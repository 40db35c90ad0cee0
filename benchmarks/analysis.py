"""What UORT's own analysis of a new model costs, against the time that stock takes to load it.

    python -m benchmarks.analysis [--rounds N]

The analysis is all that UORT does before it compiles: it hashes and reads the model, holds
OpenVINO's proved operators and weaknesses against it, and guards a first call. Each graph is built
at a usual size and at ten times that. Times are the process's CPU time, taken in turns.

The status is 1 if the analysis of a large graph takes over twice as long as the load, or if a file
that is no model takes over 5 seconds to refuse.
"""

import argparse
import functools
import os
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime

import uort
from benchmarks.contenders import OPENVINO
from benchmarks.guards import seconds
from benchmarks.real_inputs import Feed
from tests.support import graphs
from uort._cache.store import Store
from uort._guards import guards
from uort._model import source
from uort._packs.registry import Registry
from uort.packs import Provider

MOST_RATIO, MOST_SECONDS_TO_REFUSE = 2, 5
ROWS = {"x0": np.ones((2, 16), "f")}


def weights(*shape: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).normal(0, 0.2, shape).astype("f")


def layers(nodes: int) -> tuple[bytes, Feed]:
    """Residual blocks of ten nodes, each with weights of its own and some arithmetic on sizes."""
    blocks, constants = [], {}
    for n in range(nodes // 10):
        constants |= {f"w{n}": weights(16, 16, seed=n), f"b{n}": weights(16, seed=n)}
        blocks.append(f"""m{n} = MatMul(x{n}, w{n}) a{n} = Add(m{n}, b{n}) t{n} = Tanh(a{n})
            s{n} = Shape(t{n}) f{n} = Flatten<axis = 0>(t{n}) r{n} = Relu(f{n})
            h{n} = Reshape(r{n}, s{n}) p{n} = Softmax(h{n}) g{n} = Mul(p{n}, t{n})
            x{n + 1} = Add(g{n}, x{n})""")
    text = f"g (float[N, 16] x0) => (float[N, 16] x{nodes // 10}) {{ {' '.join(blocks)} }}"
    return graphs.parse(text, **constants), ROWS


def chain(nodes: int) -> tuple[bytes, Feed]:
    """Bare arithmetic, which is the least work for each node that a load can have."""
    steps = ("Add(x{}, c)", "Relu(x{})", "Mul(x{}, c)", "Tanh(x{})")
    body = " ".join(f"x{n + 1} = {steps[n % 4].format(n)}" for n in range(nodes))
    text = f"g (float[N, 16] x0) => (float[N, 16] x{nodes}) {{ {body} }}"
    return graphs.parse(text, c=weights(16, seed=0)), ROWS


def inputs(count: int) -> tuple[bytes, Feed]:
    """A recommender's first layer: each input has its own weights, and all are summed."""
    body = " ".join(
        f"m{n} = MatMul(x{n}, w{n}) a{n} = Add(m{n}, y{n}) y{n + 1} = Relu(a{n})"
        for n in range(count)
    )
    declared = ", ".join(f"float[N, 16] x{n}" for n in range(count))
    constants = {f"w{n}": weights(16, 16, seed=n) for n in range(count)}
    text = f"g ({declared}) => (float[N, 16] y{count}) {{ {body} }}"
    feed = {f"x{n}": ROWS["x0"] for n in range(count)}
    return graphs.parse(text, y0=weights(16, seed=0), **constants), feed


def loops(depth: int) -> tuple[bytes, Feed]:
    """Loops of one trip, each inside the one before."""
    nodes = f"y{depth} = Tanh(x{depth})"
    for n in range(depth, 0, -1):
        nodes = f"""y{n - 1} = Loop(once, go, x{n - 1}) <body = body{n}
            (int64 i{n}, bool c{n}, float[2] x{n}) => (bool d{n}, float[2] y{n})
            {{ d{n} = Identity(c{n}) {nodes} }}>"""
    text = f"g (float[2] x0) => (float[2] y0) {{ {nodes} }}"
    return graphs.parse(text, once=np.array(1), go=np.array(True)), {"x0": np.ones(2, "f")}


GRAPHS: dict[str, tuple[Callable[[int], tuple[bytes, Feed]], int]] = {
    "nodes in layers": (layers, 1000),
    "nodes in a chain": (chain, 1000),
    "inputs": (inputs, 100),
    "nested loops": (loops, 2),
}
JUNK = {"zeros": b"\0", "small numbers": b"\x08\x01", "text": b"not a model "}


@functools.cache
def provider() -> Provider:
    return Registry().provider(OPENVINO)


def analyse(model: bytes, feed: Feed, folder: str) -> None:
    store = Store(tempfile.mkdtemp(dir=folder))
    found = guards.screen(provider(), source.identify(model, store), store)
    if found.guard and (reason := found.guard(feed)):
        raise AssertionError(reason)


def load(model: bytes) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def refuse(path: Path) -> None:
    try:
        uort.Environment(cache_dir=path.with_name("cache")).create_session(path, quiet=True)
    except uort.ModelError:
        return
    raise AssertionError("it was accepted")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=5)
    rounds, met = parser.parse_args().rounds, []
    print(f"{'':24} {'analysis, ms':>12} {'load, ms':>9} {'ratio':>6}")
    with tempfile.TemporaryDirectory() as folder:
        for title, (build, usual) in GRAPHS.items():
            for size in (usual, 10 * usual):
                model, feed = build(size)
                pairs = [
                    (seconds(analyse, model, feed, folder), seconds(load, model))
                    for _ in range(rounds)
                ]
                ours, stock = (statistics.median(times) * 1e3 for times in zip(*pairs, strict=True))
                ratio = statistics.median(ours / stock for ours, stock in pairs)
                print(f"{f'{size:,} {title}':24} {ours:12.1f} {stock:9.1f} {ratio:6.2f}")
            met.append(ratio <= MOST_RATIO)
        for title, pattern in JUNK.items():
            path = Path(folder, "junk.onnx")
            path.write_bytes(pattern * (10**8 // len(pattern)))
            taken = seconds(refuse, path)
            print(f"100 MB of {title} is refused in {taken:.2f} s")
            met.append(taken <= MOST_SECONDS_TO_REFUSE)
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
