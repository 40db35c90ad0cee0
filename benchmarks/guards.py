"""What OpenVINO's guards cost on each workload: once for the analysis, and then on every call.

    python -m benchmarks.guards [--rounds N]

Times are the process's CPU time, with one thread. The status is 1 if a guard takes over 1% of a
call and over 2 µs, or turns an ordinary call away.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

import uort
from benchmarks.contenders import OPENVINO
from benchmarks.workloads import WORKLOADS, Workload
from uort._cache.store import Store
from uort._guards import guards
from uort._model import source
from uort._packs.registry import Registry


def seconds(function: Callable[..., object], *arguments: Any, times: int = 1) -> float:
    began = time.process_time()
    for _ in range(times):
        function(*arguments)
    return (time.process_time() - began) / times


def within_target(workload: Workload, rounds: int, folder: str) -> bool:
    store, feed = Store(folder), workload.feed(0)
    subject = Registry().provider(OPENVINO), source.identify(workload.path, store), store
    cold, warm = seconds(guards.screen, *subject), seconds(guards.screen, *subject)
    refusal, guard, _ = guards.screen(*subject)
    if reason := refusal or guard(feed):
        print(f"{workload.title}: {reason}")
        return False
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = uort.create_session(workload.path, options, prefer=OPENVINO, verify=False, quiet=True)
    session.run(None, feed)
    pairs = [
        (seconds(session.run, None, feed), seconds(guard, feed, times=20)) for _ in range(rounds)
    ]
    share = statistics.median(ours / call for call, ours in pairs)
    cost = statistics.median(ours for _, ours in pairs)
    print(f"{workload.title:18} {cold * 1e3:9.0f} {warm * 1e3:9.1f} {cost * 1e6:9.1f} {share:9.2%}")
    return share <= 0.01 or cost <= 2e-6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    print(f"{'':18} {'first, ms':>9} {'warm, ms':>9} {'guard, µs':>9} {'of a call':>9}")
    met = []
    for workload in WORKLOADS:
        with tempfile.TemporaryDirectory() as folder:
            met.append(within_target(workload, rounds, folder))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
