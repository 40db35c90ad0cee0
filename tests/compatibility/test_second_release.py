"""What the second release stored still opens, and takes effect."""

import importlib.metadata
import tomllib

import numpy as np
import pytest

import uort
from tests.support import graphs, wheels
from tests.support.sessions import OPENVINO, assert_matches_cpu

PROGRAM = """
import sys, uort
from uort._cli.main import main
from uort._model import source
from uort._sessions import api, records

tuned, prepared, sample, folder = sys.argv[1:]
backends = api.backends_of(None)
winner = records.TuningRecord(
    "OpenVINOExecutionProvider", "two streams", {"num_streams": 2}, checked=True, callers=4
)
records.save(backends.registry, backends.store, source.identify(tuned, backends.store), winner, {})
result = main(["prepare", prepared, "--input", sample, "--out", folder])
"""


@pytest.mark.wheels
def test_a_tuning_record_and_a_prepared_folder(tmp_path, monkeypatch):
    runtime = f"onnxruntime=={importlib.metadata.version('onnxruntime')}"
    released = wheels.Venv(tmp_path / "venv")
    released.install(*wheels.released("6979401").glob("*.whl"), runtime)
    tuned, prepared = (graphs.save(tmp_path, graphs.dense(n), f"{n}.onnx") for n in range(2))
    np.savez(tmp_path / "sample.npz", **graphs.rows())
    assert not released.evaluate(
        PROGRAM, tuned, prepared, tmp_path / "sample.npz", tmp_path / "out"
    )

    monkeypatch.delenv("UORT_BACKGROUND")
    found = uort.explain(uort.create_session(tuned, quiet=True))
    assert (found.provider, found.tuned) == (OPENVINO, "two streams, for 4 callers")

    monkeypatch.setenv("UORT_REQUIRE_PREPARED", "1")
    session = uort.Environment(cache_dir=tmp_path / "out").create_session(prepared, quiet=True)
    assert uort.explain(session).check in ("right", "off")
    assert_matches_cpu(session, prepared, graphs.rows())


def test_the_packs_have_the_donors_of_the_release_whose_results_they_claim():
    """With a new donor, take `same_results_as` out of that pack, and the pack out of this list."""
    donors = {
        "cuda": "1.32.0",
        "cuda12": "1.26.0",
        "tensorrt": "1.32.0",
        "tensorrt_cuda12": "1.26.0",
        "dml": "1.30.0.202609102321",
        "openvino": "1.8.1",
    }
    for pack, version in donors.items():
        project = tomllib.loads((wheels.ROOT / f"uort_pack_{pack}/pyproject.toml").read_text())
        assert project["tool"]["uort-build"]["donor"]["version"] == version
