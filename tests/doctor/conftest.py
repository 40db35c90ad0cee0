import sys

import pytest

from tests.doctor import support
from tests.support import wheels, wine

OPENVINO = "uort-pack-openvino"


@pytest.fixture(scope="session")
def healthy(tmp_path_factory):
    """The core and OpenVINO. Tests that share it must leave it as it is."""
    if not wheels.supports(OPENVINO):
        pytest.skip("there is no OpenVINO pack for this machine")
    venv = wheels.Venv(tmp_path_factory.mktemp("healthy") / "venv").install(OPENVINO)
    return support.Installation(venv, OPENVINO).warm()


@pytest.fixture
def installation(healthy, tmp_path):
    """A copy to break, in a folder whose name a shell must quote."""
    return support.Installation(support.copy_of(healthy.venv, tmp_path / "my venv"), OPENVINO)


@pytest.fixture
def bare(installation):
    """A copy with the core alone, which the doctor checks more quickly."""
    installation.venv.uninstall(OPENVINO)
    return installation


@pytest.fixture
def plain(bare):
    """The core beside an installed `onnxruntime`."""
    bare.venv.install("onnxruntime")
    return bare


@pytest.fixture(scope="session")
def everything(tmp_path_factory):
    """`uort-all`, with NVIDIA's wheels. Tests that share it must leave it as it is."""
    if sys.platform != "linux" or not wheels.supports("uort-pack-tensorrt"):
        pytest.skip("these tests of the GPU packs are for Linux x86-64")
    venv = wheels.Venv(tmp_path_factory.mktemp("everything") / "venv").install("uort-all")
    return support.Installation(venv, "uort-all", "uort-pack-cuda12").warm()


@pytest.fixture(scope="session")
def windows(tmp_path_factory):
    """The core, OpenVINO and DirectML in Windows Python. Tests must leave it as it is."""
    packs = OPENVINO, "uort-pack-dml"
    venv = wine.Venv(tmp_path_factory.mktemp("windows") / "venv")
    venv.install(*packs, "pip")
    return support.Installation(venv, *packs).warm()
