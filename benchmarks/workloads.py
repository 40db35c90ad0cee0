"""The ten workloads: a real model and typical inputs for each."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks import real_inputs
from benchmarks.real_inputs import Feed
from tests.support import models


class Workload(NamedTuple):
    title: str
    model: str
    feed: Callable[[int], Feed]
    """Noise. Takes a seed, so that what is measured is not what was tuned on."""
    make_real: Callable[[int], Feed]

    @property
    def path(self) -> Path:
        return Path(models.model(self.model))

    @property
    def slug(self) -> str:
        return self.title.lower().replace(" ", "-")

    def real(self, index: int) -> Feed:
        """A real input with the shapes of `feed`, for an index in SEEN or UNSEEN."""
        return real_inputs.cached(self.slug, index, self.make_real)


def _text(title: str, model: str, *shape: int) -> Workload:
    return Workload(
        title, model, partial(models.tokens, *shape), partial(real_inputs.tokens, *shape)
    )


def _image(*shape: int) -> Callable[[int], Feed]:
    return lambda seed: models.image(*shape, seed=seed)


WORKLOADS = (
    _text("MiniLM 1x16", "minilm", 1, 16),
    _text("MiniLM 8x128", "minilm", 8, 128),
    _text("MiniLM int8 8x128", "minilm-int8", 8, 128),
    Workload(
        "OCR detector", "ocr-detector", _image(1, 3, 640, 640), partial(real_inputs.page, 640)
    ),
    Workload(
        "OCR recogniser",
        "ocr-recogniser",
        _image(6, 3, 48, 320),
        partial(real_inputs.crops, 6, 48, 320),
    ),
    Workload(
        "OCR classifier",
        "ocr-classifier",
        _image(6, 3, 48, 192),
        partial(real_inputs.crops, 6, 48, 192, turned=0.3),
    ),
    Workload("Magika", "magika", models.file_bytes, real_inputs.file_bytes),
    Workload("Silero VAD", "silero-vad", models.speech, real_inputs.speech),
    Workload("Piper", "piper", partial(models.phonemes, 60), partial(real_inputs.phonemes, 60)),
    Workload("Whisper encoder", "whisper-encoder", models.spectrogram, real_inputs.spectrogram),
)


def chosen(only: str) -> list[Workload]:
    """The workloads whose titles hold any of these comma-separated texts."""
    texts = [text.strip() for text in only.lower().split(",") if text.strip()] or [""]
    return [w for w in WORKLOADS if any(text in w.title.lower() for text in texts)]
