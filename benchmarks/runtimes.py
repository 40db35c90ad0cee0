"""What choosing a carried runtime adds to `import onnxruntime`. The target is at most 1.2x.

    python -m benchmarks.runtimes

It installs the CUDA pack in a new environment and imports that pack's runtime both ways, in turns.
Without an NVIDIA GPU it uses the tests' fake driver, which answers at once.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from tests import emulator
from tests.support import wheels

TARGET = 1.2

_TIMED = """
import time
start = time.perf_counter()
import onnxruntime
result = time.perf_counter() - start, onnxruntime.get_device()
"""
_WITHOUT_UORT = """
import sys, _uort_hook
sys.meta_path.remove(_uort_hook.Finder)
sys.path.insert(0, sys.argv[1])
"""


def measure(venv: wheels.Venv, rounds: int) -> tuple[float, float]:
    """The median seconds that the import takes by itself, and through UORT."""
    real = Path("/dev/nvidiactl").exists() or sys.platform == "win32"
    env = {"ORT_DISABLE_TELEMETRY": "1"} | ({} if real else emulator.variables(emulator.ADA))
    runtime = venv.site_packages / "uort_pack_cuda" / "runtime"
    times: dict[str, list[float]] = {_WITHOUT_UORT + _TIMED: [], _TIMED: []}
    for _ in range(rounds):
        for program, taken in times.items():
            seconds, device = venv.evaluate(program, runtime, env=env)
            if device != "GPU":
                sys.exit("The CUDA runtime was not chosen. `uort doctor` says why.")
            taken.append(seconds)
    own, chosen = map(statistics.median, times.values())
    return own, chosen


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=30)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder:
        venv = wheels.Venv(Path(folder, "venv")).install("--compile-bytecode", "uort-pack-cuda")
        own, chosen = measure(venv, rounds)
    print(f"The CUDA runtime's own import: {own * 1000:.0f} ms")
    print(f"Chosen by UORT: {chosen * 1000:.0f} ms, {chosen / own:.2f}x (target {TARGET}x)")
    return int(chosen / own > TARGET)


if __name__ == "__main__":
    sys.exit(main())
