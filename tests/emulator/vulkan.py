"""A Vulkan device that computes on the processor: Mesa's lavapipe, from conda-forge."""

from tests.emulator import building
from tests.support import wheels


def lavapipe():
    """The environment variables that give WebGPU that device."""
    building.require("micromamba")
    prefix = (
        building.HOME / "lavapipe"
    )  # It cannot be moved, as its files name one another in full.
    building.once(
        "lavapipe-ready", lambda _: wheels.conda(prefix, "mesa-lavapipe", "libvulkan-loader")
    )
    return {
        "VK_ICD_FILENAMES": prefix / "share/vulkan/icd.d/lvp_icd.x86_64.json",
        "LD_PRELOAD": prefix / "lib/libvulkan.so.1",
        "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1",
    }
