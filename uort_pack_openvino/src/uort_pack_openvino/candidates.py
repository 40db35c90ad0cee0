"""Proposes OpenVINO settings for `uort tune`, less those that the hardware rules out."""

from collections.abc import Iterator, Sequence
from typing import Any

from uort.packs import Candidate, Workload
from uort_pack_openvino import devices

_AS_WRITTEN = {"graph_optimization_level": "ORT_DISABLE_ALL"}
"""OpenVINO recognises some patterns, quantised ones above all, only as their tool wrote them."""


def propose(workload: Workload, offers: Sequence[Any]) -> Iterator[Candidate]:
    """Yield the changes worth trying, the most promising first."""
    by_name = {devices.name(offer): offer for offer in offers}
    for device in sorted(by_name.keys() - {"CPU"}):
        if workload.reduced_precision:
            fixed = workload.dynamic and device.startswith("NPU")  # It compiles no open shape.
            yield Candidate(label=device, options={"device_type": device}, fixed_shapes=fixed)
        if device.startswith("GPU"):
            exact = {"device_type": device, "precision": "FP32"}
            yield Candidate(label=f"{device} in float32", options=exact)
    if workload.dynamic:  # Ahead of streams, which may pay only once the shapes are fixed.
        yield Candidate(label="fixed shapes", fixed_shapes=True)
    streams = min(workload.callers, workload.cpus)
    if streams > 1:
        yield Candidate(label=f"{streams} streams", options={"num_streams": streams})
    if workload.reduced_precision and "CPU" in by_name:
        for label, precision in (("bfloat16", "BF16"), ("float16", "FP16")):
            if precision in devices.capabilities(by_name["CPU"]):
                yield Candidate(label=label, options={"precision": precision})
        yield Candidate(label="static int8", form="static int8", session=_AS_WRITTEN)
        yield Candidate(label="NNCF int8", form="NNCF int8", session=_AS_WRITTEN)
    if streams > 3:
        yield Candidate(label=f"{streams // 2} streams", options={"num_streams": streams // 2})
    if workload.cpus > 1 and streams == 1:
        yield Candidate(label="1 thread", session={"intra_op_num_threads": 1})
    if workload.cpus > 3 and streams == 1:
        half = workload.cpus // 2
        yield Candidate(label=f"{half} threads", session={"intra_op_num_threads": half})
    yield Candidate(label="graph as written", session=_AS_WRITTEN)
    yield Candidate(label="work stealing", options=_on_cpu(TBB_PARTITIONER="AUTO"))
    yield Candidate(label="no snippets", options=_on_cpu(SNIPPETS_MODE="DISABLE"))
    if workload.hyper_threading:
        yield Candidate(label="hyper-threading", options=_on_cpu(ENABLE_HYPER_THREADING="YES"))
    yield Candidate(label="denormals as zero", options=_on_cpu(CPU_DENORMALS_OPTIMIZATION="YES"))


def _on_cpu(**properties: str) -> dict[str, object]:
    return {"load_config": {"CPU": properties}}
