"""Imports the CUDA pack that this copy of the source was built for: CUDA 13's or CUDA 12's."""

from typing import TYPE_CHECKING

PACKAGE = __name__.partition(".")[0]
NAME = PACKAGE.removeprefix("uort_pack_").replace("_", "-")
DISTRIBUTION = f"uort-pack-{NAME}"

if TYPE_CHECKING or NAME == "tensorrt":
    from uort_pack_cuda import build, devices, failures, libraries, options, remedies
else:
    from uort_pack_cuda12 import build, devices, failures, libraries, options, remedies

__all__ = ["build", "devices", "failures", "libraries", "options", "remedies"]
