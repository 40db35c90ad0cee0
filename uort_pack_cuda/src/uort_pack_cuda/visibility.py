"""Works out which GPU each `device_id` means.

CUDA reads its variables once, when something first starts it. Until then a program may change
them, and this follows CUDA's rules without starting it. From then on, CUDA itself is asked.
"""

import os
import re
from collections.abc import Mapping, Sequence

from uort.hardware import nvml

from . import driver

VARIABLE = "CUDA_VISIBLE_DEVICES"


def in_this_process(*, may_start: bool = False) -> list[nvml.Gpu]:
    """Return the GPUs that CUDA shows this process, in `device_id` order.

    Only CUDA knows how it numbers unlike GPUs. With `may_start`, it is started to find out.
    """
    found = nvml.read()
    gpus = found.gpus if isinstance(found, nvml.Driver) else ()
    expected = visible(gpus)
    kinds = {gpu.capability: gpu for gpu in gpus}
    asks_cuda = (may_start and len(kinds) > 1) or (gpus and driver.is_started())
    actual = driver.capabilities_by_ordinal() if asks_cuda else None
    if actual is None or actual == [gpu.capability for gpu in expected] or set(actual) - set(kinds):
        return expected
    return [kinds[capability] for capability in actual]


def hides_all() -> bool:
    """Say whether the user has asked for no GPU at all, whatever the machine has."""
    return os.environ.get(VARIABLE, "0").strip()[:1] in ("", "-")


def visible(gpus: Sequence[nvml.Gpu], environ: Mapping[str, str] = os.environ) -> list[nvml.Gpu]:
    """Return the GPUs that CUDA would show under these variables, in `device_id` order.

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


def _named(entry: str, gpus: Sequence[nvml.Gpu]) -> int | None:
    if entry.startswith("GPU-"):
        matches = [index for index, gpu in enumerate(gpus) if gpu.uuid.startswith(entry)]
        return matches[0] if len(matches) == 1 else None
    if entry.startswith("MIG-"):  # A slice of a GPU, which only Ampere and later can be cut into.
        return next((index for index, gpu in enumerate(gpus) if gpu.capability >= 80), None)
    number = re.match(r"\+?\d{1,9}", entry, re.ASCII)
    return int(number[0]) if number and int(number[0]) < len(gpus) else None
