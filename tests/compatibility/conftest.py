"""The released UORT, built from the repository's history."""

import importlib.metadata

import pytest

from tests.support import wheels

COMMIT = "8caa045"
PACK = "uort-pack-openvino"


@pytest.fixture(scope="session")
def released_wheels():
    """A folder with its pure core and its OpenVINO pack."""
    return wheels.released(COMMIT)


@pytest.fixture(scope="session")
def released(released_wheels, tmp_path_factory):
    """An environment that differs from this one in its UORT, as before an upgrade."""
    same = [f"{name}=={importlib.metadata.version(name)}" for name in ("onnxruntime", "uv")]
    venv = wheels.Venv(tmp_path_factory.mktemp("released") / "venv")
    return venv.install(*released_wheels.glob("*.whl"), *same)
