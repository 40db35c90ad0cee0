"""`uort verify` against `sha256sum`, interleaved: python -m benchmarks.verify [PATH]

The targets are 80% of `sha256sum`'s speed and under 100 MB of memory. Without a wheelhouse or a
bundle to check, it makes a folder shaped like a bundle of `uort-all`. Files are in the page cache.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from uort._shipping.manifest import Digest, Manifest

SIZES = [500_000_000, *[250_000_000] * 3, *[50_000_000] * 15, *[20_000] * 1000]


def make(folder: Path) -> Path:
    block = os.urandom(1_000_000)
    for number, size in enumerate(SIZES):
        with (folder / f"file-{number}").open("wb") as file:
            file.writelines(block[: size - start] for start in range(0, size, len(block)))
    files = {file.name: Digest.of(file) for file in folder.iterdir()}
    Manifest(kind="bundle", platform="any", python="3", requested=(), files=files).write(folder)
    return folder


def measure(command: list[str], folder: Path) -> tuple[float, int]:
    """The command's seconds and peak bytes."""
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{command[:4]} exited with {process.returncode}")
    return time.perf_counter() - start, usage.ru_maxrss * 1024


def compare(folder: Path, rounds: int) -> bool:
    record = Manifest.read(folder)
    commands = ["sha256sum", "--", *record.files], [sys.executable, "-Pm", "uort", "verify", "."]
    measure(commands[0], folder)
    pairs = [[measure(command, folder) for command in commands] for _ in range(rounds)]
    ratios = [theirs[0] / ours[0] for theirs, ours in pairs]
    peak = max(ours[1] for _, ours in pairs)
    print(f"{len(record.files):,} files, {record.size / 1e6:,.0f} MB, {os.cpu_count()} processors")
    for name, runs in zip(("sha256sum", "uort verify"), zip(*pairs, strict=True), strict=True):
        seconds = statistics.median(run[0] for run in runs)
        print(f"{name:12} {seconds:6.2f} s  {record.size / seconds / 1e6:6.0f} MB/s")
    ratio = statistics.median(ratios)
    print(f"speed ratio  {ratio:.2f} ({min(ratios):.2f} to {max(ratios):.2f}); target 0.80 or more")
    print(f"peak memory  {peak / 1e6:.0f} MB; target under 100")
    return ratio >= 0.8 and peak < 100_000_000


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?", type=Path, help="a folder with uort-manifest.json")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        return 0 if compare(arguments.path or make(Path(scratch)), arguments.rounds) else 1


if __name__ == "__main__":
    sys.exit(main())
