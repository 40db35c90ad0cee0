from tests.doctor.conftest import bare, healthy, patient  # noqa: F401
