"""The machines that packs are built for."""

import pytest

from tests.support import wheels
from uort_build.donor import Target

_NATIVE = Target().accepts("py3-none-manylinux_2_28_x86_64") and wheels.supports("uort-pack-cuda")

LINUX = wheels.HOST if _NATIVE else Target("linux_x86_64", "3.11")
"""This machine where it fits, so that other tests' wheels serve."""

TARGETS = {
    "linux_x86_64": LINUX,
    "linux_aarch64": Target("linux_aarch64", "3.13"),
    "win_amd64": wheels.WINDOWS,
    "win_arm64": Target("win_arm64", "3.14"),
}

_MARKS = {
    platform: [pytest.mark.slow] * platform.endswith(("aarch64", "arm64")) for platform in TARGETS
}

each_target = pytest.mark.parametrize(
    "target", [pytest.param(TARGETS[name], id=name, marks=_MARKS[name]) for name in TARGETS]
)
each_pack_and_target = pytest.mark.parametrize(
    ("name", "target"),
    [
        pytest.param(name, target, id=f"{name}-{platform}", marks=_MARKS[platform])
        for platform, target in TARGETS.items()
        for name in wheels.PACKS
        if wheels.supports(name, target)
    ],
)
