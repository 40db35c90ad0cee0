"""Lets a pack ask which GPUs the machine has, through NVML (NVIDIA) and DXGI (Windows).

It is quick to import, so a runtime pack's `carried.py` may use it during `import onnxruntime`.
"""

from uort._host import dxgi, nvml
from uort._host.drivers import in_container

__all__ = ["dxgi", "in_container", "nvml"]
