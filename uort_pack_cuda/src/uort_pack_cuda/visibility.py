"""Which GPU each `device_id` means, by CUDA's rules but without starting CUDA."""

import os
import re
from collections.abc import Mapping, Sequence

from .driver import Gpu

VARIABLE = "CUDA_VISIBLE_DEVICES"


def visible(gpus: Sequence[Gpu], environ: Mapping[str, str] = os.environ) -> list[Gpu]:
    """The GPUs that CUDA shows this process, in `device_id` order.

    By default CUDA puts first the GPU that it thinks fastest, which here is the newest. Among
    unlike GPUs that is a guess: `driver.capabilities_by_ordinal` knows.
    """
    ordered = list(gpus)
    if environ.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
        ordered.sort(key=lambda gpu: -gpu.capability)
    if VARIABLE not in environ:
        return ordered
    chosen: list[int] = []
    for entry in environ[VARIABLE].split(","):
        index = _named(entry.strip(), ordered)
        if index is None:  # CUDA keeps those before the first bad entry.
            break
        if index not in chosen:
            chosen.append(index)
        elif "MIG-" not in entry:  # It takes a GPU named twice to mean none at all.
            return []
    return [ordered[index] for index in chosen]


def _named(entry: str, gpus: Sequence[Gpu]) -> int | None:
    if entry.startswith("GPU-"):
        matches = [index for index, gpu in enumerate(gpus) if gpu.uuid.startswith(entry)]
        return matches[0] if len(matches) == 1 else None
    if entry.startswith("MIG-"):  # A slice of a GPU, which only Ampere and later can be cut into.
        return next((index for index, gpu in enumerate(gpus) if gpu.capability >= 80), None)
    number = re.match(r"\+?\d{1,9}", entry, re.ASCII)
    return int(number[0]) if number and int(number[0]) < len(gpus) else None
