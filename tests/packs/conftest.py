from tests.doctor.conftest import bare, everything, healthy, patient, windows  # noqa: F401
