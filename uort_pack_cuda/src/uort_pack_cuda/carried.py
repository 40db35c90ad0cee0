"""Tells the core when to import this pack's runtime, and adjusts that runtime.

It runs during `import onnxruntime`, so it must be quick to import.
"""

import contextlib
import functools
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from uort.hardware import nvml

from . import build, kernel, support

RANK = 200 if build.CUDA == 13 else 210


def objection() -> str | None:
    """Say why this machine cannot use the runtime, or return None if it can.

    The driver is asked only if Linux's records say no. Hidden GPUs count, because a program may
    change CUDA_VISIBLE_DEVICES after the import.
    """
    recorded = kernel.read()
    if recorded is not None and support.obstacle(recorded) is None:
        return None
    obstacle = support.obstacle(nvml.read())
    return obstacle and obstacle.reason


@contextlib.contextmanager
def importing(onnxruntime: ModuleType) -> Iterator[None]:
    """Arrange to load NVIDIA's libraries when a program asks for CUDA outside a session."""
    yield
    make_device = onnxruntime.OrtDevice.make
    register_allocator = onnxruntime.create_and_register_allocator_v2
    upstream_preload = onnxruntime.preload_dlls

    # Every `OrtValue` and I/O binding on a device goes through this.
    @functools.wraps(make_device)
    def make(ort_device_name: str, *args: Any, **kwargs: Any) -> Any:
        if ort_device_name in ("cuda", "gpu"):
            load_libraries()
        return make_device(ort_device_name, *args, **kwargs)

    @functools.wraps(register_allocator)
    def create_and_register_allocator_v2(provider: str, *args: Any) -> Any:
        if provider == "CUDAExecutionProvider":
            load_libraries()
        return register_allocator(provider, *args)

    # Upstream's looks for NVIDIA's wheels beside its own folder, which here is a private one.
    @functools.wraps(upstream_preload)
    def preload_dlls(
        cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
    ) -> None:
        from uort import ProviderError

        from . import libraries

        if not directory:
            with contextlib.suppress(ProviderError):  # Upstream's prints what is missing.
                libraries.load(cuda=cuda, cudnn=cudnn)
        upstream_preload(cuda, cudnn, msvc, directory)

    onnxruntime.OrtDevice.make = staticmethod(make)
    vars(onnxruntime).update(
        create_and_register_allocator_v2=create_and_register_allocator_v2, preload_dlls=preload_dlls
    )


@functools.cache
def load_libraries() -> None:
    """Load NVIDIA's libraries, for a program that reaches CUDA without a session of UORT's."""
    from . import libraries

    libraries.load()
