"""A UORT pack that gives Microsoft's WebGPU plugin a `layout` option, and has it tuned."""

from collections.abc import Iterator
from pathlib import Path

import onnxruntime_ep_webgpu as plugin

from uort import packs

LIBRARY = Path(plugin.get_library_path())


@packs.hookimpl
def uort_pack() -> packs.Pack:
    # Its sessions crash when they run in parallel, so UORT is asked to take them in turn.
    webgpu = packs.Provider(
        name=plugin.get_ep_name(), short_name="webgpu", plugin=LIBRARY, serial=True
    )
    return packs.Pack(name="example", providers=(webgpu,), library_dirs=(LIBRARY.parent,))


@packs.hookimpl
def uort_availability() -> packs.Availability:
    if LIBRARY.suffix == ".so" and not packs.find_library("libvulkan.so.1", system=True):
        return packs.Availability(False, "Vulkan is not installed", "install the GPU's driver")
    return packs.Availability(True)


@packs.hookimpl
def uort_configure(request: packs.Request) -> packs.Setup:
    options = {name: str(value) for name, value in request.options.items()}
    layout = options.pop("layout", "NHWC")
    if layout not in ("NHWC", "NCHW"):
        raise packs.UsageError(f"WebGPU has no layout {layout!r}", "use NHWC or NCHW")
    if not request.devices:
        raise packs.ProviderError("WebGPU found no GPU", "install the GPU's driver")
    return packs.Setup(options={"preferredLayout": layout, **options})


@packs.hookimpl
def uort_candidates() -> Iterator[packs.Candidate]:
    yield packs.Candidate(label="channels first", options={"layout": "NCHW"})
