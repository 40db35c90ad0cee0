import importlib
import sys

import pytest

from tests.support import wheels

_GPU_PACKS = ("uort_pack_cuda", "uort_pack_tensorrt", "uort_pack_dml")


@pytest.fixture(autouse=True)
def _keep_bytecode(monkeypatch):
    """These tests start many processes, which would each compile numpy again."""
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)


@pytest.fixture(scope="session")
def cuda(tmp_path_factory):
    """An environment with the CUDA, TensorRT and OpenVINO packs, and NVIDIA's wheels."""
    if not wheels.supports("uort-pack-tensorrt") or sys.platform != "linux":
        pytest.skip("these tests of the CUDA packs are for Linux x86-64")
    venv = wheels.Venv(tmp_path_factory.mktemp("cuda") / "venv")
    return venv.install("uort-pack-tensorrt", "uort-pack-openvino", "onnx")


@pytest.fixture(scope="session")
def cuda12(tmp_path_factory):
    """An environment with the CUDA 12 pack but not NVIDIA's wheels, which are 2 GB more."""
    if not wheels.supports("uort-pack-cuda12") or sys.platform != "linux":
        pytest.skip("these tests of the CUDA packs are for Linux x86-64")
    venv = wheels.Venv(tmp_path_factory.mktemp("cuda12") / "venv")
    return venv.install("uort-core").install("--no-deps", "uort-pack-cuda12")


@pytest.fixture(scope="module")
def source():
    """Import a pack's module from the checkout, and forget it afterwards."""
    before = set(sys.modules)
    with pytest.MonkeyPatch.context() as patch:
        for name in _GPU_PACKS:
            patch.syspath_prepend(wheels.ROOT / name / "src")
        yield importlib.import_module
    for name in set(sys.modules) - before:
        if name.startswith(_GPU_PACKS):
            del sys.modules[name]


@pytest.fixture(scope="session")
def webgpu(tmp_path_factory):
    """An environment with the core and the WebGPU plugin, in a release with known faults."""
    if sys.platform != "linux":
        pytest.skip("these tests of plugin wheels are for Linux")
    venv = wheels.Venv(tmp_path_factory.mktemp("webgpu") / "venv")
    return venv.install("uort-core", "onnxruntime-ep-webgpu==0.4.0")
