"""Whether a driver and its GPUs can run this pack's build, and if not, why."""

import os
from collections.abc import Callable
from typing import NamedTuple

from . import build, visibility
from .driver import Driver, Failure, Gpu, NoDriver

_SILENCES: dict[Failure, str] = {
    "absent": "no NVIDIA driver is installed",
    "not-loaded": "the NVIDIA driver is installed but not running",
    "mismatch": "the NVIDIA driver was updated, and the old one is still running",
    "no-access": "this process is not allowed to use the NVIDIA driver",
    "broken": "the NVIDIA driver does not answer",
}


class Obstacle(NamedTuple):
    """What stands in the way."""

    code: str
    """Its kind: `driver-absent` and the like, `no-gpu`, `gpus-hidden`, `gpu-too-old`..."""
    reason: str
    gpus: tuple[Gpu, ...] = ()
    """The GPUs that it concerns."""


def obstacle(
    driver: Driver | NoDriver, suits: Callable[[int], bool] | None = None, needs: str = ""
) -> Obstacle | None:
    """None if some visible GPU will do. `suits` and `needs` replace the build's own demands."""
    if isinstance(driver, NoDriver):
        detail = "" if driver.failure == "absent" else f" ({driver.detail})"
        return Obstacle(f"driver-{driver.failure}", _SILENCES[driver.failure] + detail)
    if not driver.gpus:
        return Obstacle("no-gpu", f"NVIDIA driver {driver.version} found no GPU")
    gpus = tuple(visibility.visible(driver.gpus))
    if not gpus:
        setting = os.environ.get(visibility.VARIABLE)
        return Obstacle(
            "gpus-hidden", f"{visibility.VARIABLE} is {setting!r}, so no GPU is visible"
        )
    if not any((suits or build.code().runs_on)(gpu.capability) for gpu in gpus):
        return unsuited(gpus, needs)
    if not driver.runs(build.CUDA):
        oldest = build.OLDEST_DRIVER[build.CUDA]
        reason = f"NVIDIA driver {driver.version} is too old: CUDA {build.CUDA} needs {oldest}"
        return Obstacle("driver-too-old", f"{reason} or newer", gpus)
    return None


def unsuited(gpus: tuple[Gpu, ...], needs: str = "") -> Obstacle:
    """The obstacle that these GPUs are."""
    code = build.code()
    too_old = max(gpu.capability for gpu in gpus) < min(code.sass)
    needs = needs or f"{build.DISTRIBUTION} has code for compute capability {code}"
    found = " or ".join(dict.fromkeys(map(str, gpus)))
    return Obstacle(
        "gpu-too-old" if too_old else "gpu-unsupported", f"{needs}, not for {found}", gpus
    )
