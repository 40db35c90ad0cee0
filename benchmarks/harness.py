"""What the side-by-side benchmarks share: their options, their processes and their rounds."""

import argparse
import contextlib
import random
import sys
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from benchmarks.report import DEFAULT, TUNED, UNTUNED
from benchmarks.workloads import Workload, chosen
from uort._worker.process import RemoteError, Worker, WorkerDied

T = TypeVar("T")

ROOT = str(Path(__file__).parents[1])
BURST = 0.08
LIMIT = 600
WITHOUT_UORT = {"UORT_DISABLE": "1", "CI": "true", "NNCF_CI": "1"}  # CI: none of Intel's telemetry.


class Way(NamedTuple):
    how: str
    arguments: dict[str, Any]
    variables: dict[str, str]
    model: str | None = None
    """A file to run in place of the workload's own."""


def peer(how: str, **arguments: Any) -> Way:
    return Way(how, arguments, WITHOUT_UORT)


def ours(cache: Path, **arguments: Any) -> Way:
    return Way("with_uort", arguments, {"UORT_CACHE_DIR": str(cache), "UORT_BACKGROUND": "0"})


def options(doc: str, *, rounds: int, budget: float, only: str = "") -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=doc.partition("\n")[0])
    parser.add_argument("--only", default=only, help="parts of workloads' titles, with commas")
    parser.add_argument("--rounds", type=int, default=rounds)
    parser.add_argument("--budget", type=float, default=budget, help="seconds for a tuning run")
    return parser


def for_each(only: str, measure: Callable[[Workload, Path], T]) -> list[T]:
    """Measure the chosen workloads, giving each an empty folder."""
    results = []
    sys.path.append(ROOT)
    for workload in chosen(only) or sys.exit(f"no workload's title holds {only!r}"):
        say(workload.title)
        # A worker never imports from the working folder, and the contenders are in the checkout.
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            results.append(measure(workload, Path(folder)))
    return results


def say(*progress: object) -> None:
    print(*progress, file=sys.stderr, flush=True)


@contextlib.contextmanager
def started(way: Way, model: str, feed: dict[str, Any]) -> Iterator[tuple[Worker, float]]:
    """A new process with the session in it, and the seconds that the session took to create."""
    with Worker("benchmarks.contenders:Contender", env=way.variables, quiet=True) as worker:
        file = way.model or model
        yield worker, worker.call("create", way.how, file, feed, way.arguments, timeout=LIMIT)


@contextlib.contextmanager
def all_started(
    ways: dict[str, Way], model: str, feed: dict[str, Any]
) -> Iterator[dict[str, Worker]]:
    """The contenders that can run the model, each after its first call."""
    with contextlib.ExitStack() as stack:
        workers = {}
        for name, way in ways.items():
            try:
                worker, _ = stack.enter_context(started(way, model, feed))
                worker.call("outputs", timeout=LIMIT)
            except (RemoteError, WorkerDied) as error:
                if name in (DEFAULT, UNTUNED, TUNED):
                    raise
                say(f"  {name} cannot run it: {str(error)[:100]!r}")
            else:
                workers[name] = worker
        yield workers


def in_turns(
    names: Collection[str], turns: Iterable[int], measure: Callable[[str], T]
) -> dict[str, list[T]]:
    """Measure every contender once a round, in a new random order each time."""
    found: dict[str, list[T]] = {name: [] for name in names}
    for turn in turns:
        for name in random.Random(turn).sample(list(names), len(names)):
            found[name].append(measure(name))
    return found


def time_in_turns(workers: dict[str, Worker], turns: Iterable[int]) -> dict[str, list[float]]:
    return in_turns(workers, turns, lambda name: workers[name].call("time", BURST, timeout=LIMIT))


def is_right(got: list[Any], want: list[Any], allowed: float = 0.002) -> bool:
    return all(
        a.shape == b.shape and np.abs(a - b).max() <= allowed * np.abs(b).max() + 1e-6
        for a, b in zip(got, want, strict=True)
    )
