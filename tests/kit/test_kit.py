import json
import os
import sys

import pytest

from tests import emulator
from tests.kit import build
from tests.shipping import support
from tests.support import wheels

STEPS = ["assemble", "install", "doctor", "benchmark", "conformance", "sweep", "tests"]


def run(kit, *arguments, within=(), **options):
    done = wheels.call(*within, sys.executable, kit / "run.py", *arguments, check=False, **options)
    report = json.loads((kit / "report.json").read_text())
    assert done.returncode == (not report["passed"])
    return report["steps"]


@pytest.fixture
def house(tmp_path):
    """Wheels in name only."""
    for name in ("pip", "nvidia_cublas", "nvidia_cufft"):
        (tmp_path / f"{name}-1.0-py3-none-any.whl").touch()
    return tmp_path


@pytest.fixture
def kit(house):
    build.build(house / "kit", house, build.size("3MB"))
    return house / "kit"


def test_pieces_keep_to_their_size_and_packages_can_be_left_out(house):
    manifest = build.build(house / "kit", house, build.size("3MB"), ["NVIDIA_*"])

    sizes = [(house / "kit" / name).stat().st_size for name in manifest["pieces"]]
    assert sizes[:-1] == [3_000_000] * 2
    assert manifest["left_out"] == ["nvidia-cublas", "nvidia-cufft"]
    with pytest.raises(SystemExit, match="torch matches nothing"):
        build.build(house / "kit", house, 1000, ["torch"])


def test_every_damaged_or_missing_piece_is_named(kit):
    (kit / "kit.zip.000").write_bytes(b"half")
    (kit / "kit.zip.002").unlink()

    assert run(kit)["assemble"]["error"].endswith("damaged: kit.zip.000, kit.zip.002")


def test_a_folder_with_other_files_is_left_alone(kit, house):
    assert "holds other files" in run(kit, "--folder", house)["assemble"]["error"]
    assert len(list(house.glob("*.whl"))) == 3


def test_it_goes_on_after_a_failure(kit):
    steps = run(kit)

    assert [(name, step["passed"]) for name, step in steps.items()] == [
        (name, name == "assemble") for name in STEPS
    ]


def offline(folder, pack, **options):
    wanted = (pack, "filelock", "onnx", "pip", "pytest")
    support.report("wheelhouse", folder / "house", *wanted, "--find-links", wheels.find_links(pack))
    build.build(folder / "kit", folder / "house", build.size("55MB"))
    return run(
        folder / "kit", "--seconds=1500", within=support.unshare("--net"), timeout=1600, **options
    )


@pytest.mark.slow
@pytest.mark.wheels
def test_it_runs_offline_on_openvino(tmp_path):
    steps = offline(tmp_path, "uort-pack-openvino")

    assert len(steps.pop("benchmark")["result"]["models"]) == 3  # Its verdict depends on timing.
    assert all(step["passed"] for step in steps.values()), steps


@pytest.mark.slow
@pytest.mark.wheels
def test_it_runs_offline_as_far_as_cudas_driver(tmp_path):
    stub = emulator.variables(emulator.HOPPER, stub_cuda=True)

    steps = offline(tmp_path, "uort-pack-cuda", env=os.environ | stub)

    assert (list(steps), steps["install"]["passed"]) == (STEPS, True)
    assert "CUDA failure 34" in json.dumps(steps["doctor"]["result"])
    assert "CUDA failure 34" in steps["tests"]["output"]


@pytest.mark.slow
def test_the_kits_tests_of_cuda_pass_on_the_emulator(lab):
    venv = lab.environments.uort.install("pytest")
    tests = ("tests/gpu/test_cuda.py", "--require-gpu", "-p", "no:cacheprovider", "--tb=short")
    scratch = f"--basetemp={lab.folder / 'scratch'}"
    done = venv.run("-m", "pytest", *tests, scratch, env=lab.variables(), cwd=wheels.ROOT)
    assert "7 passed, 4 skipped" in done.stdout  # Those need PyTorch or CuPy.
