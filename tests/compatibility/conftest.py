"""The released UORT, built from the repository's history."""

import importlib.metadata
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest

from tests.support import wheels

COMMIT = "8caa045"
PACK = "uort-pack-openvino"


@pytest.fixture(scope="session")
def released_wheels():
    """A folder with its pure core and its OpenVINO pack."""
    git = ("git", "-C", wheels.ROOT)
    if (
        not shutil.which("git")
        or wheels.call(*git, "cat-file", "-e", COMMIT, check=False).returncode
    ):
        pytest.skip(f"commit {COMMIT} is not here, as in a shallow clone or an sdist")
    if not wheels.supports(PACK):
        pytest.skip("there is no OpenVINO pack for this machine")

    def fill(folder):
        with tempfile.TemporaryDirectory() as scratch:
            sources = Path(scratch)
            wheels.call(*git, "archive", "--output", sources / "all.zip", COMMIT)
            with zipfile.ZipFile(sources / "all.zip") as archive:
                archive.extractall(sources)
            build = ("build", "--wheel", "--out-dir", folder, "--python", sys.executable)
            wheels.uv(*build, sources / "uort_core", "--config-setting=wheel.cmake=false")
            wheels.uv(*build, sources / "uort_pack_openvino")

    return wheels.cached(f"released-{COMMIT}", fill)


@pytest.fixture(scope="session")
def released(released_wheels, tmp_path_factory):
    """An environment that differs from this one in its UORT, as before an upgrade."""
    same = [f"{name}=={importlib.metadata.version(name)}" for name in ("onnxruntime", "uv")]
    venv = wheels.Venv(tmp_path_factory.mktemp("released") / "venv")
    return venv.install(*released_wheels.glob("*.whl"), *same)
