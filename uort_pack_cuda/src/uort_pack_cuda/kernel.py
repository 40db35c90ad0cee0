"""Reads what Linux's own records say about NVIDIA's driver and its GPUs.

Reading them takes microseconds. Asking the driver can take a second, as it may have to wake a GPU.
"""

import os
import re

from uort.hardware import nvml

# NVIDIA numbers its PCI devices chip by chip: the first number, the last, and their capability.
_CHIPS = (
    (0x15F0, 0x15FF, 60),
    (0x1B00, 0x1D7F, 61),
    (0x1D80, 0x1DFF, 70),
    (0x1E00, 0x1FFF, 75),
    (0x2080, 0x20FF, 80),
    (0x2180, 0x21FF, 75),
    (0x2200, 0x223F, 86),
    (0x2300, 0x237F, 90),
    (0x2400, 0x25FF, 86),
    (0x2680, 0x28FF, 89),
    (0x2900, 0x297F, 100),
    (0x2B80, 0x2DFF, 120),
    (0x2F00, 0x2F7F, 120),
)


def read(root: str = "/") -> nvml.Driver | None:
    """Describe the driver, or return None if a record is missing or a GPU is not a known one."""
    try:
        os.stat(os.path.join(root, "dev/nvidiactl"))  # A container sees the records without it.
        version = re.search(r"\s(\d{3,}\.[\d.]+)\s", _text(root, "proc/driver/nvidia/version"))
        addresses = sorted(os.listdir(os.path.join(root, "proc/driver/nvidia/gpus")))
        numbers = [int(_text(root, f"sys/bus/pci/devices/{at}/device"), 16) for at in addresses]
    except (OSError, ValueError):
        return None
    gpus = [
        nvml.Gpu(f"NVIDIA device {number:04x}", capability)
        for number in numbers
        for first, last, capability in _CHIPS
        if first <= number <= last
    ]
    return nvml.Driver(version[1], tuple(gpus)) if version and len(gpus) == len(numbers) else None


def _text(root: str, path: str) -> str:
    with open(os.path.join(root, path), encoding="ascii", errors="replace") as file:
        return file.read()
