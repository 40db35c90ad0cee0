from tests.doctor.conftest import bare, healthy, installation, windows  # noqa: F401
