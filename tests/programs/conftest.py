import sys

import pytest

from tests.support import graphs
from tests.support.sessions import probe_records, proved  # noqa: F401

START = """
import os, sys, time
import numpy as np
import onnxruntime as ort

def session_for(model="model.onnx", options=None):
    return ort.InferenceSession(model, options, ["CPUExecutionProvider"])

def rows(seed=0, count=2):
    return {"x": np.random.default_rng(seed).normal(0, 1, (count, 64)).astype("f")}

ON_STOCK = os.environ.get("UORT_DISABLE") == "1"
"""


@pytest.fixture
def app(tmp_path, monkeypatch):
    """Write a program beside a model, in the working folder, and return its command line."""
    monkeypatch.chdir(tmp_path)
    graphs.save(tmp_path, graphs.dense())

    def write(code):
        (tmp_path / "app.py").write_text(START + code)
        return ["--", sys.executable, "app.py"]

    return write
