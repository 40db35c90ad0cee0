"""Finds faults in the driver, cuDNN and PyTorch for `uort doctor`. PyTorch is not imported."""

import contextlib
import re
from collections.abc import Iterator

from uort.hardware import in_container, nvml
from uort.packs import Finding, install_command, uninstall_command

from . import build, libraries, remedies, support, visibility

_NO_DRIVER = ("driver-absent", "driver-not-loaded", "no-gpu")


def findings() -> Iterator[Finding]:
    """Yield a finding for everything that is wrong."""
    if remedies.both_installed():
        if build.CUDA == 13:  # The other pack's copy of this code keeps quiet.
            fix = remedies.keep_one_command()
            yield Finding(code="two-cuda-packs", problem=remedies.BOTH, fix=fix, severity="error")
        return
    yield from _of_driver()
    yield from _of_pytorch() or _of_cudnn()


def pytorch_cuda() -> int | None:
    """Return the major release of CUDA that the installed PyTorch was built for."""
    for folder in libraries.package_folders("torch"):
        with contextlib.suppress(OSError):
            text = (folder / "version.py").read_bytes()
            if match := re.search(rb"^cuda\b[^=\n]*= *['\"](\d+)\.", text, re.MULTILINE):
                return int(match[1])
    return None


def _of_driver() -> Iterator[Finding]:
    obstacle = support.obstacle(nvml.read(), visibility.in_this_process())
    if obstacle is None:
        return
    code, problem = obstacle.code, remedies.reason(obstacle)
    if code in _NO_DRIVER and in_container():
        code, problem = "container-without-gpu", f"this container has no GPU: {problem}"
    # A pack installed for other machines, or GPUs hidden on purpose, are no fault.
    expected = obstacle.code in ("driver-absent", "gpus-hidden")
    yield Finding(
        code=code,
        problem=f"CUDA cannot run: {problem}.",
        fix=remedies.fix(obstacle),
        severity="advice" if expected else "warning",
    )


def _of_pytorch() -> list[Finding]:
    theirs = pytorch_cuda()
    if theirs in (None, build.CUDA):
        return []
    gpus = visibility.in_this_process()
    if theirs == remedies.OTHER_CUDA and (not gpus or remedies.other_pack_suits(gpus)):
        fix = remedies.swap_command()
    else:
        fix = f"install a build of PyTorch for CUDA {build.CUDA}, or give it its own environment"
    problem = (
        f"PyTorch is built for CUDA {theirs} and {build.DISTRIBUTION} for CUDA {build.CUDA}. "
        "Their cuDNN libraries have the same names, so one of the two gets the other's."
    )
    return [Finding(code="pytorch-other-cuda", problem=problem, fix=fix)]


def _of_cudnn() -> list[Finding]:
    ours, other = libraries.CUDNN.wheel, f"nvidia-cudnn-cu{remedies.OTHER_CUDA}"
    if not (remedies.version(ours) and remedies.version(other)):
        return []
    problem = f"{ours} and {other} are both installed, and they overwrite each other's files."
    fix = f"{uninstall_command(other)} && {install_command(ours, reinstall=True)}"
    return [Finding(code="cudnn-clash", problem=problem, fix=fix, severity="error")]
