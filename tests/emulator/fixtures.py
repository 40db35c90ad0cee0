"""The fixture `lab`. A test gets it by importing these two names, or from a conftest that does."""

import pytest

from tests.emulator.lab import Environments, Lab

_RELEASES = [
    pytest.param(13, id="CUDA 13", marks=pytest.mark.wheels),
    pytest.param(12, id="CUDA 12", marks=[pytest.mark.wheels, pytest.mark.slow]),
]


@pytest.fixture(scope="session", params=_RELEASES)
def lab_environments(request, tmp_path_factory):
    """The lab's two environments: for CUDA 13 in CI, and for CUDA 12 in the slow suite."""
    return Environments(tmp_path_factory.mktemp("lab"), request.param)


@pytest.fixture
def lab(lab_environments, tmp_path):
    """A machine with one emulated GPU, on which the real CUDA provider computes."""
    return Lab(lab_environments, tmp_path)
