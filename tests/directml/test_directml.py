import json
import re

import numpy as np
import pytest

from tests.support import graphs, models, wheels, wine

pytestmark = pytest.mark.wine

DML = "DmlExecutionProvider"


@pytest.fixture
def classifier(tmp_path):
    """A real model's file, and one with its input."""
    np.savez(tmp_path / "feed.npz", **models.image(1, 3, 48, 192))
    return models.model("ocr-classifier"), tmp_path / "feed.npz"


def test_a_model_threads_copies_and_bindings_are_right_and_silent(scenario, tmp_path):
    np.savez(feed := tmp_path / "feed.npz", **graphs.rows())

    found, log = scenario("everyday_use", graphs.save(tmp_path, graphs.dense()), feed)

    assert found.pop("gap") < 1e-4
    assert found == {"runs": [True, True], "copies": True, "providers": [DML, DML]}
    assert "[W:" not in log
    assert "Warning" not in log


def test_every_call_gets_its_answer_after_the_device_is_lost(scenario):
    found, _ = scenario("device_loss")

    assert (found["before"], found["right"]) == ([DML, DML], 153)
    assert len(found["warnings"]) == 3  # One for each session.
    assert all("the GPU was removed or reset" in warning for warning in found["warnings"])
    assert not any(".cpp" in warning for warning in found["warnings"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("language", "raised"), [("C", "RuntimeException"), ("fr_FR", "UnicodeDecodeError")]
)
def test_running_out_of_memory_raises_and_keeps_the_gpu(venv, scenario, language, raised):
    venv.install("onnx")

    found, _ = scenario("out_of_memory", env={"LC_ALL": f"{language}.UTF-8"})

    reason = "the GPU ran out of memory (error 8007000E)"
    assert found == {"raised": raised, "reason": reason, "after": [6, DML]}


@pytest.mark.slow
def test_the_gpu_tests_pass(venv, python):
    venv.install("pytest", "filelock")
    for name in ("minilm", "ocr-detector", "ocr-recogniser", "magika", "silero-vad"):
        models.model(name)
    tests = wheels.ROOT / "tests/gpu/test_results.py"  # The others are about real hardware.
    command = ("-m", "pytest", "-p", "no:cacheprovider", "--require-gpu", tests)

    done = python(*command, env={"UORT_TEST_PROVIDERS": "dml"}, timeout=1800)

    assert re.search(r"\b6 passed", done.stdout), done.stdout


@pytest.mark.slow
def test_a_sample_of_the_conformance_cases_is_right(venv, python):
    venv.install("onnx")
    sample = ("--provider=dml", "--sample=40")  # In workers: one crashes as it compiles here.
    # Making the cases calls for complex numbers, which Wine's own C runtime lacks.
    microsofts = {"WINEDLLOVERRIDES": f"ucrtbase=n,b;{wine.VARIABLES['WINEDLLOVERRIDES']}"}

    counts = python("-m", "benchmarks.conformance", *sample, env=microsofts).stdout

    assert "40 cases" in counts
    assert "FAILED" not in counts
    print(counts)


@pytest.mark.slow
def test_tuning_times_and_checks_it(python, classifier):
    model, feed = classifier

    done = python("-m", "uort", "tune", model, "--input", feed, "--json")

    row, *_ = (row for row in json.loads(done.stdout)["rows"] if row["provider"] == DML)
    assert row["speedup"] > 0
    assert row["error"] < 1e-4


@pytest.mark.slow
def test_it_shares_a_process_with_openvino(venv, scenario, classifier):
    venv.install("uort-pack-openvino")
    try:
        found, _ = scenario("beside_openvino", *classifier)
    finally:
        venv.uninstall("uort-pack-openvino")

    assert found["gap"] < 1e-4
    assert found["places"] == [[DML, None], ["OpenVINOExecutionProvider", None]]
