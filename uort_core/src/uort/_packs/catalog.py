"""The table of packs that exist, installed or not: their names, hardware and sizes.

No rule elsewhere in the core depends on a name here.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

CORE = "uort-core"
COLLECTIONS = ("uort-all", "uort-all-cuda12")
RUNTIME = "onnxruntime"
RUNTIME_REQUIRES = ("flatbuffers", "numpy", "packaging")
"""What both the core and every build of it require."""
RUNTIME_MEGABYTES = 25
CORE_RUNTIME = "1.32.0"
"""The release of ONNX Runtime that the core carries."""
OLDEST_SAFE_PACKS = (0, 2)
"""UORT's own packs of an earlier release let wrong answers through."""
PYTHONS = ("3.11", "3.14")
"""The oldest and the newest that every pack is built for."""

LINUX, LINUX_ARM = "linux-x86_64", "linux-aarch64"
WINDOWS, WINDOWS_ARM = "windows-x86_64", "windows-aarch64"

AMD, INTEL, NVIDIA, QUALCOMM = 0x1002, 0x8086, 0x10DE, 0x5143
QUALCOMM_ACPI = int.from_bytes(b"QCOM", "little")
VENDORS = {
    AMD: "AMD",
    0x1022: "AMD",
    INTEL: "Intel",
    0x1414: "Microsoft",
    0x1ED5: "Moore Threads",
    NVIDIA: "NVIDIA",
    QUALCOMM: "Qualcomm",
}


class Extra(NamedTuple):
    """An optional extra of a pack, which some of its devices need."""

    name: str
    capabilities: range
    device_ids: range
    """What to go by when no driver tells the compute capability."""


class Entry(NamedTuple):
    """Describes a pack, or a vendor's plugin wheel, that could be installed."""

    name: str
    """What people type."""
    distribution: str
    providers: Mapping[str, str]
    """The full name for each short one."""
    megabytes: Mapping[str, int] = {}
    """The download, its dependencies included, on each platform where it has been measured."""
    runtime: str = ""
    """The release of ONNX Runtime that it carries, if any."""
    requires: str = ""
    """The pack that it builds on, if any."""
    clashes: tuple[str, ...] = ()
    """The distributions that it cannot share an environment with."""
    replaces: tuple[str, ...] = ()
    """The builds of the `onnxruntime` package whose job it does."""
    libraries: tuple[str, ...] = ()
    """What lets such a build use this provider, by its path in `site-packages`. Any one will do."""
    manual: str = ""
    """How to get it, where no installer should be left to find it."""

    kinds: tuple[str, ...] = ("gpu",)
    vendors: tuple[int, ...] = ()
    kernel_drivers: tuple[str, ...] = ()
    """It also drives any device that one of these is bound to."""
    capabilities: Mapping[str, tuple[range, ...]] = {}
    """The compute capabilities, times ten, that it has code for on a platform."""
    device_ids: range = range(1 << 32)
    """What to go by when no driver tells the compute capability."""
    extra: Extra | None = None
    oldest_driver: int = 0
    """What to go by when the driver does not tell which CUDA it runs."""
    cuda: int = 0
    """The major release of CUDA that it is built for, which PyTorch's must match."""
    hide_devices: Mapping[str, str] = {}
    """The environment variables that keep a process off its devices."""

    @property
    def provider(self) -> str:
        """The short name of its main provider. Packs that share one are alternatives."""
        return next(iter(self.providers))


_TENSORRT_LIBRARIES = ("tensorrt_libs/libnvinfer.so.10", "tensorrt_libs/nvinfer_10.dll")

CATALOG = (
    Entry(
        "tensorrt",
        "uort-pack-tensorrt",
        {"tensorrt": "TensorrtExecutionProvider", "tensorrt-rtx": "NvTensorRTRTXExecutionProvider"},
        {LINUX: 147, WINDOWS: 111},
        requires="uort-pack-cuda",
        clashes=("onnxruntime-ep-nv-tensorrt-rtx-cu12", "tensorrt-cu12-libs"),
        libraries=_TENSORRT_LIBRARIES,
    ),
    Entry(
        "tensorrt-cuda12",
        "uort-pack-tensorrt-cuda12",
        {"tensorrt": "TensorrtExecutionProvider", "tensorrt-rtx": "NvTensorRTRTXExecutionProvider"},
        {LINUX: 147, WINDOWS: 111},
        requires="uort-pack-cuda12",
        clashes=("onnxruntime-ep-nv-tensorrt-rtx-cu13", "tensorrt-cu13-libs"),
        libraries=_TENSORRT_LIBRARIES,
    ),
    Entry(
        "cuda",
        "uort-pack-cuda",
        {"cuda": "CUDAExecutionProvider"},
        {LINUX: 1520, LINUX_ARM: 1520, WINDOWS: 1280},
        runtime="1.32.0",
        clashes=("uort-pack-cuda12", "nvidia-cudnn-cu12"),
        replaces=("onnxruntime-gpu",),
        vendors=(NVIDIA,),
        capabilities={
            LINUX: (range(75, 100), range(120, 130)),
            LINUX_ARM: (range(87, 130),),
            WINDOWS: (range(75, 90), range(120, 130)),
        },
        device_ids=range(0x1E00, 0x10000),  # Turing and later.
        oldest_driver=580,
        cuda=13,
        hide_devices={"CUDA_VISIBLE_DEVICES": "-1"},
    ),
    Entry(
        "cuda12",
        "uort-pack-cuda12",
        {"cuda": "CUDAExecutionProvider"},
        {LINUX: 1960, WINDOWS: 1850},
        runtime="1.26.0",
        clashes=("uort-pack-cuda", "nvidia-cudnn-cu13"),
        replaces=("onnxruntime-gpu",),
        vendors=(NVIDIA,),
        capabilities={
            LINUX: (range(60, 1000),),
            WINDOWS: (range(52, 60), range(61, 70), range(75, 80), range(86, 1000)),
        },
        device_ids=range(0x15F0, 0x10000),  # Pascal and later.
        extra=Extra("pascal", range(75), range(0x1E00)),  # cuDNN 9.11 dropped those before Turing.
        oldest_driver=525,
        cuda=12,
    ),
    Entry(
        "openvino",
        "uort-pack-openvino",
        {"openvino": "OpenVINOExecutionProvider"},
        {LINUX: 50, WINDOWS: 75},
        replaces=("onnxruntime-openvino",),
        kinds=("cpu", "gpu", "npu"),
        vendors=(INTEL,),
    ),
    Entry(
        "dml",
        "uort-pack-dml",
        {"dml": "DmlExecutionProvider"},
        {WINDOWS: 27, WINDOWS_ARM: 27},
        runtime="1.30.0",
        replaces=("onnxruntime-directml", "onnxruntime-windowsml"),
        vendors=(AMD, INTEL, NVIDIA, QUALCOMM, QUALCOMM_ACPI),
    ),
    Entry(
        "migraphx",
        "onnxruntime-ep-migraphx",
        {"migraphx": "MIGraphXExecutionProvider"},
        manual="install ROCm and onnxruntime-ep-migraphx from AMD's index, as its guide describes: "
        "the package of that name on PyPI is empty",
        vendors=(AMD,),
    ),
    Entry(
        "webgpu",
        "onnxruntime-ep-webgpu",
        {"webgpu": "WebGpuExecutionProvider"},
        {LINUX: 7, LINUX_ARM: 7},
        vendors=(AMD, 0x1ED5),
        kernel_drivers=("nouveau",),
    ),
    Entry("qnn", "onnxruntime-qnn", {"qnn": "QNNExecutionProvider"}),
    Entry("mlx", "onnxruntime-ep-mlx", {"mlx": "MLXExecutionProvider"}),
)
"""For each device, the best comes first."""

ALIASES = {"directml": "dml", "trt": "tensorrt", "rtx": "tensorrt-rtx"}

BY_DISTRIBUTION = {entry.distribution: entry for entry in CATALOG}
REPLACED_BUILDS = {build for entry in CATALOG for build in entry.replaces}
PROVIDERS = {short: full for entry in CATALOG for short, full in entry.providers.items()}


def find(name: str) -> Entry | None:
    """Find the first entry with this name, or with a distribution or a provider of this name."""
    name = name.strip().lower().replace("_", "-")
    name = ALIASES.get(name, name)
    for entry in CATALOG:
        providers = (*entry.providers, *map(str.lower, entry.providers.values()))
        if name in (entry.name, entry.distribution, *providers):
            return entry
    return None


def why_unsafe(distribution: str, version: str) -> str | None:
    """Say why this release of one of UORT's own packs must not be used, or return None."""
    release = re.match(r"(\d+)\.(\d+)", version)
    own = distribution.startswith("uort-") and distribution in BY_DISTRIBUTION
    if own and release and (int(release[1]), int(release[2])) < OLDEST_SAFE_PACKS:
        return f"{distribution} {version} is too old, and can give wrong answers"
    return None
