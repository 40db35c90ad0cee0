"""Hardware for a machine that has none, faked at one boundary: its makers' shared libraries.

To give a process the drivers of another machine:

    venv.run("-m", "uort", "doctor", env=emulator.variables(emulator.PASCAL))

To have the real CUDA provider compute, take the fixture `lab`. README.md says what is emulated.
"""

from tests.emulator.drivers import refused_the_device, variables
from tests.emulator.machines import *  # noqa: F403
from tests.emulator.vulkan import lavapipe

__all__ = ["lavapipe", "refused_the_device", "variables"]
