from tests.doctor.conftest import bare, everything, healthy, installation, windows  # noqa: F401
