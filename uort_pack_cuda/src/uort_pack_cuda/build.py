"""Says what this copy of the pack was built for: CUDA 13 or 12, which system and which GPUs."""

import functools
import os
from typing import NamedTuple

PACKAGE = __name__.partition(".")[0]
NAME = PACKAGE.removeprefix("uort_pack_")
DISTRIBUTION = f"uort-pack-{NAME}"
CUDA = 12 if NAME == "cuda12" else 13

FOLDER = os.path.dirname(os.path.abspath(__file__))
CAPI = os.path.join(FOLDER, "runtime", "onnxruntime", "capi")
FOR_WINDOWS = os.path.isfile(os.path.join(CAPI, "version_info.py"))

OLDEST_DRIVER = {12: 525, 13: 580}
"""The first driver series of each CUDA major release. It runs all of that release's minors."""


class Code(NamedTuple):
    """The GPU code in a build, by compute capability times ten."""

    sass: tuple[int, ...]
    ptx: tuple[int, ...] = ()

    def runs_on(self, capability: int) -> bool:
        """Say whether this code runs on a GPU of that compute capability.

        Machine code suits later GPUs of its own generation, and PTX every later GPU.
        """
        generation = (built for built in self.sass if built // 10 == capability // 10)
        return any(built <= capability for built in (*generation, *self.ptx))

    def __str__(self) -> str:
        listed = ", ".join(spelt(built) for built in self.sass if built not in self.ptx)
        return f"{listed}, and {spelt(min(self.ptx))} or later" if self.ptx else listed


@functools.cache
def code() -> Code:
    """Return the GPU code in the provider's library, as recorded when the pack was built."""
    import json

    with open(os.path.join(FOLDER, "donor.json"), "rb") as file:
        found = json.load(file)["cuda"]
    return Code(tuple(found["sass"]), tuple(found["ptx"]))


def spelt(capability: int) -> str:
    """Write a compute capability as NVIDIA does, such as `8.6`."""
    return f"{capability // 10}.{capability % 10}"
