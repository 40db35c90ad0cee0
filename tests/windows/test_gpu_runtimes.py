"""The real DirectML and CUDA runtimes, as far as a machine with no GPU lets them go.

A fake driver says that a GPU is there. Each runtime then loads, and fails when it makes its device.
"""

import pytest

from tests import emulator
from tests.support import wine
from tests.windows.support import AWKWARD, CPU, CUDA, DML, OPENVINO, Application

pytestmark = [pytest.mark.wheels, pytest.mark.wine, pytest.mark.slow]


def assert_reached_its_device(report, provider):
    attempt = report["attempts"][provider]
    assert attempt["outcome"] == "failed"
    assert emulator.refused_the_device(provider, attempt["reason"]), attempt
    assert attempt["fix"]


def test_with_no_gpu_the_stock_runtime_runs_on_the_cpu_and_says_why(app):
    report = app.run(f"ort.InferenceSession(model, providers={[CUDA, DML, CPU]})")

    assert (report["provider"], report["runtime"]["name"]) == (CPU, "stock")
    assert not {CUDA, DML} & set(report["available"])
    cuda, directml = report["warnings"]
    assert "no NVIDIA driver" in cuda
    assert "no graphics adapter" in directml


def test_an_amd_gpu_gets_the_directml_runtime_and_openvino_works_under_it(app):
    report = app.run("uort.create_session(model, prefer=['dml', 'openvino'])", emulator.AMD_LAPTOP)

    assert (report["provider"], report["runtime"]["name"]) == (OPENVINO, "dml")
    assert report["available"] == [OPENVINO, DML, CPU]
    assert_reached_its_device(report, DML)


@pytest.mark.parametrize(("asked", "runtime"), [("", "cuda"), ("dml", "dml")])
def test_one_program_reaches_both_runtimes(app, asked, runtime):
    expression = f"ort.InferenceSession(model, providers={[CUDA, DML, OPENVINO, CPU]})"

    report = app.run(expression, emulator.ADA, UORT_RUNTIME=asked)

    assert (report["provider"], report["runtime"]["name"]) == (OPENVINO, runtime)
    assert report["available"][-5:] == [CUDA, "NvTensorRTRTXExecutionProvider", OPENVINO, DML, CPU]
    assert_reached_its_device(report, CUDA)
    assert_reached_its_device(report, DML)
    assert len(report["warnings"]) == 2


def test_a_pascal_gpu_gets_the_cuda_12_runtime(home, tmp_path):
    venv = wine.Venv(tmp_path / "venv").install("uort-all-cuda12", "uort-pack-cuda12[pascal]")
    app = Application(venv, home / f"{AWKWARD}.onnx", tmp_path / AWKWARD)

    report = app.run("uort.create_session(model, prefer=['cuda', 'openvino'])", emulator.PASCAL)

    assert (report["provider"], report["runtime"]["name"]) == (OPENVINO, "cuda12")
    assert_reached_its_device(report, CUDA)
