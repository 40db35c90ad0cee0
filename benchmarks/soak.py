"""Isolated sessions over a long life: no call lost to a kill, and no growth.

    python -m benchmarks.soak [--kills N] [--calls N] [--sessions N]

The status is 1 if a call was lost or wrong, or if memory, handles or processes grew.
"""

import argparse
import gc
import os
import random
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import psutil

import uort
from benchmarks.isolation import network

THREADS = 8
MOST_GROWTH_MB = 2  # The allocator's own swings. A leak of 30 bytes a call is more.
WIDTH = 64


class Usage(NamedTuple):
    megabytes: float
    handles: int
    threads: int
    children: int

    @classmethod
    def of(cls, pid: int) -> "Usage":
        gc.collect()
        time.sleep(0.2)  # For the thread that reaps a closed worker to finish.
        process = psutil.Process(pid)
        handles = process.num_handles() if os.name == "nt" else process.num_fds()
        memory = round(process.memory_info().rss / 2**20, 1)
        return cls(memory, handles, process.num_threads(), len(process.children()))


def isolated() -> Any:
    model = network((None, WIDTH), 0)
    return uort.create_session(model, prefer="cpu", isolate=True, quiet=True)


def answers_rightly(session: Any, rng: np.random.Generator) -> bool:
    x = rng.standard_normal((rng.integers(0, 500), WIDTH), np.float32)
    return np.array_equal(session.run(None, {"x": x})[0], np.maximum(x, 0))


def flat(title: str, before: Usage, after: Usage) -> bool:
    changes = zip(Usage._fields, before, after, strict=True)
    print(f"{title}: " + ", ".join(f"{name} {old} -> {new}" for name, old, new in changes))
    counts = zip(before[1:], after[1:], strict=True)
    grown = after.megabytes - before.megabytes
    return grown <= MOST_GROWTH_MB and all(new <= old for old, new in counts)


def survive_kills(kills: int) -> bool:
    session, finished, pauses = isolated(), threading.Event(), random.Random(0)

    def call_until_finished(seed: int) -> list[int]:
        rng, right, wrong = np.random.default_rng(seed), 0, 0
        while not finished.is_set():
            try:
                good = answers_rightly(session, rng)
                right, wrong = right + good, wrong + (not good)
            except Exception as error:
                print(f"lost a call: {error}", file=sys.stderr)
                return [right, wrong, 1]
        return [right, wrong, 0]

    with ThreadPoolExecutor(THREADS) as pool:
        callers = [pool.submit(call_until_finished, seed) for seed in range(THREADS)]
        killed, last = 0, None
        try:
            while killed < kills and not any(caller.done() for caller in callers):
                time.sleep(pauses.uniform(0, 0.05))
                if (pid := uort.explain(session).worker_pid) not in (None, last):
                    psutil.Process(pid).kill()
                    killed, last = killed + 1, pid
        finally:
            finished.set()
    right, wrong, lost = np.sum([caller.result() for caller in callers], axis=0)
    print(f"{killed} kills under {THREADS} threads: {right:,} right, {wrong} wrong, {lost} lost")
    return bool(wrong == lost == 0)


def stay_flat_over_calls(calls: int) -> bool:
    session, rng = isolated(), np.random.default_rng(0)

    def usage_after(count: int) -> list[Usage]:
        if not all(answers_rightly(session, rng) for _ in range(count)):
            raise SystemExit("a call gave a wrong answer")
        return [Usage.of(pid) for pid in (os.getpid(), uort.explain(session).worker_pid or 0)]

    (parent, worker), (parent_later, worker_later) = usage_after(2000), usage_after(calls)
    parent_flat = flat(f"{calls:,} calls, the program", parent, parent_later)
    return flat(f"{calls:,} calls, the worker", worker, worker_later) and parent_flat


def stay_flat_over_sessions(sessions: int) -> bool:
    rng = np.random.default_rng(0)

    def usage_after(count: int) -> Usage:
        if not all(answers_rightly(isolated(), rng) for _ in range(count)):
            raise SystemExit("a call gave a wrong answer")
        return Usage.of(os.getpid())

    return flat(f"{sessions} sessions, the program", usage_after(5), usage_after(sessions))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--calls", type=int, default=100_000)
    parser.add_argument("--sessions", type=int, default=200)
    options = parser.parse_args()
    results = [
        survive_kills(options.kills),
        stay_flat_over_calls(options.calls),
        stay_flat_over_sessions(options.sessions),
    ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
