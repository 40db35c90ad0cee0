"""`TensorrtExecutionProvider`: the CUDA runtime's provider for TensorRT 10."""

import dataclasses
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import uort
from uort.packs import (
    Availability,
    Candidate,
    Provider,
    ProviderError,
    Request,
    Setup,
    Workload,
    install_command,
)

from . import profiles, rtx, variables
from .cuda import DISTRIBUTION, build, devices, libraries, options, remedies

NAME = "TensorrtExecutionProvider"

_EXTRA = f"{DISTRIBUTION}[full]"
_DEMAND = devices.Demand(lambda sm: sm >= 75, "TensorRT is for compute capability 7.5 or later")
_PROVIDER = libraries.Family(
    DISTRIBUTION,
    ("libonnxruntime_providers_tensorrt.so",),
    ("onnxruntime_providers_tensorrt.dll",),
)
_TENSORRT = libraries.Family(
    f"tensorrt-cu{build.CUDA}-libs",
    ("libnvinfer.so.10", "libnvonnxparser.so.10", "libnvinfer_plugin.so.10"),
    ("nvinfer_10.dll", "nvonnxparser_10.dll", "nvinfer_plugin_10.dll", "nvinfer_builder_*.dll"),
)

# ONNX Runtime reads these as `True` or `False` alone, and so too all that end in `_enable`.
_SWITCHES = (
    "has_user_compute_stream",
    "trt_detailed_build_log",
    "trt_dump_ep_context_model",
    "trt_dump_subgraphs",
    "trt_engine_hw_compatible",
    "trt_force_sequential_engine_build",
    "trt_force_timing_cache",
    "trt_int8_use_native_calibration_table",
    "trt_layer_norm_fp32_fallback",
)
_ENGINE_CACHE_OPTIONS = {
    "trt_engine_cache_enable",
    "trt_engine_cache_path",
    "trt_dump_ep_context_model",
    "trt_weight_stripped_engine_enable",
}


def provider() -> Provider:
    """Describe the provider to the core."""
    return Provider(
        name=NAME,
        short_name="tensorrt",
        rank=100,
        runtime=build.NAME,
        upstream=True,
        companions=("CUDAExecutionProvider",),
        narrows=("float64",),
        slow_build=True,
        precision_options=("trt_fp16_enable", "trt_bf16_enable", "trt_int8_enable"),
        device_group=devices.GROUP,
        variables=(*devices.VARIABLES, *variables.OPTIONS),
        process_options=(
            *("user_compute_stream", "trt_onnx_bytestream", "trt_external_data_bytestream"),
        ),
    )


def availability() -> Availability:
    """Check that the GPU, the CUDA pack and TensorRT 10 are all there."""
    try:
        found = devices.availability(_DEMAND)
    except ProviderError as error:
        if _installed():
            raise
        reason = f"{error.reason}; it also needs the TensorRT 10 libraries of {_EXTRA}"
        raise ProviderError(reason, error.fix) from None
    libraries.files(_PROVIDER, [Path(build.CAPI)])
    # A system's copy has no wheel to give a version, but an upgrade changes its size.
    library = _files()[0]
    release = f"{library.resolve().name}, {library.stat().st_size} bytes"
    if library.parent in libraries.package_folders("tensorrt_libs"):
        release = remedies.version(_TENSORRT.wheel) or release
    # The variables change what it builds, so what is remembered must be tied to them.
    versions = {**found.versions, "tensorrt": release, **variables.in_use()}
    return dataclasses.replace(found, versions=versions)


def load() -> None:
    """Load CUDA's libraries and then TensorRT's."""
    if rtx.MODULE in sys.modules and not build.FOR_WINDOWS:
        reason = f"importing {rtx.MODULE} has put TensorRT-RTX's functions in place of TensorRT's"
        raise ProviderError(reason, "do not import it: UORT loads that plugin itself")
    libraries.load()
    for file in _files():
        uort.preload(file)


def setup(request: Request) -> Setup:
    """Turn the caller's options, or else their variables, into those that the provider reads."""
    chosen = devices.select(request.options, _DEMAND)
    # A `device_id` may have been given to CUDA alone, so it does not displace the variables.
    has_options = request.options.keys() - {"device_id"}
    asked = request.options if has_options else {**_from_variables(), **request.options}
    given = {str(name): _text(str(name), value) for name, value in asked.items()}
    if not any(name.startswith("trt_profile_") for name in given):
        given |= profiles.covering([request.shapes], "trt")
    found = Setup(options=given | chosen.options)
    if "True" in (given.get("trt_bf16_enable"), given.get("trt_int8_enable")):
        return dataclasses.replace(found, precision="bfloat16")
    if given.get("trt_fp16_enable") == "True":
        return dataclasses.replace(found, precision="float16")
    return dataclasses.replace(found, precision="tf32") if chosen.gpu.capability >= 80 else found


def cached(setup: Setup, folder: Path) -> Setup | None:
    """Keep engines and timings in the folder, unless the caller has a cache of their own.

    The provider's own key for an engine ignores weights, so each model needs a folder to itself.
    """
    if _ENGINE_CACHE_OPTIONS & setup.options.keys():
        return None
    cache = {"trt_engine_cache_enable": "True", "trt_engine_cache_path": str(folder)}
    if not any(name.startswith("trt_timing_cache") for name in setup.options):
        cache |= {"trt_timing_cache_enable": "True", "trt_timing_cache_path": str(folder)}
    return dataclasses.replace(setup, options={**setup.options, **cache})


def candidates(workload: Workload) -> Iterator[Candidate]:
    """Propose settings for `uort tune`. Each keeps what the user has set with variables."""
    for change in _changes(workload):
        yield dataclasses.replace(change, options={**_from_variables(), **change.options})


def _changes(workload: Workload) -> Iterator[Candidate]:
    if workload.reduced_precision:
        yield Candidate(label="float16", options={"trt_fp16_enable": True})
    if workload.dynamic:
        if profile := profiles.covering(workload.shapes, "trt"):
            yield Candidate(label="one profile", options=profile, within_samples=True)
        yield Candidate(label="fixed shapes", fixed_shapes=True)
    yield Candidate(label="longer build", options={"trt_builder_optimization_level": 5})
    if workload.reduced_precision:
        yield Candidate(label="bfloat16", options={"trt_bf16_enable": True})


def _from_variables() -> dict[str, str | bool]:
    """Return the options that the user's variables stand for.

    There, any number but 0 is a switch's on.
    """
    found: dict[str, str | bool] = {}
    for variable, text in variables.in_use().items():
        name = variables.OPTIONS[variable]
        found[name] = bool(re.match(r"\s*[-+]?0*[1-9]", text)) if _is_switch(name) else text
    return found


def _is_switch(name: str) -> bool:
    return name.endswith("_enable") or name in _SWITCHES


def _text(name: str, value: Any) -> str:
    return str(options.switch(name, value)) if _is_switch(name) else options.text(value)


def _installed() -> bool:
    try:
        return bool(_files())
    except ProviderError:
        return False


def _files() -> list[Path]:
    wheel = libraries.package_folders("tensorrt_libs")
    try:
        return libraries.files(_TENSORRT, wheel, system=True)
    except ProviderError as error:
        if (remedies.version(_TENSORRT.wheel) or "").startswith("10."):
            raise  # The right wheel is there, and damaged.
        reason = f"TensorRT 10 is not installed ({error.reason.partition(':')[0]})"
        raise ProviderError(f"{reason}: it comes with {_EXTRA}", install_command(_EXTRA)) from None
