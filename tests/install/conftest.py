from tests.doctor.conftest import bare, healthy, installation, plain, windows  # noqa: F401
