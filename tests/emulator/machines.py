"""The machines that tests can pretend to be."""

from typing import NamedTuple


class Gpu(NamedTuple):
    """A graphics card of any maker."""

    name: str
    capability: int = 0
    """Compute capability times ten, or 0 if it is not NVIDIA's."""
    megabytes: int = 8192


class Machine(NamedTuple):
    """A machine's GPUs and their drivers."""

    gpus: tuple[Gpu, ...] = ()
    """In PCI bus order, which is also DXGI's. The last is the high-performance one."""
    driver: str | None = "590.48.01"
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
