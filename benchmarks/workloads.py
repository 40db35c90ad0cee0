"""The ten workloads: a real model and a typical input for each."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from tests.support import models


class Workload(NamedTuple):
    title: str
    model: str
    feed: Callable[[int], dict[str, Any]]
    """Takes a seed, so that what is measured is not what was tuned on."""

    @property
    def path(self) -> Path:
        return Path(models.model(self.model))


def _image(*shape: int) -> Callable[[int], dict[str, Any]]:
    return lambda seed: models.image(*shape, seed=seed)


WORKLOADS = (
    Workload("MiniLM 1x16", "minilm", lambda seed: models.tokens(1, 16, seed)),
    Workload("MiniLM 8x128", "minilm", lambda seed: models.tokens(8, 128, seed)),
    Workload("MiniLM int8 8x128", "minilm-int8", lambda seed: models.tokens(8, 128, seed)),
    Workload("OCR detector", "ocr-detector", _image(1, 3, 640, 640)),
    Workload("OCR recogniser", "ocr-recogniser", _image(6, 3, 48, 320)),
    Workload("OCR classifier", "ocr-classifier", _image(6, 3, 48, 192)),
    Workload("Magika", "magika", models.file_bytes),
    Workload("Silero VAD", "silero-vad", models.speech),
    Workload("Piper", "piper", lambda seed: models.phonemes(60, seed)),
    Workload("Whisper encoder", "whisper-encoder", models.spectrogram),
)
