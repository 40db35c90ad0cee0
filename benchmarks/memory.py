"""The peak memory of one very large model, and the memory and threads of many small sessions.

    python -m benchmarks.memory

Each figure comes from a process of its own, with an empty cache. The status is 1 if UORT's defaults
take over 1.3 times stock's memory, or leave threads behind.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx

from benchmarks import report
from tests.support import graphs

WIDTH, LAYERS = 4096, 18
WAYS = {
    "stock": {"UORT_DISABLE": "1"},
    "UORT": {},
    "OpenVINO, named": {"UORT_PROVIDERS": "openvino"},
    "OpenVINO, bare": {"UORT_PROVIDERS": "openvino", "UORT_VERIFY": "0", "UORT_CACHE_SIZE": "0"},
}
PROGRAM = """
import json, sys, time, numpy, onnxruntime, psutil
model, width, count = sys.argv[1], *map(int, sys.argv[2:])
process, feed = psutil.Process(), {"x": numpy.random.default_rng(0).random((3, width), "f")}
before, providers = process.num_threads(), onnxruntime.get_available_providers()
sessions = [onnxruntime.InferenceSession(model, providers=providers) for _ in range(count)]
for _ in range(3):
    answers = [session.run(None, feed) for session in sessions]
memory, threads = process.memory_info(), process.num_threads() - before
held = memory.rss - memory.shared  # Less the mapped files, which the system can take back.
del sessions
time.sleep(0.5)
peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
print(json.dumps([peak // 10**6, held // 10**6, threads, process.num_threads() - before]))
"""


def large_model(folder: Path) -> Path:
    """Write a chain of matrix products with 1.2 GB of external data."""
    nodes = " ".join(f"x{n + 1} = MatMul(x{n}, w{n})" for n in range(LAYERS))
    shape = f"float[N, {WIDTH}]"
    text = f"g ({shape} x) => ({shape} y) {{ x0 = Relu(x) {nodes} y = Tanh(x{LAYERS}) }}"
    model, rng = onnx.load_from_string(graphs.parse(text)), np.random.default_rng(0)
    for n in range(LAYERS):
        weights = (rng.random((WIDTH, WIDTH), "f") - 0.5) / 20
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, f"w{n}"))
    onnx.save(model, folder / "large.onnx", save_as_external_data=True, location="large.data")
    return folder / "large.onnx"


def measure(way: str, *arguments: object) -> list[int]:
    with tempfile.TemporaryDirectory() as cache:
        variables = os.environ | WAYS[way] | {"UORT_CACHE_DIR": cache}
        command = [sys.executable, "-c", PROGRAM, *map(str, arguments)]
        return json.loads(subprocess.check_output(command, env=variables))


def main() -> int:
    report.heading()
    rows, ceilings = [], []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        loads = {
            "1.2 GB of external data": (large_model(folder), WIDTH, 1),
            "200 small sessions": (graphs.save(folder, graphs.dense()), 64, 200),
        }
        for title, arguments in loads.items():
            found = {way: measure(way, *arguments) for way in WAYS}
            rows += [[title, way, *map(str, figures)] for way, figures in found.items()]
            ceilings.append(
                (f"{title}: peak over stock's", found["UORT"][0] / found["stock"][0], 1.3)
            )
            ceilings.append((f"{title}: threads left", max(each[3] for each in found.values()), 4))
    report.table(["Load", "Way", "Peak, MB", "Held privately, MB", "Threads", "Threads left"], rows)
    return int(not report.targets([], ceilings))


if __name__ == "__main__":
    sys.exit(main())
