import shutil

import pytest

from tests.support import models, wine
from tests.windows.support import AWKWARD, Application


@pytest.fixture(scope="package")
def home(tmp_path_factory):
    """A user's folder, with a model in it."""
    folder = tmp_path_factory.mktemp("windows") / AWKWARD
    folder.mkdir()
    shutil.copy(models.model("ocr-recogniser"), folder / f"{AWKWARD}.onnx")
    return folder


@pytest.fixture(scope="package")
def everything(home):
    """Windows Python with `uort-all`, in that folder."""
    return wine.Venv(home / "venv").install("uort-all")


@pytest.fixture
def app(everything, home, tmp_path):
    return Application(everything, home / f"{AWKWARD}.onnx", tmp_path / AWKWARD)
