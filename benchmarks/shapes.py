"""OpenVINO over many input shapes: what the pack's bounds on its kernel caches save and cost.

    python -m benchmarks.shapes [--rounds N]

Memory is the growth of a process over 400 widths of input to the OCR recogniser. Speed is the
median ratio to OpenVINO's own capacities, by processor time on one thread, in two processes that
take turns. The status is 1 if a target is missed.
"""

import argparse
import functools
import multiprocessing
import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
import psutil
from PIL import Image, ImageDraw, ImageFont
from rapidocr_onnxruntime import RapidOCR

import uort
from tests.support import models

MOST_GROWTH, LEAST_SPEED = 100, 0.95
WORDS = ["invoice", "harbour", "two", "dozen", "loaves", "184.50", "delivery", "before", "seven"]


def session(model: str, bounded: bool) -> Any:
    properties = {} if bounded else {"CPU_RUNTIME_CACHE_CAPACITY": "5000"}
    os.environ.update({} if bounded else {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "1024"})
    options = {"openvino": {"load_config": {"CPU": properties}}}
    return uort.create_session(
        models.model(model), prefer="openvino", provider_options=options, strict=True, quiet=True
    )


def line(width: int) -> dict[str, Any]:
    return {"x": np.ones((1, 3, 48, width), "f")}


def growth(bounded: bool) -> float:
    """Megabytes gained after the widest input, whose buffers every other one fits in."""
    recogniser, this = session("ocr-recogniser", bounded), psutil.Process()
    recogniser.run(None, line(448))
    before = this.memory_info().rss
    for width in random.Random(0).sample(range(48, 448), 400):
        recogniser.run(None, line(width))
    return (this.memory_info().rss - before) / 1e6


@functools.cache
def reader(bounded: bool) -> Any:
    engine = RapidOCR()
    engine.text_det.infer.session = session("ocr-detector", bounded)
    engine.text_cls.infer.session = session("ocr-classifier", bounded)
    engine.text_rec.session.session = session("ocr-recogniser", bounded)
    return engine


def page(seed: int) -> Any:
    """Twelve lines, on a page whose size and line lengths depend on the seed."""
    rng = random.Random(seed)
    image = Image.new("RGB", (rng.randrange(800, 1100), rng.randrange(736, 900)), "white")
    for row in range(12):
        line = " ".join(rng.choices(WORDS, k=rng.randint(2, 6)))
        ImageDraw.Draw(image).text((50, 30 + 56 * row), line, "black", ImageFont.load_default(30))
    return np.asarray(image)


def read_page(bounded: bool, seed: int) -> float:
    engine, image = reader(bounded), page(seed)
    start = time.process_time()
    engine(image)
    return time.process_time() - start


def read_lines(bounded: bool, seed: int) -> float:
    """The worst case: shapes that recur, with more kernels between them than the bounds keep."""
    recogniser = reader(bounded).text_rec.session.session
    start = time.process_time()
    for width in random.Random(seed).choices(range(320, 400, 8), k=10):
        recogniser.run(None, line(width))
    return time.process_time() - start


def process() -> ProcessPoolExecutor:
    """A new one, since the sessions of a process share some of OpenVINO's caches."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def speed(read: Callable[[bool, int], float], seeds: Iterable[int]) -> float:
    ratios = []
    with process() as own, process() as ours:
        for turn, seed in enumerate(seeds):
            order = [(own, False), (ours, True)][:: -1 if turn % 2 else 1]
            seconds = {pool: pool.submit(read, bounded, seed).result() for pool, bounded in order}
            ratios.append(seconds[own] / seconds[ours])
    return statistics.median(ratios[1:])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=11)
    arguments = parser.parse_args()
    turns, grown = range(arguments.rounds + 1), {}
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(ORT_DISABLE_TELEMETRY="1", UORT_CACHE_DIR=folder)
        for bounded in (True, False):
            with process() as pool:
                grown[bounded] = pool.submit(growth, bounded).result()
        print(f"Growth: {grown[True]:.0f} MB, against {grown[False]:.0f} MB", flush=True)
        os.environ["OMP_NUM_THREADS"] = "1"
        same, new = speed(read_page, [0 for _ in turns]), speed(read_page, turns)
        print(f"RapidOCR: {same:.2f}x on the same page, {new:.2f}x on new ones")
        print(f"The recogniser alone, on ten recurring widths: {speed(read_lines, turns):.2f}x")
    return int(grown[True] > MOST_GROWTH or min(same, new) < LEAST_SPEED)


if __name__ == "__main__":
    sys.exit(main())
