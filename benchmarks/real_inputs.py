"""Real inputs for the workloads, since noise says nothing about accuracy.

The text is Python's own reference manual, which is also what is drawn and spoken. No two indices
share a passage or a file. Each input is made once, and kept beside the models.
"""

import collections
import functools
import math
import os
import random
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tests.support import models

Feed = dict[str, Any]

SEEN, UNSEEN = range(16), range(16, 48)
"""The indices to tune and calibrate on, and those to time and judge on."""

_COUNT = UNSEEN.stop
_FONTS = ("DejaVuSans", "DejaVuSans-Bold", "DejaVuSansMono", "DejaVuSerif", "STIXGeneral")
_RATE = 16000


def cached(name: str, index: int, make: Callable[[int], Feed]) -> Feed:
    if index not in range(_COUNT):
        raise IndexError(f"there are {_COUNT} real inputs, so none at {index}")
    path = models.FOLDER / "real-inputs" / name / f"{index:02}.npz"
    if not path.exists():
        feed, partial = make(index), path.with_suffix(f".{os.getpid()}.partial")
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            np.savez_compressed(file, **feed)
        partial.replace(path)
    with np.load(path) as arrays:
        return dict(arrays)


def tokens(batch: int, length: int, index: int) -> Feed:
    """Passages through MiniLM's tokenizer, cut or padded to the length."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(
        str(models.hub_file(models.ON_HUB["minilm"][0], "tokenizer.json"))
    )
    tokenizer.enable_truncation(length)
    tokenizer.enable_padding(length=length)
    words = _words(index)
    step = len(words) // batch
    rows = [tokenizer.encode(" ".join(words[row * step :])) for row in range(batch)]
    return {
        "input_ids": np.array([row.ids for row in rows], np.int64),
        "attention_mask": np.array([row.attention_mask for row in rows], np.int64),
        "token_type_ids": np.array([row.type_ids for row in rows], np.int64),
    }


def page(side: int, index: int) -> Feed:
    """Lines of several fonts, sizes and indents, for the OCR detector."""
    from PIL import Image, ImageDraw

    rng, words = random.Random(index), collections.deque(_words(index))
    image = Image.new("RGB", (side, side), _colour(rng, 215, 255))
    top = rng.randint(10, 80)
    while top < side - 60:
        font, left = _font(rng), rng.randint(10, side // 4)
        text = _line(words, font, rng.uniform(0.5, 1) * (side - left - 10))
        ImageDraw.Draw(image).text((left, top), text, _colour(rng, 0, 80), font)
        top += round(font.size * rng.uniform(1.4, 2.6))
    return {"x": _scaled(image)[None]}


def crops(batch: int, height: int, width: int, index: int, *, turned: float = 0) -> Feed:
    """Single lines, resized and padded as RapidOCR does it. The share `turned` is upside down."""
    from PIL import Image, ImageDraw

    rng, words = random.Random(index), collections.deque(_words(index))
    pixels = np.zeros((batch, 3, height, width), "f")
    for item in pixels:
        font, margin = _font(rng), rng.randint(2, 6)
        text = _line(words, font, font.size * rng.uniform(4, 9))
        left, top, right, bottom = font.getbbox(text)
        size = (right - left + 2 * margin, bottom - top + 2 * margin)
        image = Image.new("RGB", size, _colour(rng, 215, 255))
        ImageDraw.Draw(image).text((margin - left, margin - top), text, _colour(rng, 0, 80), font)
        if rng.random() < turned:
            image = image.rotate(180)
        used = min(width, math.ceil(height * image.width / image.height))
        item[:, :, :used] = _scaled(image.resize((used, height), Image.Resampling.BILINEAR))
    return {"x": pixels}


def file_bytes(index: int) -> Feed:
    """Magika's features of a file: its first and last 1024 bytes, stripped and padded."""
    content = _files()[index].read_bytes()
    start, end = content[:4096].lstrip()[:1024], content[-4096:].rstrip()[-1024:]
    padding = [256] * (2048 - len(start) - len(end))
    return {"bytes": np.array([[*start, *padding, *end]], np.int32)}


def speech(index: int) -> Feed:
    """A chunk from anywhere in an utterance, with the state that Silero VAD has reached by then."""
    import onnxruntime

    session = onnxruntime.InferenceSession(
        str(models.model("silero-vad")), providers=["CPUExecutionProvider"]
    )
    sound, state = _spoken(index), np.zeros((2, 1, 128), "f")
    for start in range(0, random.Random(index).randrange(4096, len(sound) - 576), 512):
        feed = {"input": sound[None, start : start + 576], "state": state, "sr": np.array(_RATE)}
        _, state = session.run(None, feed)
    return feed


def phonemes(count: int, index: int) -> Feed:
    """The start of a passage for Piper, with both noise scales at zero so that it repeats."""
    sentences = _voice().phonemize(" ".join(_speakable(index)[:count]))
    ids = _voice().phonemes_to_ids([sound for one in sentences for sound in (*one, " ")])
    return {
        "input": np.array([[*ids[: count - 1], ids[-1]]], np.int64),
        "input_lengths": np.array([count], np.int64),
        "scales": np.array([0, 1, 0], "f"),
    }


def spectrogram(index: int) -> Feed:
    """Whisper's log-mel features of an utterance, padded with silence to 30 seconds."""
    sound = _spoken(index)[: 30 * _RATE]
    sound = np.pad(np.pad(sound, (0, 30 * _RATE - len(sound))), 200, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(sound, 400)[::160][:-1]
    power = np.abs(np.fft.rfft(frames * np.hanning(401)[:-1])) ** 2
    logs = np.log10(np.maximum(_mel_filters() @ power.T, 1e-10))
    return {"input_features": ((np.maximum(logs, logs.max() - 8) + 4) / 4).astype("f")[None]}


@functools.cache
def paragraphs() -> list[str]:
    from pydoc_data.topics import topics

    found = {" ".join(part.split()) for topic in topics.values() for part in topic.split("\n\n")}
    plain = (text.translate(str.maketrans("’“”", '\'""', '"*')) for text in found)  # noqa: RUF001
    prose = sorted(text for text in plain if re.fullmatch(r"[A-Z][^=|>#]{80,}[.:]", text))
    return random.Random(0).sample(prose, len(prose))


def _words(index: int) -> list[str]:
    words = " ".join(paragraphs()).split()
    share = len(words) // _COUNT
    return words[index * share : (index + 1) * share]


def _speakable(index: int) -> list[str]:
    return [word for word in _words(index) if re.fullmatch(r"[A-Za-z'-]+[,.]?", word)]


def _font(rng: random.Random) -> Any:
    import matplotlib
    from PIL import ImageFont

    path = Path(matplotlib.get_data_path(), "fonts/ttf", f"{rng.choice(_FONTS)}.ttf")
    return ImageFont.truetype(path, rng.randint(16, 36))


def _colour(rng: random.Random, low: int, high: int) -> tuple[int, ...]:
    return tuple(rng.randint(low, high) for _ in range(3))


def _line(words: collections.deque[str], font: Any, width: float) -> str:
    """Take as many words as fit, and at least one."""
    text = words.popleft()
    while font.getlength(f"{text} {words[0]}") <= width:
        text += f" {words.popleft()}"
    return text


def _scaled(image: Any) -> Any:
    """Blue, green and red planes from -1 to 1."""
    return np.ascontiguousarray(np.asarray(image, "f").transpose(2, 0, 1)[::-1]) / 127.5 - 1


@functools.cache
def _files() -> list[Path]:
    """Files that numpy and matplotlib install, of the commonest kinds in turn."""
    import matplotlib

    kinds: dict[str, dict[bytes, Path]] = collections.defaultdict(dict)
    for package in (np, matplotlib):
        for path in sorted(Path(package.__file__).parent.rglob("*.*")):
            if path.is_file() and path.suffix != ".pyc" and path.stat().st_size >= 256:
                with path.open("rb") as file:
                    kinds[path.suffix].setdefault(file.read(1024), path)
    groups = [random.Random(0).sample([*kind.values()], len(kind)) for kind in kinds.values()]
    groups = sorted(groups, key=len, reverse=True)[: len(SEEN)]
    return [group[turn] for turn in range(_COUNT) for group in groups if turn < len(group)]


@functools.cache
def _voice() -> Any:
    from piper import PiperVoice

    repository, name = models.ON_HUB["piper"]
    return PiperVoice.load(models.model("piper"), models.hub_file(repository, f"{name}.json"))


@functools.cache
def _spoken(index: int) -> Any:
    """Some 4 to 18 seconds of Piper's speech at 16 kHz, at a pace and a volume of its own."""
    from piper import SynthesisConfig

    rng = random.Random(index)
    text = " ".join(_speakable(index)[: rng.randint(10, 40)])
    config = SynthesisConfig(noise_scale=0, noise_w_scale=0, length_scale=rng.uniform(0.85, 1.2))
    sound = np.concatenate([part.audio_float_array for part in _voice().synthesize(text, config)])
    count = len(sound) * _RATE // _voice().config.sample_rate
    resampled = np.fft.irfft(np.fft.rfft(sound), count) * count / len(sound)
    return (resampled * rng.uniform(0.2, 0.9)).astype("f")


def _mel_filters() -> Any:
    """Eighty triangles of equal area on Slaney's scale, which is linear below 1 kHz."""
    step = math.log(6.4) / 27
    mels = np.linspace(0, 15 + math.log(_RATE / 2000) / step, 82)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp((mels - 15) * step))
    hertz = np.fft.rfftfreq(400, 1 / _RATE)
    triangles = np.lib.stride_tricks.sliding_window_view(edges, 3)
    return np.array([np.interp(hertz, at, [0, 2 / (at[2] - at[0]), 0]) for at in triangles])
