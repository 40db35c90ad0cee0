"""An Intel GPU on which OpenVINO's GPU device computes: Intel's OpenCL runtime for processors.

The runtime comes from conda-forge, under Intel's own licence. It does not run the kernels that
real hardware would.
"""

from tests.emulator import building
from tests.shipping.support import unshare
from tests.support import wheels

_RECORD = {"class": "0x030000", "vendor": "0x8086", "device": "0x9a49"}


def prefix(*, miscomputes=False):
    """The start of a command line that runs a program where that GPU exists.

    With `miscomputes`, the GPU gets convolutions and matrix products wrong.
    """
    building.require("gcc", "micromamba")
    opencl = building.HOME / "opencl"  # It cannot be moved, as its files name one another in full.
    packages = ("intel-opencl-rt", "ocl-icd", "opencl-headers")
    building.once("opencl-ready", lambda _: wheels.conda(opencl, *packages))
    built = building.once(f"intel-{building.digest(__file__)}", lambda to: _build(to, opencl))
    variables = {
        "LD_LIBRARY_PATH": built / "loader",
        "LD_PRELOAD": opencl / "lib/libtbb.so.12",  # It needs a newer TBB than OpenVINO carries.
        "OCL_ICD_VENDORS": opencl / "etc/OpenCL/vendors",
        "OPENCL_LAYERS": built / "layer.so",
    }
    if miscomputes:
        variables["GPU_MISCOMPUTES"] = "1"
    # ONNX Runtime and UORT find GPUs in /sys. The mount ends with the command.
    mounting = ("sh", "-c", 'mount --bind "$0" /sys/bus/pci/devices && exec "$@"', built / "pci")
    return [*unshare("--mount"), *mounting, "env", *(f"{k}={v}" for k, v in variables.items())]


def _build(folder, opencl):
    source = building.SOURCES / "opencl_layer.c"
    building.linux_library(folder / "layer.so", source, f"-I{opencl}/include")
    (folder / "loader").mkdir()
    (folder / "loader/libOpenCL.so.1").symlink_to(opencl / "lib/libOpenCL.so.1")
    card = folder / "pci/0000:00:02.0"
    card.mkdir(parents=True)
    for name, value in _RECORD.items():
        (card / name).write_text(f"{value}\n")
