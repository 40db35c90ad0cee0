"""Pack a wheelhouse, models and tests into a kit that proves UORT on a GPU with no network."""

import argparse
import fnmatch
import hashlib
import itertools
import json
import re
import shutil
import tempfile
import zipfile
from pathlib import Path

from packaging.utils import parse_wheel_filename

from tests.support import models

ROOT = Path(__file__).parents[2]
MODELS = ("magika", "ocr-classifier", "ocr-detector")
SOURCES = (
    *("pyproject.toml", "tests/__init__.py", "tests/conftest.py"),
    *("benchmarks/conformance.py", "benchmarks/contenders.py"),
    *("tests/gpu/*.py", "tests/kit/__init__.py", "tests/kit/speed.py"),
    *("tests/support/__init__.py", "tests/support/models.py"),
)


def size(text):
    """A number of bytes, from such as `55MB`."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *([KMG])B?", text.upper())
    if not match or float(match[1]) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 55MB")
    return int(float(match[1]) * 1000 ** " KMG".index(match[2]))


def build(folder, wheelhouse, piece_size, without=()):
    """Write the kit: its pieces, `kit.json` with their checksums, and `run.py`."""
    wheels = {parse_wheel_filename(file.name)[0]: file for file in wheelhouse.glob("*.whl")}
    left_out = {name for pattern in without for name in _matching(wheels, pattern)}
    members = {f"wheels/{file.name}": file for name, file in wheels.items() if name not in left_out}
    members |= {f"models/{name}.onnx": models.model(name) for name in MODELS}
    sources = (file for pattern in SOURCES for file in ROOT.glob(pattern))
    members |= {file.relative_to(ROOT).as_posix(): file for file in sources}

    folder.mkdir(parents=True, exist_ok=True)
    for stale in folder.glob("kit.zip.*"):
        stale.unlink()
    with tempfile.TemporaryFile(dir=folder) as whole:
        with zipfile.ZipFile(whole, "w", strict_timestamps=False) as archive:
            for name, file in sorted(members.items()):
                archive.write(file, name)
        whole.seek(0)
        pieces = dict(_cut(whole, folder, piece_size))
    manifest = {"version": 1, "pieces": pieces, "left_out": sorted(left_out)}
    (folder / "kit.json").write_text(json.dumps(manifest, indent=1), encoding="utf-8")
    shutil.copy(Path(__file__).with_name("run.py"), folder)
    return manifest


def _matching(wheels, pattern):
    found = fnmatch.filter(wheels, re.sub(r"[_.]", "-", pattern.lower()))
    if not found or "pip" in found:
        fault = "matches pip, which the runner needs" if found else "matches nothing"
        raise SystemExit(f"--without {pattern} {fault}. The wheels: {', '.join(sorted(wheels))}")
    return found


def _cut(whole, folder, piece_size):
    for number in itertools.count():
        if not (content := whole.read(piece_size)):
            return
        piece = folder / f"kit.zip.{number:03}"
        piece.write_bytes(content)
        yield piece.name, hashlib.sha256(content).hexdigest()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("wheelhouse", type=Path)
    parser.add_argument("--piece-size", type=size, default="1GB")
    parser.add_argument("--without", action="append", default=[])
    arguments = parser.parse_args()
    count = len(build(**vars(arguments))["pieces"])
    print(f"{arguments.folder} holds the kit, in {count} pieces. On the target: python run.py")
