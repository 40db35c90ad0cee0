"""`NvTensorRTRTXExecutionProvider`: NVIDIA's TensorRT-RTX plugin, which carries its libraries."""

import contextlib
import dataclasses
import importlib
import platform
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import uort
from uort.packs import Availability, Candidate, Provider, ProviderError, Request, Setup, Workload

from . import profiles
from .cuda import build, devices, libraries, options, remedies

NAME = "NvTensorRTRTXExecutionProvider"
MODULE = "onnxruntime_ep_nv_tensorrt_rtx"

_DEMAND = devices.Demand(
    lambda sm: sm in (86, 89) or sm >= 120,
    "TensorRT-RTX is for compute capability 8.6, 8.9, and 12.0 or later",
)
# From docs/prerequisites.md in https://github.com/NVIDIA/TensorRT-RTX-EP-ABI, for release 0.5.
_OLDEST_DRIVERS = {
    13: "580.88" if build.FOR_WINDOWS else "590.48.01",
    12: "576.57" if build.FOR_WINDOWS else "575.57.08",
}
_PLUGIN = libraries.Family(
    f"onnxruntime-ep-nv-tensorrt-rtx-cu{build.CUDA}",
    ("libonnxruntime_providers_nv_tensorrt_rtx.so", "libtensorrt_*.so.*.*"),
    ("onnxruntime_providers_nv_tensorrt_rtx.dll", "tensorrt_*.dll"),
)


def provider() -> Provider:
    """Describe the provider. NVIDIA's module is not imported, as that would load libraries."""
    folder = next(iter(libraries.package_folders(MODULE)), Path(__file__).parents[1] / MODULE)
    return Provider(
        name=NAME,
        short_name="tensorrt-rtx",
        rank=250,  # Behind CUDA: with no profile, it optimises each open dimension for size 1.
        static_rank=150,
        plugin=folder / _PLUGIN.names[0],
        exclusive=True,  # ONNX Runtime refuses it beside classic TensorRT.
        narrows=("float64",),
        slow_build=True,
        device_group=devices.GROUP,
        variables=devices.VARIABLES,
        process_options=(
            *("user_compute_stream", "user_aux_stream_array"),
            "VkExternalComputeQueueDataParamsNV_data",
        ),
    )


def availability() -> Availability:
    """Check that an RTX GPU, a new enough driver and the plugin are there."""
    found = devices.availability(_DEMAND)
    driver, oldest = found.versions["driver"], _OLDEST_DRIVERS[build.CUDA]
    if remedies.release(driver) < remedies.release(oldest):
        reason = f"NVIDIA driver {driver} is too old: TensorRT-RTX needs {oldest} or newer"
        raise ProviderError(reason, "update the driver, or use the CUDA provider")
    try:
        libraries.files(_PLUGIN, libraries.package_folders(MODULE))
    except ProviderError as error:
        return Availability(False, error.reason, error.fix, unexpected=True)
    release = remedies.version(_PLUGIN.wheel) or ""
    # WSL shows the GPU as Microsoft's. Later releases allow for that.
    if release.startswith("0.5.") and not build.FOR_WINDOWS and "microsoft" in platform.release():
        reason = f"TensorRT-RTX's plugin {release} finds no GPU under WSL"
        raise ProviderError(reason, "use the TensorRT or the CUDA provider there")
    return dataclasses.replace(found, versions={**found.versions, _PLUGIN.wheel: release})


def load() -> None:
    """Load what the plugin links to. It shares the CUDA runtime with the CUDA pack and PyTorch."""
    _, *linked = libraries.files(_PLUGIN, libraries.package_folders(MODULE))
    uort.preload(libraries.runtime_library())
    if build.FOR_WINDOWS:
        _import_module()
        return
    # NVIDIA's module would make their symbols global, and classic TensorRT's have the same names.
    for file in linked:
        with contextlib.suppress(OSError):  # As that module does, for TensorRT-RTX's own `dlopen`.
            file.with_name(file.name.partition(".")[0] + ".so").symlink_to(file.name)
        uort.preload(file)


def setup(request: Request) -> Setup:
    """Pass on the caller's options, and pick the plugin's device for their `device_id`."""
    chosen = devices.select(request.options, _DEMAND)
    given = {str(name): options.text(value) for name, value in request.options.items()}
    if not any(name.startswith("nv_profile_") for name in given):
        given |= profiles.covering([request.shapes], "nv")
    given.pop("device_id", None)  # From release 0.5 it takes a device, and refuses this option.
    offered = tuple(each for each in request.devices if _ordinal(each) == chosen.device_id)
    if not offered and len(request.devices) > 1:
        reason = f"it does not offer the GPU with device_id {chosen.device_id}"
        raise ProviderError(reason, "choose the GPU with CUDA_VISIBLE_DEVICES instead")
    return Setup(options=given, devices=offered[:1], precision="tf32")


def cached(setup: Setup, folder: Path, *, filled: bool) -> Setup | None:
    """Keep the engine and its kernels, unless the caller has a cache of their own.

    The engine is a context model. Its kernels are compiled each time that it loads, and are kept
    apart, in files that the plugin rewrites and validates itself.
    """
    if "nv_runtime_cache_path" in setup.options:
        return None
    context = folder / "engine.onnx"
    kernels = {"nv_runtime_cache_path": str(folder / "scratch")}
    setup = dataclasses.replace(setup, options={**setup.options, **kernels})
    if filled:
        return dataclasses.replace(setup, model=context)
    saving = {"ep.context_enable": "1", "ep.context_file_path": str(context)}
    return dataclasses.replace(setup, config={**setup.config, **saving})


def candidates(workload: Workload) -> Iterator[Candidate]:
    """Propose settings for `uort tune`. The model's own types set the precision."""
    if workload.dynamic:
        if profile := profiles.covering(workload.shapes, "nv"):
            yield Candidate(label="one profile", options=profile, within_samples=True)
        yield Candidate(label="fixed shapes", fixed_shapes=True)


def _import_module() -> None:
    try:
        importlib.import_module(MODULE)
    except (ImportError, OSError) as error:
        raise ProviderError(f"{MODULE} failed to import: {error}", "run `uort doctor`") from error


def _ordinal(device: Any) -> int | None:
    """CUDA's `device_id` for one of the plugin's devices, which its memory carries."""
    import onnxruntime

    memory = device.memory_info(onnxruntime.OrtDeviceMemoryType.DEFAULT)
    return None if memory is None else int(memory.device_id)
