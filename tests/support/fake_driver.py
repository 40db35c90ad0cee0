"""GPUs for a machine that has none, faked at one boundary: the driver's shared libraries.

    env = fake_driver.variables(fake_driver.TURING)
    venv.run("-m", "uort", "doctor", env=env)

Under Wine, pass `windows=True`. That also fakes DXGI, so that DirectML sees the same GPUs.

The fakes answer questions and compute nothing. With `stub_cuda=True`, CUDA itself is NVIDIA's stub
driver, with which the whole CUDA chain loads and then fails with error 34. Building the fakes needs
GCC and GNU ld, and skips the test without them.
"""

import functools
import hashlib
import json
import platform
import shutil
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest
from filelock import FileLock

from tests.support import wheels

_SOURCE = Path(__file__).with_suffix(".c")
_HOME = wheels.CACHE / "fake-drivers"

# Windows takes a library that is already loaded in place of the system's one of that name.
_PRELOAD = """\
import ctypes, glob, os
for library in glob.glob(os.path.join(glob.escape(os.path.dirname(__file__)), "*.dll")):
    ctypes.CDLL(library)
"""
# Wine would prefer its own DXGI and DXCore. The rest keeps its dialogues and its debugger away.
_OVERRIDES = "dxgi,dxcore=n,b;mscoree,mshtml,winedbg.exe,winemenubuilder.exe="


class Gpu(NamedTuple):
    name: str
    capability: int = 0
    """Compute capability times ten, or 0 if it is not NVIDIA's."""
    megabytes: int = 8192


class Machine(NamedTuple):
    gpus: tuple[Gpu, ...] = ()
    """In PCI bus order, which is also DXGI's. The last is the high-performance one."""
    driver: str | None = "580.95.05"
    """NVIDIA's, or None if it is not installed."""
    nvml_error: int = 0
    ordinals: tuple[int, ...] | None = None
    """Which GPU each CUDA `device_id` is. The default is the newest first."""
    cuda: int = 0
    """The release that CUDA's driver library reports, as 13000. The default is not to say."""
    dxcore: bool = False
    """Whether Windows has DXCore, as it does from Windows 10 2004."""


GTX_1060 = Gpu("NVIDIA GeForce GTX 1060", 61)
V100 = Gpu("Tesla V100-SXM2-16GB", 70)
T4 = Gpu("Tesla T4", 75)
RTX_4090 = Gpu("NVIDIA GeForce RTX 4090", 89)
H100 = Gpu("NVIDIA H100 80GB HBM3", 90)
B200 = Gpu("NVIDIA B200", 100)
RTX_5090 = Gpu("NVIDIA GeForce RTX 5090", 120)
INTEL_UHD = Gpu("Intel(R) UHD Graphics 770", megabytes=128)
RADEON = Gpu("AMD Radeon RX 7800 XT", megabytes=16384)

NO_DRIVER = Machine(driver=None)
NO_GPU = Machine()
KEPLER = Machine((Gpu("Tesla K80", 37),), "470.256.02")
PASCAL = Machine((GTX_1060,))
TURING = Machine((T4,))
ADA = Machine((RTX_4090,))
HOPPER = Machine((H100,))
BLACKWELL = Machine((RTX_5090,))
BLACKWELL_SERVER = Machine((B200,))
OLD_DRIVER = Machine((RTX_4090,), "550.163.01")
ANCIENT_DRIVER = Machine((T4,), "470.256.02")
DRIVER_UPDATED = Machine((T4,), nvml_error=18)
FORWARD_COMPATIBLE = Machine((H100,), "535.183.06", cuda=13000)
TWO_GPUS = Machine((GTX_1060, RTX_4090))
AMD_LAPTOP = Machine((INTEL_UHD, RADEON), driver=None)


def uuid(index):
    """The UUID of a machine's NVIDIA GPU."""
    return f"GPU-{str(index) * 8}-aaaa-bbbb-cccc-0123456789ab"


def variables(machine, *, windows=False, stub_cuda=False):
    """The environment variables that give a process, and its children, this machine's drivers."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64") or not shutil.which("gcc"):
        pytest.skip("the fake driver is built with GCC on Linux x86-64")
    if Path("/dev/nvidiactl").exists():
        pytest.skip("a real NVIDIA driver would show through the fake one")
    folder = _built(machine, windows)
    if windows:
        return {"PYTHONPATH": folder, "WINEDLLOVERRIDES": _OVERRIDES}
    return {"LD_LIBRARY_PATH": ":".join(map(str, [*([_stub()] if stub_cuda else []), folder]))}


def refused_the_device(provider, reason):
    """Whether the runtime got as far as asking for the device, which no fake can give."""
    words = {
        "CUDAExecutionProvider": ("CUDA failure", "cudaSetDevice"),
        "DmlExecutionProvider": ("Direct3D 12", "80004002"),
    }
    return all(word in reason for word in words[provider])


def _header(machine):
    nvidia = [gpu for gpu in machine.gpus if gpu.capability]
    newest_first = sorted(range(len(nvidia)), key=lambda index: -nvidia[index].capability)
    ordinals = newest_first if machine.ordinals is None else machine.ordinals
    gpus = [(gpu.name, uuid(i), *divmod(gpu.capability, 10)) for i, gpu in enumerate(nvidia)]
    cards = [(g.name, 0x10DE if g.capability else 0x1002, g.megabytes, 0) for g in machine.gpus]
    cards.append(("Microsoft Basic Render Driver", 0x1414, 0, 1))

    def rows(table):
        return ", ".join("{" + json.dumps(row)[1:-1] + "}" for row in table)

    values = {
        "VERSION": json.dumps(machine.driver or ""),
        "CUDA_VERSION": machine.cuda,
        "INIT_STATUS": machine.nvml_error,
        "GPUS": rows(gpus),
        "GPU_COUNT": len(gpus),
        "ORDINALS": ", ".join(map(str, ordinals)),
        "ORDINAL_COUNT": len(ordinals),
        "CARDS": rows(cards),
        "CARD_COUNT": len(cards),
        "FASTEST_CARD": max(len(machine.gpus) - 1, 0),
    }
    return "".join(f"#define {name} {value}\n" for name, value in values.items())


@functools.cache
def _built(machine, windows):
    header = _header(machine)
    recipe = repr((machine, windows, _SOURCE.read_text(), Path(__file__).read_text()))
    nvidia = (
        {"NVML": "nvml.dll"} if windows else {"NVML": "libnvidia-ml.so.1", "CUDA": "libcuda.so.1"}
    )
    parts = (nvidia if machine.driver else {}) | ({"DXGI": "dxgi.dll"} if windows else {})
    parts |= {"DXCORE": "dxcore.dll"} if windows and machine.dxcore else {}

    def fill(folder):
        (folder / "machine.h").write_text(header)
        if windows:
            (folder / "sitecustomize.py").write_text(_PRELOAD)
        for part, name in parts.items():
            gcc = ("gcc", f"-D{part}", "-I.", "-ffreestanding", "-fno-stack-protector", _SOURCE)
            if windows:
                plain = ("-fpie", "-fno-ident", "-fno-asynchronous-unwind-tables")
                wheels.call(*gcc, *plain, "-DFOR_WINDOWS", "-c", "-o", "part.o", cwd=folder)
                as_dll = ("-m", "i386pep", "--dll", "--export-all-symbols", "--entry=0", "-s")
                wheels.call("ld", *as_dll, "part.o", "-o", name, cwd=folder)
            else:
                shared = ("-shared", "-fPIC", "-nostdlib", f"-Wl,-soname,{name}")
                wheels.call(*gcc, *shared, "-o", name, cwd=folder)

    return _once(hashlib.sha256(recipe.encode()).hexdigest()[:16], fill)


def lavapipe():
    """The variables that give WebGPU a Vulkan device that really computes, on the CPU."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64") or not shutil.which("micromamba"):
        pytest.skip("fetching lavapipe needs micromamba, on Linux x86-64")
    prefix = _HOME / "lavapipe"  # It cannot be moved, as its files name one another in full.
    _once("lavapipe-ready", lambda _: wheels.conda(prefix, "mesa-lavapipe", "libvulkan-loader"))
    return {
        "VK_ICD_FILENAMES": prefix / "share/vulkan/icd.d/lvp_icd.x86_64.json",
        "LD_PRELOAD": prefix / "lib/libvulkan.so.1",
        "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1",
    }


def _stub():
    if not shutil.which("micromamba"):
        pytest.skip("fetching NVIDIA's stub driver needs micromamba, which is not on PATH")

    def fill(folder):
        wheels.conda(folder / "conda", "--no-deps", "cuda-driver-dev_linux-64=13")
        shutil.copy(next(folder.rglob("stubs/libcuda.so")), folder / "libcuda.so.1")
        shutil.rmtree(folder / "conda")

    return _once("stub", fill)


def _once(name, fill):
    _HOME.mkdir(parents=True, exist_ok=True)
    with FileLock(_HOME / f"{name}.lock"):
        if not (_HOME / name).exists():
            partial = Path(tempfile.mkdtemp(dir=_HOME))
            fill(partial)
            partial.rename(_HOME / name)
    return _HOME / name
