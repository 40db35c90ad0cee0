"""One contract suite over every pack, each installed from its wheel."""

import re
import shutil

import pytest

from tests import emulator
from tests.support import wheels

EXAMPLE = wheels.ROOT / "examples" / "webgpu_pack"


def run_suite(venv, *arguments, **options):
    """The suite's last line. It must pass."""
    return venv.run("-m", "uort.testing", *arguments, **options).stderr.splitlines()[-1]


@pytest.mark.wheels
def test_openvino(healthy):
    assert run_suite(healthy.venv, "openvino", "--must-run") == "OK"


@pytest.mark.wheels
def test_cuda_and_tensorrt_with_no_gpu(everything):
    env = emulator.variables(emulator.NO_DRIVER)
    assert run_suite(everything.venv, "cuda", "tensorrt", env=env) == "OK (skipped=4)"


@pytest.mark.slow
@pytest.mark.wheels
def test_cuda_as_far_as_the_driver(everything):
    env = emulator.variables(emulator.ADA, stub_cuda=True)
    said = everything.venv.run("-m", "uort.testing", "cuda", env=env, check=False).stderr
    assert re.findall(r"^(?:FAIL|ERROR): (\w+)", said, re.M) == ["test_it_computes_a_convolution"]
    assert "34" in said  # The stub driver's error.


@pytest.mark.wheels
def test_cuda12(bare):
    if not wheels.supports("uort-pack-cuda12"):
        pytest.skip("there is no CUDA 12 pack for this machine")
    bare.venv.install("--no-deps", "uort-pack-cuda12")
    env = emulator.variables(emulator.NO_DRIVER)
    assert run_suite(bare.venv, "cuda12", env=env) == "OK (skipped=2)"


@pytest.mark.wine
@pytest.mark.slow
def test_directml(windows):
    env = emulator.variables(emulator.AMD_LAPTOP, windows=True)
    said = windows.venv.run("-m", "uort.testing", "dml", env=env, check=False).stderr
    assert "Ran 6 tests" in said
    assert re.findall(r"^(?:FAIL|ERROR): (\w+)", said, re.M) == ["test_it_computes_a_convolution"]


@pytest.mark.wheels
def test_the_example_from_outside_the_checkout(bare, tmp_path):
    project = shutil.copytree(EXAMPLE, tmp_path / "project")
    assert sum(len(file.read_text().splitlines()) for file in project.rglob("*.py")) < 60
    bare.venv.install(project, "pytest")
    env = emulator.lavapipe()
    assert "6 passed" in bare.venv.run("-m", "pytest", "-q", env=env, cwd=project).stdout
