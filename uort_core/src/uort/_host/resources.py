"""Measures the processors and the memory that this process may use."""

import contextlib
import functools
import math
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from uort._host import system

Priority = Literal["idle", "low", "normal"]
"""At `low`, a process still gets a share of a busy machine. At `idle`, it gets next to none."""

_NICE = {"idle": 19, "low": 10}
_WINDOWS_PRIORITY_CLASS = {"idle": 0x40, "low": 0x4000}
_BUSY_TRIAL = 0.15
_IDLE_SHARE = 0.85
_CGROUPS = Path("/sys/fs/cgroup")


def usable_cpus() -> int:
    """Count the processors that affinity, a container's quota and `OMP_NUM_THREADS` allow.

    The last is how cluster schedulers such as Ray tell a task its share.
    """
    limits = [os.cpu_count() or 1, *_affinity(), *_own_cpu_quotas()]
    share = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if share.isdecimal() and int(share) > 0:
        limits.append(int(share))
    return min(limits)


def thread_limit() -> int:
    """Return how many threads a session should use, or 0 if it may have the whole machine."""
    usable = usable_cpus()
    return usable if usable < (os.cpu_count() or 1) else 0


def hyper_threading() -> bool:
    """Say whether some core may run two threads at once. False only where the system says so."""
    if sys.platform == "win32":
        import ctypes

        # Each record is a mask of processors, then what they share, which is 0 for a core.
        records = (ctypes.c_uint64 * 4 * 1024)()
        size = ctypes.c_ulong(ctypes.sizeof(records))
        if not ctypes.windll.kernel32.GetLogicalProcessorInformation(records, ctypes.byref(size)):
            return True
        return any(mask.bit_count() > 1 and not shared % 2**32 for mask, shared, *_ in records)
    return _read(Path("/sys/devices/system/cpu/smt/active")) != "0"


def is_busy() -> bool:
    """Measure whether other work takes a good part of the processors that this process may use."""
    import hashlib
    from concurrent.futures import ThreadPoolExecutor

    def work(until: float) -> None:
        while time.perf_counter() < until:
            hashlib.sha256(block)  # Which lets other threads run.

    block, cpus = bytes(1 << 20), usable_cpus()
    for _ in range(2):
        began, used = time.perf_counter(), time.process_time()
        with ThreadPoolExecutor(cpus) as pool:
            pool.map(work, [began + _BUSY_TRIAL] * cpus)
        if time.process_time() - used > _IDLE_SHARE * cpus * (time.perf_counter() - began):
            return False
    return True


def cpu_quotas(root: Path = _CGROUPS) -> Iterator[int]:
    """Yield the quota of each control group around this process, in whole processors."""
    for folder in _control_groups(root, "cpu"):
        words = _read(folder / "cpu.max").split() or [
            _read(folder / "cpu.cfs_quota_us"),
            _read(folder / "cpu.cfs_period_us"),
        ]
        if len(words) == 2 and all(word.isdecimal() and int(word) for word in words):
            yield math.ceil(int(words[0]) / int(words[1]))


def free_memory() -> int | None:
    """Return the bytes that this process could still take, or None if the system does not say."""
    if sys.platform == "win32":
        import ctypes

        status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX, which starts with its own size
        return status[2] if ctypes.windll.kernel32.GlobalMemoryStatusEx(status) else None
    free = [kib * 1024 for kib in _field(Path("/proc/meminfo"), "MemAvailable:")]
    for folder in _control_groups(_CGROUPS, "memory"):
        quota = _read(folder / "memory.max") or _read(folder / "memory.limit_in_bytes")
        if quota.isdecimal():
            stat = folder / "memory.stat"
            free.append(int(quota) - sum(_field(stat, "anon") or _field(stat, "total_rss")))
    if system.LINUX:
        import resource

        if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            free.append(limit - sum(_field(Path("/proc/self/status"), "VmSize:")) * 1024)
    return min(free, default=None)


def lower_priority(priority: Literal["idle", "low"]) -> None:
    """Make this process give way to others. Call it before starting a thread."""
    if sys.platform == "win32":
        import ctypes

        this_process = ctypes.c_void_p(-1)
        ctypes.windll.kernel32.SetPriorityClass(this_process, _WINDOWS_PRIORITY_CLASS[priority])
    else:
        os.nice(_NICE[priority])
    # Linux keeps a core for a process however nice it is, and stacks two busy threads on another.
    if sys.platform == "linux" and priority == "idle":
        with contextlib.suppress(OSError):  # A sandbox may forbid it.
            os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))


def give_back_memory() -> None:
    """Return freed memory to the system. Only the GNU C library has to be asked to."""
    if system.LINUX:
        import ctypes

        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
            trim(0)


def peak_memory() -> int:
    """Return the most physical memory that this process has held, in bytes."""
    if sys.platform == "win32":
        import ctypes

        counters = (ctypes.c_size_t * 9)()  # PROCESS_MEMORY_COUNTERS
        this_process = ctypes.c_void_p(-1)
        ctypes.windll.kernel32.K32GetProcessMemoryInfo(this_process, counters, 72)
        return counters[1]
    if system.LINUX:  # getrusage would report the parent's peak if that was higher.
        return sum(_field(Path("/proc/self/status"), "VmHWM:")) * 1024
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


@functools.cache
def processor() -> str:
    """Return the processor's name."""
    if sys.platform == "win32":
        import winreg

        key = r"HARDWARE\DESCRIPTION\System\CentralProcessor\0"
        try:
            with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, key) as opened:
                return str(winreg.QueryValueEx(opened, "ProcessorNameString")[0]).strip()
        except OSError:
            return os.environ.get("PROCESSOR_IDENTIFIER", system.machine())
    if system.MACOS:
        import ctypes

        name, size = ctypes.create_string_buffer(256), ctypes.c_size_t(256)
        ctypes.CDLL(None).sysctlbyname(b"machdep.cpu.brand_string", name, ctypes.byref(size), 0, 0)
        return name.value.decode() or system.machine()
    info = _first_processor()
    return info.get("model name") or f"{system.machine()} {info.get('CPU part', '')}".strip()


def instruction_sets() -> str:
    """Return the processor's features, which can differ between machines with one model name."""
    info = _first_processor()
    return info.get("flags") or info.get("Features", "")


@functools.cache
def _first_processor() -> dict[str, str]:
    info: dict[str, str] = {}
    if system.LINUX and os.path.exists("/proc/cpuinfo"):
        with open("/proc/cpuinfo") as lines:
            while line := lines.readline().strip():
                key, _, value = line.partition(":")
                info[key.strip()] = value.strip()
    return info


@functools.cache
def _own_cpu_quotas() -> list[int]:
    return list(cpu_quotas())


def _affinity() -> list[int]:
    if sys.platform == "win32":
        import ctypes

        mask, whole = ctypes.c_size_t(), ctypes.c_size_t()
        this_process = ctypes.c_void_p(-1)
        ctypes.windll.kernel32.GetProcessAffinityMask(
            this_process, ctypes.byref(mask), ctypes.byref(whole)
        )
        return [mask.value.bit_count()] if 0 < mask.value < whole.value else []
    return [len(os.sched_getaffinity(0))] if hasattr(os, "sched_getaffinity") else []


def _control_groups(root: Path, controller: str) -> Iterator[Path]:
    for line in _read(Path("/proc/self/cgroup")).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            mount = root / controller if controllers else root
            yield from (mount / level for level in (group, *group.parents))


def _field(file: Path, name: str) -> list[int]:
    rows = (line.split() for line in _read(file).splitlines())
    return [int(row[1]) for row in rows if row[:1] == [name]]


def _read(file: Path) -> str:
    if not system.LINUX:
        return ""
    try:
        return file.read_text().strip()
    except OSError:
        return ""
