import pytest

from tests.shipping import support
from tests.support import wheels


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.onnx"
    path.write_bytes(support.convolution())
    return path


@pytest.fixture(scope="session")
def wheelhouse(tmp_path_factory):
    """A real wheelhouse for this machine, with the core and OpenVINO."""
    if not wheels.supports("uort-pack-openvino"):
        pytest.skip("there is no OpenVINO pack for this machine")
    folder = tmp_path_factory.mktemp("shipping") / "wheel house"
    links = wheels.find_links("uort-pack-openvino")
    support.report("wheelhouse", folder, "uort-pack-openvino", "--find-links", links)
    return folder


@pytest.fixture(scope="session")
def bare(tmp_path_factory):
    """A Python with numpy and nothing else."""
    return wheels.Venv(tmp_path_factory.mktemp("bare") / "venv").install("numpy")
