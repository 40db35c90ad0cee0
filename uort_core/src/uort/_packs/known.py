"""What the core knows of providers that have no pack: vendors' plugins, and those built in."""

import dataclasses
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from uort._host import system
from uort._packs.contract import Failure, Precision, Provider, Setup

Options = Mapping[str, str]


class Traits(NamedTuple):
    """What is known of one such provider. The defaults are what is safe to assume of any."""

    fields: Mapping[str, Any] = {}
    """The values for its `Provider` record."""
    defaults: Mapping[str, str] = {}
    renamed: Mapping[str, str] = {}
    """Today's name for each option that programs still give under an older one."""
    precision: Callable[[Options], Precision] = lambda _: "float32"
    cache_option: str = ""
    own_cache: tuple[str, ...] = ()
    """The other options and variables with which a caller takes charge of its cache."""
    reads_device_id: bool = False
    numbers_devices: bool = False
    """Whether each device names its own `device_id`. If not, that is its place in the list."""
    own_device_choice: str = ""
    """How to choose its device, if it ignores the one that it is given."""
    list_devices: Callable[[], tuple[str, ...]] | None = None
    """Lists its kinds of device, where registering its library would start them before a fork."""
    failures: Mapping[str, Failure] = {}
    """The meaning of each pattern in its errors that is not about the model. The first one wins."""
    imports_first: str = ""
    """A module that sets up its libraries."""
    links_runtime: bool = False
    """Whether its library needs ONNX Runtime's C library, and does not say where that is."""
    no_device: str = "check that the hardware it is made for is there, with its driver"

    def describe(self, provider: Provider) -> Provider:
        """Return the provider's record with what is known of it filled in."""
        return dataclasses.replace(provider, **self.fields)

    def configure(self, given: Mapping[str, Any]) -> Setup:
        """Turn the caller's options into a set-up. These providers read a switch as a digit."""
        options = dict(self.defaults)
        for name, value in given.items():
            text = str(int(value) if isinstance(value, bool) else value)
            options[self.renamed.get(name, str(name))] = text
        return Setup(options=options, precision=self.precision(options))

    def explain(self, error: Exception) -> Failure | None:
        """Say what an exception from the provider means, or return None if that is not known."""
        for pattern, meaning in self.failures.items():
            if status := re.search(pattern, str(error)):
                return dataclasses.replace(meaning, reason=f"{meaning.reason} ({status[0]})")
        return None

    def cached(self, setup: Setup, folder: Path) -> Setup | None:
        """Amend a set-up to keep compiled models in `folder`, unless the caller has a cache."""
        names = (self.cache_option, *self.own_cache)
        if not self.cache_option or any(n in setup.options or n in os.environ for n in names):
            return None
        return dataclasses.replace(setup, options={**setup.options, self.cache_option: str(folder)})


def _core_ml_precision(options: Options) -> Precision:
    """An ML Program keeps the model's types. The older format is float16 on all but the CPU."""
    lossy = options["ModelFormat"] != "MLProgram" or options.get(_LOW_ACCUMULATION) == "1"
    return "float16" if lossy and options.get("MLComputeUnits") != "CPUOnly" else "float32"


def _migraphx_precision(options: Options) -> Precision:
    def enabled(kind: str) -> bool:
        given = options.get(f"{kind}_enable", options.get(f"migraphx_{kind}_enable", ""))
        return given.lower() in ("1", "true") or system.flag(f"ORT_MIGRAPHX_{kind.upper()}_ENABLE")

    if any(map(enabled, ("bf16", "fp8", "int8"))):  # No tolerance is wider.
        return "bfloat16"
    return "float16" if enabled("fp16") else "float32"


def _cuda_precision(options: Options) -> Precision:
    return "float32" if options.get("use_tf32", "1").lower() in ("0", "false") else "tf32"


def _nvidia_gpus() -> tuple[str, ...]:
    from uort._host import nvml

    driver = nvml.read()
    gpus = driver.gpus if isinstance(driver, nvml.Driver) else ()
    return tuple(dict.fromkeys(map(str, gpus)))


_LOW_ACCUMULATION = "AllowLowPrecisionAccumulationOnGPU"
_CUDA_NO_MEMORY = r"cudaErrorMemoryAllocation|out of memory|\w+_ALLOC\w*_FAILED"
_CUDA_FAULT = (
    r"cudaError(IllegalAddress|IllegalInstruction|MisalignedAddress|LaunchFailure|LaunchTimeout)"
    r"|CUDA failure 7(00|02|10|1[4-9])\b"
)
_CUDA_STATUS = r"cudaError[A-Z]\w+|\bCU\w+ (failure|error):? \w+"

BUILT_IN = {
    "CoreMLExecutionProvider": Traits(
        fields={"narrows": ("int64",), "device_options": ("MLComputeUnits",)},
        defaults={"ModelFormat": "MLProgram"},
        precision=_core_ml_precision,
        cache_option="ModelCacheDirectory",
    ),
    # It forwards custom operators to a web service, so it never runs an ordinary model.
    "AzureExecutionProvider": Traits(fields={"rank": 900, "automatic": False}),
}

PLUGINS = {
    "CUDAExecutionProvider": Traits(
        fields={
            "rank": 200,
            "serial": False,
            "upstream": True,
            "precision_options": ("use_tf32",),
            "process_options": (
                *("user_compute_stream", "gpu_external_alloc"),
                *("gpu_external_free", "gpu_external_empty_cache"),
            ),
        },
        precision=_cuda_precision,
        numbers_devices=True,
        list_devices=_nvidia_gpus,
        failures={
            _CUDA_NO_MEMORY: Failure("the GPU ran out of memory", "out of memory"),
            _CUDA_FAULT: Failure("the GPU faulted", "device lost"),
            _CUDA_STATUS: Failure("a call to NVIDIA's libraries failed", "driver error"),
        },
        no_device="check that `nvidia-smi` lists the GPU, and that CUDA and cuDNN are installed",
    ),
    "MIGraphXExecutionProvider": Traits(
        fields={"rank": 450, "slow_build": True},
        renamed={"migraphx_model_cache_dir": "cache_dir"},
        precision=_migraphx_precision,
        cache_option="cache_dir",
        own_cache=("disable_caching", "force_recompile", "ORT_MIGRAPHX_CACHE_DIR"),
        reads_device_id=True,
        imports_first="migraphx",
        links_runtime=True,
        no_device="check that `rocminfo` lists the GPU",
    ),
    "WebGpuExecutionProvider": Traits(
        fields={"device_options": ("powerPreference", "dawnBackendType")},
        own_device_choice="set powerPreference to high-performance or low-power",
        no_device="install the GPU's driver: on Linux, its Vulkan driver and libvulkan.so.1",
    ),
}
