import pytest

from tests.doctor import support
from tests.support import wheels

OPENVINO = "uort-pack-openvino"


@pytest.fixture(scope="session")
def healthy(tmp_path_factory):
    """The core and OpenVINO. Tests that share it must leave it as it is."""
    if not wheels.supports(OPENVINO):
        pytest.skip("there is no OpenVINO pack for this machine")
    venv = wheels.Venv(tmp_path_factory.mktemp("healthy") / "venv").install(OPENVINO)
    patient = support.Patient(venv, OPENVINO)
    patient.doctor(env={"UORT_CACHE_DIR": venv.path.parent / "cache"})  # Copies share the bytecode.
    return patient


@pytest.fixture
def patient(healthy, tmp_path):
    """A copy to break, in a folder whose name a shell must quote."""
    return support.Patient(support.copy_of(healthy.venv, tmp_path / "my venv"), OPENVINO)


@pytest.fixture
def bare(patient):
    """A copy with the core alone, which the doctor examines more quickly."""
    patient.venv.uninstall(OPENVINO)
    return patient
