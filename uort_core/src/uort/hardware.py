"""What a pack may ask about the GPUs. It is quick to import, so `carried.py` may use it."""

from uort._host import dxgi, nvml
from uort._host.drivers import in_container

__all__ = ["dxgi", "in_container", "nvml"]
