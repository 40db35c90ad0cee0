"""The former name of `tests.emulator`."""

from tests.emulator import lavapipe, refused_the_device, variables  # noqa: F401
from tests.emulator.machines import *  # noqa: F403
