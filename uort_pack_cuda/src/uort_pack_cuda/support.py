"""Decides whether a driver and its GPUs can run this pack's build, and if not, why."""

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from uort.hardware import nvml

from . import build, driver, visibility

_SILENCES: dict[nvml.Cause, str] = {
    "absent": "no NVIDIA driver is installed",
    "not-loaded": "the NVIDIA driver is installed but not running",
    "mismatch": "the NVIDIA driver was updated, and the old one is still running",
    "no-access": "this process is not allowed to use the NVIDIA driver",
    "broken": "the NVIDIA driver does not answer",
}


class Obstacle(NamedTuple):
    """A reason why this pack cannot run on this machine."""

    code: str
    """Its kind: `driver-absent` and the like, `no-gpu`, `gpus-hidden`, `gpu-too-old`..."""
    reason: str
    gpus: Sequence[nvml.Gpu] = ()
    """The GPUs that it concerns."""


def obstacle(
    found: nvml.Driver | nvml.NoDriver,
    gpus: Sequence[nvml.Gpu] | None = None,
    suits: Callable[[int], bool] | None = None,
    needs: str = "",
) -> Obstacle | None:
    """Return what keeps the build from running, or None if one of the GPUs will do.

    `gpus` are the visible ones, and by default all of the driver's. `suits` and `needs` replace
    the build's own demands.
    """
    if isinstance(found, nvml.NoDriver):
        detail = "" if found.cause == "absent" else f" ({found.detail})"
        return Obstacle(f"driver-{found.cause}", _SILENCES[found.cause] + detail)
    if not found.gpus:
        return Obstacle("no-gpu", f"NVIDIA driver {found.version} found no GPU")
    gpus = found.gpus if gpus is None else gpus
    if not gpus:
        setting = f"{visibility.VARIABLE} is {os.environ.get(visibility.VARIABLE)!r}"
        return Obstacle("gpus-hidden", f"{setting}, so no GPU is visible")
    if not any((suits or build.code().runs_on)(gpu.capability) for gpu in gpus):
        return unsuited(gpus, needs)
    if not driver.runs(found, build.CUDA):
        oldest = build.OLDEST_DRIVER[build.CUDA]
        reason = f"NVIDIA driver {found.version} is too old: CUDA {build.CUDA} needs {oldest}"
        return Obstacle("driver-too-old", f"{reason} or newer", gpus)
    return None


def unsuited(gpus: Sequence[nvml.Gpu], needs: str = "") -> Obstacle:
    """Return the obstacle for GPUs that the build has no code for."""
    code = build.code()
    too_old = max(gpu.capability for gpu in gpus) < min(code.sass)
    needs = needs or f"{build.DISTRIBUTION} has code for compute capability {code}"
    found = " or ".join(dict.fromkeys(map(str, gpus)))
    return Obstacle(
        "gpu-too-old" if too_old else "gpu-unsupported", f"{needs}, not for {found}", gpus
    )
