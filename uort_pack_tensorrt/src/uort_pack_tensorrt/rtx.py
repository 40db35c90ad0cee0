"""`NvTensorRTRTXExecutionProvider`: NVIDIA's TensorRT-RTX plugin, which carries its libraries."""

import dataclasses
import importlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import uort
from uort.packs import Availability, Candidate, Provider, ProviderError, Request, Setup, Workload
from uort_pack_cuda import devices, libraries, options, remedies
from uort_pack_tensorrt import profiles

NAME = "NvTensorRTRTXExecutionProvider"

_MODULE = "onnxruntime_ep_nv_tensorrt_rtx"
_DEMAND = devices.Demand(
    lambda sm: sm in (86, 89) or sm >= 120,
    "TensorRT-RTX is for compute capability 8.6, 8.9, and 12.0 or later",
)
_PLUGIN = libraries.Family(
    "onnxruntime-ep-nv-tensorrt-rtx-cu13",
    ("libonnxruntime_providers_nv_tensorrt_rtx.so", "libtensorrt_*.so.*.*"),
    ("onnxruntime_providers_nv_tensorrt_rtx.dll", "tensorrt_*.dll"),
)


def provider() -> Provider:
    """Its record. Importing NVIDIA's module loads its libraries, so that waits for a session."""
    folder = next(iter(libraries.package_folders(_MODULE)), Path(__file__).parents[1] / _MODULE)
    return Provider(
        name=NAME,
        short_name="tensorrt-rtx",
        rank=150,
        plugin=folder / _PLUGIN.names[0],
        exclusive=True,  # ONNX Runtime refuses it beside classic TensorRT.
        narrows=("float64",),
    )


def availability() -> Availability:
    """Whether an RTX GPU and the plugin are there."""
    found = devices.availability(_DEMAND)
    libraries.files(_PLUGIN, libraries.package_folders(_MODULE))
    versions = {**found.versions, _PLUGIN.wheel: remedies.version(_PLUGIN.wheel) or ""}
    return dataclasses.replace(found, versions=versions)


def load() -> None:
    """Load what the plugin links to. It shares the CUDA runtime with the CUDA pack and PyTorch."""
    libraries.files(_PLUGIN, libraries.package_folders(_MODULE))
    uort.preload(libraries.runtime_library())
    try:
        importlib.import_module(_MODULE)
    except (ImportError, OSError) as error:
        raise ProviderError(f"{_MODULE} failed to import: {error}", "run `uort doctor`") from error


def setup(request: Request) -> Setup:
    """The caller's options, and the plugin's device for their `device_id`."""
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
    """Keep the built engine as a context model, unless the caller has a cache of their own."""
    if "nv_runtime_cache_path" in setup.options:
        return None
    context = folder / "engine.onnx"
    if filled:
        return dataclasses.replace(setup, model=context)
    saving = {"ep.context_enable": "1", "ep.context_file_path": str(context)}
    return dataclasses.replace(setup, config={**setup.config, **saving})


def candidates(workload: Workload) -> Iterator[Candidate]:
    """What `uort tune` should try. The model's own types set the precision."""
    if workload.dynamic:
        if profile := profiles.covering(workload.shapes, "nv"):
            yield Candidate(label="one profile", options=profile)
        yield Candidate(label="fixed shapes", fixed_shapes=True)


def _ordinal(device: Any) -> int | None:
    """CUDA's `device_id` for one of the plugin's devices, which its memory carries."""
    import onnxruntime

    memory = device.memory_info(onnxruntime.OrtDeviceMemoryType.DEFAULT)
    return None if memory is None else int(memory.device_id)
