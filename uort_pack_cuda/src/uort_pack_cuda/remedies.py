"""Gives the fix for each obstacle, and says which of the two CUDA packs this machine needs."""

import os
import platform
from collections.abc import Sequence

from uort.hardware import in_container, nvml
from uort.packs import install_command

from . import build, driver, visibility
from .support import Obstacle

_OTHER = {12: 13, 13: 12}
_SYSTEM = "windows" if build.FOR_WINDOWS else "linux"

OTHER_CUDA = _OTHER[build.CUDA]
DISTRIBUTIONS = {12: "uort-pack-cuda12", 13: "uort-pack-cuda"}

CODE = {
    (12, "linux"): build.Code((60, 70, 75, 80, 86, 90), (90,)),
    (12, "windows"): build.Code((52, 61, 75, 86, 89), (90,)),
    (13, "linux"): build.Code((75, 80, 86, 89, 90, 120)),
    (13, "windows"): build.Code((75, 80, 86, 89, 120)),
}
"""Each pack's GPU code on x86-64, for when it is not installed. A test compares it with theirs."""

BOTH = (
    "uort-pack-cuda and uort-pack-cuda12 are both installed, "
    "and their cuDNN wheels overwrite each other"
)

_INSTALL_DRIVER = f"install NVIDIA driver {build.OLDEST_DRIVER[build.CUDA]} or newer"
_JETSON = "/etc/nv_tegra_release"
_GIVE_GPU = "start the container with its GPU, as in `docker run --gpus all`"
_PLAIN = {
    "driver-absent": f"on a machine with an NVIDIA GPU, {_INSTALL_DRIVER}",
    "driver-not-loaded": "restart the machine, and check that `nvidia-smi` lists the GPU",
    "driver-mismatch": "restart the machine",
    "driver-no-access": "give this user access to the GPU, and check with `nvidia-smi`",
    "driver-broken": "reinstall the NVIDIA driver",
    "no-gpu": "check that `nvidia-smi` lists the GPU",
    "gpus-hidden": f"unset {visibility.VARIABLE}, or set it to a GPU that `nvidia-smi -L` lists",
}


def fix(obstacle: Obstacle) -> str:
    """Say what the user can do about an obstacle."""
    if obstacle.code in ("driver-absent", "driver-not-loaded", "no-gpu") and in_container():
        return _GIVE_GPU
    if obstacle.code in _PLAIN:
        return _PLAIN[obstacle.code]
    if other_pack_suits(obstacle.gpus):
        return swap_command()
    if obstacle.code == "driver-too-old":
        return "install JetPack 7 or newer" if os.path.exists(_JETSON) else _INSTALL_DRIVER
    if build.FOR_WINDOWS:
        return install_command("uort-pack-dml")
    return "choose another provider: no CUDA pack has code for this GPU and driver"


def reason(obstacle: Obstacle) -> str:
    """Return the obstacle's reason, with the pack that would get past it."""
    if other_pack_suits(obstacle.gpus):
        return f"{obstacle.reason}; {DISTRIBUTIONS[OTHER_CUDA]} is the pack for this machine"
    return obstacle.reason


def other_pack_suits(gpus: Sequence[nvml.Gpu]) -> bool:
    """Say whether the other CUDA pack runs on this driver and one of these GPUs."""
    found = nvml.read()
    if isinstance(found, nvml.NoDriver) or not driver.runs(found, OTHER_CUDA):
        return False
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return False
    return any(CODE[OTHER_CUDA, _SYSTEM].runs_on(gpu.capability) for gpu in gpus)


def swap_command() -> str:
    """Return the command that replaces this pack, and what builds on it, with the other."""
    return install_command(DISTRIBUTIONS[OTHER_CUDA])


def both_installed() -> bool:
    """Say whether the other CUDA pack is installed as well."""
    import importlib.util

    other = importlib.util.find_spec(DISTRIBUTIONS[OTHER_CUDA].replace("-", "_"))
    return other is not None and other.origin is not None


def keep_one_command() -> str:
    """Return the command that keeps only the CUDA pack that suits this machine better."""
    found = nvml.read()
    keep = 13
    if isinstance(found, nvml.Driver) and found.gpus:
        has_code = any(CODE[13, _SYSTEM].runs_on(gpu.capability) for gpu in found.gpus)
        keep = 13 if has_code and driver.runs(found, 13) else 12
    return install_command(DISTRIBUTIONS[keep])


def version(distribution: str) -> str | None:
    """Return the installed release of a distribution."""
    import importlib.metadata

    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return None


def release(version: str) -> tuple[int, ...]:
    """Split a version such as `580.95.05` into numbers that can be compared."""
    return tuple(int(part) for part in version.split(".") if part.isdecimal())
