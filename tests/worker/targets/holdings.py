"""What this process holds. psutil cannot say under Wine, where it always counts no handles."""

import ctypes
import os
import sys
from pathlib import Path

_MEM_MAPPED = 0x40000


def handles():
    """How many descriptors or handles are open."""
    if os.name != "nt":
        return len(os.listdir("/dev/fd"))
    flags = ctypes.byref(ctypes.c_ulong())
    is_open = ctypes.windll.kernel32.GetHandleInformation
    return sum(bool(is_open(ctypes.c_void_p(handle), flags)) for handle in range(4, 4096, 4))


def shared_memory():
    """The sizes of the channels' mappings; on Windows, of all mapped files. Empty on macOS."""
    if sys.platform == "linux":
        lines = Path("/proc/self/maps").read_text().splitlines()
        spans = (line.split()[0].split("-") for line in lines if "memfd:uort" in line)
        return sorted(int(end, 16) - int(start, 16) for start, end in spans)
    sizes, address, region = [], 0, (ctypes.c_uint64 * 6)()  # MEMORY_BASIC_INFORMATION
    while os.name == "nt" and ctypes.windll.kernel32.VirtualQuery(
        ctypes.c_void_p(address), region, ctypes.sizeof(region)
    ):
        address = region[0] + region[3]
        if region[5] & _MEM_MAPPED:
            sizes.append(region[3])
    return sorted(sizes)
