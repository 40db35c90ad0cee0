"""Whether the check accepts a GPU's rounding on real models, and still rejects wrong answers.

    python -m benchmarks.tolerances [--inputs N] [--match TEXT]

Each model is rewritten to round as TF32 and float16 do, and its outputs are put to the check's own
judge. So are the outputs of three faults. The status is 1 if rounding is ever judged wrong, or a
fault is ever judged right.
"""

import argparse
import collections
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
from PIL import Image, ImageDraw, ImageFont

from benchmarks import rounding
from tests.support import models
from uort._model import graph
from uort._model.facts import Facts
from uort._verify import metrics
from uort._verify.judgement import judge
from uort._verify.tolerance import Tolerance

Outputs = list[Any]

WORDS = ["the", "quick", "brown", "fox", "jumps", "over", "1984", "Invoice", "total:", "$37.50"]


def printed(height: int, width: int, seed: int) -> dict[str, Any]:
    """An input for the OCR models: lines of text."""
    rng, page = np.random.default_rng(seed), Image.new("RGB", (width, height), "white")
    for top in range(6, height, 48):
        line = " ".join(rng.choice(WORDS, 6))
        ImageDraw.Draw(page).text((6, top), line, "black", ImageFont.load_default(28))
    return {"x": np.asarray(page, "f").transpose(2, 0, 1)[None] / 127.5 - 1}


FEEDS: dict[str, Callable[[int], dict[str, Any]]] = {
    "minilm": lambda seed: models.tokens(2, 32, seed),
    "minilm-int8": lambda seed: models.tokens(2, 32, seed),
    "ocr-detector": lambda seed: printed(192, 192, seed),
    "ocr-recogniser": lambda seed: printed(48, 320, seed),
    "ocr-recogniser, no text": lambda seed: models.image(1, 3, 48, 320, seed=seed),
    "ocr-classifier": lambda seed: models.image(2, 3, 48, 192, seed=seed),
    "magika": models.file_bytes,
    "silero-vad": models.speech,
    "piper": lambda seed: models.phonemes(20, seed),
    "whisper-encoder": models.spectrogram,
}
MOST_INPUTS = {"whisper-encoder": 1, "piper": 2}
"""For the models that take seconds."""


def session(model: str | bytes, optimised: bool) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def faults(outputs: Outputs) -> Iterator[Outputs]:
    """Faults seen in providers: zeros for a result, a result far too small, a shifted one."""
    yield [np.zeros_like(output) for output in outputs]
    yield [output / 30 for output in outputs]
    yield [np.roll(output, 1) for output in outputs]


def measure(
    name: str, count: int
) -> Iterator[tuple[str, float, collections.Counter[str], collections.Counter[str]]]:
    """For each precision: the largest error, and how rounding and the faults were judged."""
    path = models.model(name.partition(",")[0])
    facts, reference = Facts.of(graph.read(path.read_bytes())), session(str(path), optimised=True)
    names = [output.name for output in reference.get_outputs()]
    feeds = [FEEDS[name](seed) for seed in range(min(count, MOST_INPUTS.get(name, count)))]
    answers: dict[bytes, Outputs] = {}

    def on_cpu(feed: dict[str, Any]) -> Outputs:
        key = b"".join(value.tobytes() for value in feed.values())
        if key not in answers:
            answers[key] = reference.run(None, feed)
        return answers[key]

    for precision in ("tf32", "float16"):
        simulated = session(rounding.rounded(onnx.load(path), precision), optimised=False)
        how = {"names": names, "facts": facts, "within": Tolerance.for_model(facts, precision)}
        largest, judged, of_faults = 0.0, collections.Counter(), collections.Counter()
        for feed in feeds:
            got, want = simulated.run(None, feed), on_cpu(feed)
            errors = metrics.errors(metrics.accuracy(1, "max", None), names, got, want)
            largest = max(largest, *(error.size for error in errors))
            judged[judge(got, want, feed, **how, reference=on_cpu).result] += 1
            of_faults.update(
                judge(bad, want, feed, **how, reference=on_cpu).result for bad in faults(got)
            )
        yield precision, largest, judged, of_faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--inputs", type=int, default=12, help="for each model")
    parser.add_argument("--match", default="", help="run the models whose names hold this")
    arguments = parser.parse_args()
    results = ("right", "unclear", "not checkable", "wrong")
    print(f"{'':33}{'largest':>8}   {'/'.join(results)}\n{'':33}{'error':>8}   rounding    faults")
    mistakes = 0
    for name in filter(lambda name: arguments.match in name, FEEDS):
        for precision, largest, *counts in measure(name, arguments.inputs):
            shown = "".join(f"{'/'.join(str(each[r]) for r in results):12}" for each in counts)
            print(f"{name:25}{precision:8}{largest:8.1%}   {shown}", flush=True)
            mistakes += counts[0]["wrong"] + counts[1]["right"]
    return int(mistakes > 0)


if __name__ == "__main__":
    sys.exit(main())
