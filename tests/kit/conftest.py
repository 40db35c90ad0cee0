from tests.emulator.fixtures import lab, lab_environments  # noqa: F401
