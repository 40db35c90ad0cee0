"""What the doctor knows of packs that are not installed. Data only: no rule depends on a name."""

from typing import NamedTuple

VENDORS = {
    0x1002: "AMD",
    0x1022: "AMD",
    0x10DE: "NVIDIA",
    0x1414: "Microsoft",
    0x5143: "Qualcomm",
    0x8086: "Intel",
}


class Offer(NamedTuple):
    """A pack that can drive some hardware."""

    distribution: str
    provider: str
    megabytes: dict[str, int]
    """The download, its dependencies included, on each platform that has it."""
    kinds: tuple[str, ...]
    vendors: tuple[int, ...]
    device_ids: range = range(0x10000)
    drivers: tuple[tuple[str, tuple[int, ...]], ...] = ()
    """The oldest driver on each platform, numbered as that system numbers it."""
    library: str = ""
    """A driver library that must be there, where the PCI ids do not tell who made the device."""


_LINUX, _LINUX_ARM = "linux-x86_64", "linux-aarch64"
_WINDOWS, _WINDOWS_ARM = "windows-x86_64", "windows-aarch64"

_CUDA = Offer(
    "uort-pack-cuda",
    "cuda",
    {_LINUX: 1520, _LINUX_ARM: 1520, _WINDOWS: 1280},
    ("gpu",),
    (0x10DE,),
    range(0x1E00, 0x10000),  # Turing and later.
    ((_LINUX, (580,)), (_LINUX_ARM, (580,)), (_WINDOWS, (32, 0, 15, 8000))),
)

OFFERS = (
    _CUDA,
    # WSL shows every GPU as one of Microsoft's.
    _CUDA._replace(vendors=(0x1414,), device_ids=range(0x10000), library="libcuda.so.1"),
    Offer(
        "uort-pack-cuda12",
        "cuda",
        {_LINUX: 1960, _WINDOWS: 1850},
        ("gpu",),
        (0x10DE,),
        range(0x15F0, 0x10000),  # Pascal and later.
    ),
    Offer("uort-pack-openvino", "openvino", {_LINUX: 50, _WINDOWS: 75}, ("gpu", "npu"), (0x8086,)),
    Offer(
        "uort-pack-dml",
        "dml",
        {_WINDOWS: 27, _WINDOWS_ARM: 27},
        ("gpu",),
        (0x1002, 0x10DE, 0x5143, 0x8086),
    ),
    Offer("onnxruntime-ep-webgpu", "webgpu", {_LINUX: 7}, ("gpu",), (0x1002,)),
)
"""For each device, the best comes first."""

SUCCESSORS = {
    "onnxruntime-gpu": "uort-pack-cuda",
    "onnxruntime-directml": "uort-pack-dml",
    "onnxruntime-windowsml": "uort-pack-dml",
    "onnxruntime-openvino": "uort-pack-openvino",
}
"""The pack that does the job of each other build of the `onnxruntime` package."""

IN_WHEELS = {
    "libcublas*.so.13": "nvidia-cublas",
    "cublas*64_13.dll": "nvidia-cublas",
    "libcublas*.so.12": "nvidia-cublas-cu12",
    "cublas*64_12.dll": "nvidia-cublas-cu12",
    "libcudart.so.13": "nvidia-cuda-runtime",
    "cudart64_13.dll": "nvidia-cuda-runtime",
    "libcudart.so.12": "nvidia-cuda-runtime-cu12",
    "cudart64_12.dll": "nvidia-cuda-runtime-cu12",
    "libcufft.so.12": "nvidia-cufft",
    "cufft64_12.dll": "nvidia-cufft",
    "libcufft.so.11": "nvidia-cufft-cu12",
    "cufft64_11.dll": "nvidia-cufft-cu12",
    "libnvjitlink.so.13": "nvidia-nvjitlink",
    "nvjitlink_130_0.dll": "nvidia-nvjitlink",
    "libnvjitlink.so.12": "nvidia-nvjitlink-cu12",
    "nvjitlink_120_0.dll": "nvidia-nvjitlink-cu12",
    "libnvrtc.so.13": "nvidia-cuda-nvrtc",
    "nvrtc64_130_0.dll": "nvidia-cuda-nvrtc",
    "libnvrtc.so.12": "nvidia-cuda-nvrtc-cu12",
    "nvrtc64_120_0.dll": "nvidia-cuda-nvrtc-cu12",
    "libnvinfer*.so.10": "uort-pack-tensorrt[full]",
    "libnvonnxparser.so.10": "uort-pack-tensorrt[full]",
    "nvinfer*_10.dll": "uort-pack-tensorrt[full]",
    "nvonnxparser_10.dll": "uort-pack-tensorrt[full]",
}
"""The wheel that has a library, by its lower-case name, for when that wheel is not installed."""

MSVC = "Microsoft's Visual C++ runtime"
MSVC_LIBRARY = "msvcp140.dll"
OLDEST_MSVC = (14, 40)
"""From this release of the compiler, `std::mutex` needs a library that is as new."""

_NVIDIA_DRIVER = "NVIDIA's driver"
_OPENCL = "the OpenCL loader"
_GCC = "GCC's runtime libraries"

ON_SYSTEM = {
    "msvcp140*.dll": MSVC,
    "vcruntime140*.dll": MSVC,
    "vcomp140.dll": MSVC,
    "concrt140.dll": MSVC,
    "libcuda.so.1": _NVIDIA_DRIVER,
    "libnvidia-ml.so.1": _NVIDIA_DRIVER,
    "nvcuda.dll": _NVIDIA_DRIVER,
    "nvml.dll": _NVIDIA_DRIVER,
    "libopencl.so.1": _OPENCL,
    "opencl.dll": _OPENCL,
    "libstdc++.so.6": _GCC,
    "libgcc_s.so.1": _GCC,
    "libgomp.so.1": _GCC,
}
"""What supplies the libraries that no wheel has."""

SUPPLIERS = {
    MSVC: "winget install Microsoft.VCRedist.2015+.{processor}",
    _NVIDIA_DRIVER: "install NVIDIA's driver, or start the container with `--gpus all`",
    _OPENCL: "install the GPU's driver, and on Debian or Ubuntu `ocl-icd-libopencl1`",
    _GCC: "install the system's packages for it; on Debian or Ubuntu, `libstdc++6 libgomp1`",
}
"""How to get each. `{processor}` is `x64` or `arm64`."""
