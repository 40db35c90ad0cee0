"""The OpenVINO pack's description and hooks, which the core calls."""

import dataclasses
import sys
from collections.abc import Generator, Iterator
from pathlib import Path

from uort.packs import (
    Availability,
    Candidate,
    Failure,
    Finding,
    Pack,
    Provider,
    Request,
    Setup,
    Workload,
    hookimpl,
    install_command,
    pci_devices,
)
from uort_pack_openvino import candidates, devices, drivers, failures, options, processor, threads
from uort_pack_openvino.weaknesses import WEAKNESSES

NAME = "OpenVINOExecutionProvider"
LIBRARIES = Path(__file__).parent / "lib"

# Without one of these the plugin fails to load, or loads and silently offers no device.
_NEEDED = ("providers_openvino_plugin", "openvino_intel_cpu_plugin", "openvino_onnx_frontend")


def _library(part: str) -> Path | None:
    return next(LIBRARIES.glob(f"*{part}*"), None)


@hookimpl
def uort_pack() -> Pack:
    """Describe the pack and its provider."""
    provider = Provider(
        name=NAME,
        short_name="openvino",
        rank=400,
        plugin=_library(_NEEDED[0]) or LIBRARIES / _NEEDED[0],
        narrows=("int64", "float64"),
        weaknesses=WEAKNESSES,
        proved=Path(__file__).with_name("proved.json"),
        always_compared=True,  # The list was proved on one processor, and serves every device.
        on_cpu=True,
        precision_options=("precision", "load_config", "device_type"),
    )
    return Pack(
        name="openvino",
        same_results_as="0.1.0",
        providers=(provider,),
        library_dirs=(LIBRARIES,),
        queries={"get_available_openvino_device_ids": devices.available_ids},
    )


@hookimpl
def uort_availability() -> Availability:
    """Check that its libraries are there, and list Intel's devices, without loading any."""
    for part in _NEEDED:
        if _library(part) is None:
            fix = install_command("uort-pack-openvino", reinstall=True)
            return Availability(False, f"its {part} library is missing from {LIBRARIES}", fix)
    intels = [found for found in pci_devices() if found.vendor_id == processor.INTEL]
    others = [f"{d.kind.upper()} {d.name or f'{d.vendor_id:x}:{d.device_id:04x}'}" for d in intels]
    return Availability(True, devices=("CPU", *others), versions=drivers.versions(intels))


@hookimpl(wrapper=True)
def uort_load() -> Generator[None, object, object]:
    """Register the plugin in such a way that it accepts any x86-64 processor."""
    with processor.accepted_by_plugin():
        return (yield)


@hookimpl
def uort_configure(request: Request) -> Setup:
    """Turn the caller's options into the plugin's devices and their properties."""
    setup = options.setup(request)
    if setup.on_cpu and (cpu_plugin := _library(_NEEDED[1])):
        threads.disown_earlier_sessions(cpu_plugin)
    return setup


@hookimpl
def uort_compile_cache(setup: Setup, folder: Path, filled: bool) -> Setup | None:
    """Save the compiled model in the folder, or load it from there."""
    if options.names_a_cache(setup) or setup.devices[0].ep_name != NAME:
        return None
    # A context model starts two to three times as fast as OpenVINO's own CACHE_DIR does.
    # The plugin remembers what it loaded by file name, so the name is as unique as the folder.
    context = folder / f"{folder.name[-8:]}.onnx"
    if filled:
        return dataclasses.replace(setup, model=context)
    config = {
        "ep.context_enable": "1",
        "ep.context_embed_mode": "0",
        "ep.context_file_path": options.path(context),
    }
    silent = {"log_severity_level": 4}  # A failure here is tried again without the cache.
    return dataclasses.replace(setup, session=silent, config={**setup.config, **config})


@hookimpl
def uort_failure(error: Exception) -> Failure | None:
    """Explain an error from a GPU's or an NPU's driver."""
    return failures.explain(error)


@hookimpl
def uort_candidates(workload: Workload) -> Iterator[Candidate]:
    """Propose devices and settings for `uort tune` to try."""
    import onnxruntime

    offers = [offer for offer in onnxruntime.get_ep_devices() if offer.ep_name == NAME]
    return candidates.propose(workload, offers)


@hookimpl
def uort_diagnose() -> Iterator[Finding]:
    """Tell the doctor if the processor is not Intel's."""
    if "onnxruntime" in sys.modules and processor.foreign():
        yield Finding(
            code="openvino-unsupported-processor",
            problem=processor.UNSUPPORTED,
            fix="None is needed. To do without it, uninstall uort-pack-openvino.",
            severity="advice",
        )
