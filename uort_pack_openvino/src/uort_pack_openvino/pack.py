"""The pack's record and hooks."""

import dataclasses
from collections.abc import Generator, Iterator
from pathlib import Path

from uort.packs import (
    Availability,
    Candidate,
    Pack,
    Provider,
    Request,
    Setup,
    Workload,
    hookimpl,
    install_command,
    pci_devices,
)
from uort_pack_openvino import devices, options, processor
from uort_pack_openvino.weaknesses import WEAKNESSES

NAME = "OpenVINOExecutionProvider"
LIBRARIES = Path(__file__).parent / "lib"

# Without one of these the plugin fails to load, or loads and silently offers no device.
_NEEDED = ("providers_openvino_plugin", "openvino_intel_cpu_plugin", "openvino_onnx_frontend")


def _library(part: str) -> Path | None:
    return next(LIBRARIES.glob(f"*{part}*"), None)


@hookimpl
def uort_pack() -> Pack:
    provider = Provider(
        name=NAME,
        short_name="openvino",
        rank=400,
        plugin=_library(_NEEDED[0]) or LIBRARIES / _NEEDED[0],
        narrows=("int64", "float64"),
        weaknesses=WEAKNESSES,
        on_cpu=True,
    )
    return Pack(name="openvino", providers=(provider,), library_dirs=(LIBRARIES,))


@hookimpl
def uort_availability() -> Availability:
    for part in _NEEDED:
        if _library(part) is None:
            fix = install_command("uort-pack-openvino", reinstall=True)
            return Availability(False, f"its {part} library is missing from {LIBRARIES}", fix)
    intels = (found for found in pci_devices() if found.vendor_id == processor.INTEL)
    others = [f"{d.kind.upper()} {d.name or f'{d.vendor_id:x}:{d.device_id:04x}'}" for d in intels]
    return Availability(True, devices=("CPU", *others))


@hookimpl(wrapper=True)
def uort_load() -> Generator[None, object, object]:
    with processor.accepted_by_plugin():
        return (yield)


@hookimpl
def uort_configure(request: Request) -> Setup:
    return options.setup(request)


@hookimpl
def uort_compile_cache(setup: Setup, folder: Path, filled: bool) -> Setup | None:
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
        "ep.context_file_path": str(context),
    }
    silent = {"log_severity_level": 4}  # A failure here is tried again without the cache.
    return dataclasses.replace(setup, session=silent, config={**setup.config, **config})


@hookimpl
def uort_candidates(workload: Workload) -> Iterator[Candidate]:
    import onnxruntime

    offers = (offer for offer in onnxruntime.get_ep_devices() if offer.ep_name == NAME)
    for device in sorted({devices.name(offer) for offer in offers} - {"CPU"}):
        if workload.reduced_precision:
            yield Candidate(label=device, options={"device_type": device})
        if device.startswith("GPU"):
            exact = {"device_type": device, "precision": "FP32"}
            yield Candidate(label=f"{device} in float32", options=exact)
    if workload.dynamic:
        yield Candidate(label="fixed shapes", fixed_shapes=True)
    if workload.reduced_precision:
        yield Candidate(label="bfloat16", options={"precision": "BF16"})
        yield Candidate(label="float16", options={"precision": "FP16"})
    if workload.cpus > 1:
        yield Candidate(label="1 thread", session={"intra_op_num_threads": 1})
    if workload.cpus > 3:
        half = workload.cpus // 2
        yield Candidate(label=f"{half} threads", session={"intra_op_num_threads": half})
    yield Candidate(label="no pinning", options=_on_cpu(ENABLE_CPU_PINNING="NO"))
    # OpenVINO recognises some patterns only as the exporter wrote them.
    yield Candidate(
        label="graph as written", session={"graph_optimization_level": "ORT_DISABLE_ALL"}
    )
    yield Candidate(label="work stealing", options=_on_cpu(TBB_PARTITIONER="AUTO"))
    yield Candidate(label="no snippets", options=_on_cpu(SNIPPETS_MODE="DISABLE"))
    yield Candidate(label="hyper-threading", options=_on_cpu(ENABLE_HYPER_THREADING="YES"))
    yield Candidate(label="denormals as zero", options=_on_cpu(CPU_DENORMALS_OPTIMIZATION="YES"))


def _on_cpu(**properties: str) -> dict[str, object]:
    return {"load_config": {"CPU": properties}}
