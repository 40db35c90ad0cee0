"""Unmodified applications give the same results under `uort exec`, before and after tuning."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support import models

pytestmark = pytest.mark.slow

PROGRAMS = Path(__file__).parent / "programs"


def results(program, *arguments, **variables):
    """The program's result by itself, under `uort exec --tune`, and then under `uort exec`."""
    under = [sys.executable, "-m", "uort", "exec"]
    for prefix, disable, summary in [
        ([], "1", ""),
        ([*under, "--tune", "--budget", "8", "--"], "", " is tuned: "),
        ([*under, "--"], "", "tuned: "),
    ]:
        done = subprocess.run(
            [*prefix, sys.executable, PROGRAMS / program, *arguments],
            input="go\n",
            capture_output=True,
            text=True,
            env={**os.environ, **variables, "UORT_DISABLE": disable},
        )
        assert done.returncode == 0, done.stderr
        assert summary in done.stderr
        assert "FallbackWarning" not in done.stderr
        yield json.loads(done.stdout)["result"]


def test_rapidocr():
    stock, first, tuned = results("read_page.py")
    assert "221.40" in " ".join(stock)
    assert first == tuned == stock


def test_magika():
    stock, first, tuned = results("identify_files.py")
    assert stock[::2] == ["python", "html"]
    assert first == tuned == stock


def test_piper():
    repository, name = models.ON_HUB["piper"]
    models.hub_file(repository, f"{name}.json")
    stock, *ours = results("speak.py", models.model("piper"))
    assert np.abs(stock).max() > 0.1
    np.testing.assert_allclose(ours, [stock] * 2, atol=5e-3)


def test_chromas_default_embedder(tmp_path):
    # Chroma downloads its copy of the model unless these files are in its cache already.
    folder = tmp_path / ".cache/chroma/onnx_models/all-MiniLM-L6-v2/onnx"
    folder.mkdir(parents=True)
    repository, model = models.ON_HUB["minilm"]
    tokenizer = ["tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "vocab.txt"]
    for name in (model, "config.json", *tokenizer):
        shutil.copy(models.hub_file(repository, name), folder)
    home = {"HOME": str(tmp_path), "USERPROFILE": str(tmp_path), "ANONYMIZED_TELEMETRY": "False"}
    stock, *ours = results("embed.py", **home)
    assert np.shape(stock) == (2, 384)
    np.testing.assert_allclose(ours, [stock] * 2, atol=1e-5)
