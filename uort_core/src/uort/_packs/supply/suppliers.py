"""Tables of who supplies the libraries that packs load, and on what licence terms.

The doctor uses them for its fixes, and bundles for their summary of licences.
"""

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

LIMITED_TERMS = {
    r"^\S*tensorrt-rtx": (
        "The plugin is open source, but NVIDIA's TensorRT-RTX and CUDA libraries in it are not. "
        "Pass them on only as their agreement allows: "
        "<https://docs.nvidia.com/deeplearning/tensorrt-rtx/latest/reference/sla.html>"
    ),
    r"^nvidia-|^tensorrt-|NVIDIA": (
        "NVIDIA allows only the files that its licence lists to be passed on, and only within an "
        "application that adds material functionality, for that application's use alone, under "
        "terms consistent with NVIDIA's. They may not be distributed on their own."
    ),
    r"Microsoft-DirectML": (
        "`DirectML.dll` is under Microsoft's own terms, which cover use on Windows and "
        "distribution within an application, not on its own. The pack's NOTICE links to them."
    ),
}
"""By a pattern for "DISTRIBUTION LICENCE". Some wheels declare only their own code's licence."""

MSVC_TERMS = (
    "Microsoft lets licensed Visual Studio users pass these files on, unchanged, with an "
    "application: <https://learn.microsoft.com/cpp/windows/redistributing-visual-cpp-files>"
)
