"""A machine's GPU drivers: NVML and CUDA's driver on Linux; NVML, DXGI and DXCore under Wine."""

import functools
import json
import shutil
from pathlib import Path

import pytest

from tests.emulator import building, machines
from tests.emulator.building import SOURCES
from tests.support import wheels

_CUDA_DRIVER = ("driver.c", "devices.c", "ledger.c", "memory.c", "work.c")
_NVIDIA, _AMD, _MICROSOFT = 0x10DE, 0x1002, 0x1414

# Windows takes a library that is already loaded in place of the system's one of that name.
_PRELOAD = """\
import ctypes, glob, os
for library in glob.glob(os.path.join(glob.escape(os.path.dirname(__file__)), "*.dll")):
    ctypes.CDLL(library)
"""
# Wine would prefer its own DXGI and DXCore. The rest keeps its dialogues and its debugger away.
_OVERRIDES = "dxgi,dxcore=n,b;mscoree,mshtml,winedbg.exe,winemenubuilder.exe="


def variables(machine, *, windows=False, stub_cuda=False):
    """The environment variables that give a process, and its children, this machine's drivers.

    NVIDIA's real libraries cannot compute on these. With `stub_cuda=True`, CUDA's driver is
    NVIDIA's own stub, with which all of them load, and the first call fails with error 34.
    """
    built = folder(machine, windows)
    if windows:
        return {"PYTHONPATH": built, "WINEDLLOVERRIDES": _OVERRIDES}
    return {"LD_LIBRARY_PATH": f"{_stub()}:{built}" if stub_cuda else str(built)}


def refused_the_device(provider, reason):
    """Whether the runtime got as far as asking for the device, which Wine cannot give."""
    words = {
        "CUDAExecutionProvider": ("CUDA failure", "cudaSetDevice"),
        "DmlExecutionProvider": ("Direct3D 12", "80004002"),
    }
    return all(word in reason for word in words[provider])


@functools.cache
def folder(machine, windows=False):
    """The folder with the machine's driver libraries."""
    building.require("gcc", "ld")
    if Path("/dev/nvidiactl").exists():
        pytest.skip("a real NVIDIA driver would show through the emulated one")
    build = _build_for_windows if windows else _build_for_linux

    def fill(target):
        (target / "this_machine.h").write_text(_header(machine))
        build(machine, target)

    return building.once(f"driver-{building.digest(__file__, machine, windows)}", fill)


def _build_for_linux(machine, target):
    if machine.driver:
        building.linux_library(target / "libnvidia-ml.so.1", SOURCES / "nvml.c", f"-I{target}")
        sources = [SOURCES / name for name in _CUDA_DRIVER]
        building.linux_library(target / "libcuda.so.1", *sources, f"-I{target}", "-O0")


def _build_for_windows(machine, target):
    (target / "sitecustomize.py").write_text(_PRELOAD)
    for name, present in {"nvml": machine.driver, "dxgi": True, "dxcore": machine.dxcore}.items():
        if present:
            building.windows_library(target / f"{name}.dll", SOURCES / f"{name}.c", f"-I{target}")


def _header(machine):
    """The machine as C macros, for machine.h."""
    nvidia = [gpu for gpu in machine.gpus if gpu.capability]
    newest_first = sorted(range(len(nvidia)), key=lambda index: -nvidia[index].capability)
    gpus = [
        (gpu.name, machines.uuid(index), *divmod(gpu.capability, 10), gpu.megabytes)
        for index, gpu in enumerate(nvidia)
    ]
    adapters = [
        (gpu.name, _NVIDIA if gpu.capability else _AMD, gpu.megabytes, 0) for gpu in machine.gpus
    ]
    adapters.append(("Microsoft Basic Render Driver", _MICROSOFT, 0, 1))
    values = {
        "DRIVER_VERSION": json.dumps(machine.driver or ""),
        "CUDA_VERSION": machine.cuda,
        "NVML_ERROR": machine.nvml_error,
        "GPUS": _initializers(gpus),
        "GPU_COUNT": len(gpus),
        "ORDINALS": ", ".join(map(str, machine.ordinals or newest_first)),
        "ADAPTERS": _initializers(adapters),
        "ADAPTER_COUNT": len(adapters),
        "FASTEST_ADAPTER": max(len(machine.gpus) - 1, 0),
    }
    return "".join(f"#define {name} {value}\n" for name, value in values.items())


def _initializers(rows):
    return ", ".join("{" + ", ".join(map(json.dumps, row)) + "}" for row in rows)


def _stub():
    building.require("micromamba")

    def fill(target):
        wheels.conda(target / "conda", "--no-deps", "cuda-driver-dev_linux-64=13")
        shutil.copy(next(target.rglob("stubs/libcuda.so")), target / "libcuda.so.1")
        shutil.rmtree(target / "conda")

    return building.once("stub", fill)
