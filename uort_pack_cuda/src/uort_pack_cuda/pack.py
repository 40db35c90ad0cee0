"""The CUDA pack's description and hooks, which the core calls."""

from collections.abc import Iterator

from uort.packs import (
    Availability,
    Candidate,
    Failure,
    Finding,
    Pack,
    Provider,
    ProviderError,
    Request,
    Setup,
    Workload,
    hookimpl,
)

from . import build, devices, failures, libraries, options

NAME = "CUDAExecutionProvider"


@hookimpl
def uort_pack() -> Pack:
    """Describe the pack and its provider."""
    provider = Provider(
        name=NAME,
        short_name="cuda",
        rank=200,
        runtime=build.NAME,
        upstream=True,
        device_group=devices.GROUP,
        variables=devices.VARIABLES,
        precision_options=("use_tf32",),
        process_options=(
            "user_compute_stream",
            *("gpu_external_alloc", "gpu_external_free", "gpu_external_empty_cache"),
        ),
    )
    return Pack(name=build.NAME, same_results_as="0.1.0", providers=(provider,))


@hookimpl
def uort_availability() -> Availability:
    """Check the driver, the GPUs and NVIDIA's libraries, without starting CUDA."""
    try:
        return devices.availability(devices.Demand())
    except ProviderError as error:
        return Availability(False, error.reason, error.fix, unexpected=devices.are_expected())


@hookimpl
def uort_load() -> None:
    """Load NVIDIA's libraries."""
    libraries.load()


@hookimpl
def uort_configure(request: Request) -> Setup:
    """Choose the GPU, and pass the caller's options on as text."""
    chosen = devices.select(request.options, devices.Demand())
    given = {str(name): options.text(value) for name, value in request.options.items()}
    tf32 = options.switch("use_tf32", given.get("use_tf32", True)) and chosen.gpu.capability >= 80
    return Setup(options=given | chosen.options, precision="tf32" if tf32 else "float32")


@hookimpl
def uort_failure(error: Exception) -> Failure | None:
    """Explain an error from NVIDIA's libraries."""
    return failures.explain(error)


@hookimpl
def uort_candidates(workload: Workload) -> Iterator[Candidate]:
    """Propose settings for `uort tune` to try."""
    # The default search times every algorithm again for each new shape.
    yield Candidate(label="heuristic convolutions", options={"cudnn_conv_algo_search": "HEURISTIC"})
    yield Candidate(label="channels last", options={"prefer_nhwc": True})
    if workload.dynamic:
        yield Candidate(label="fixed shapes", fixed_shapes=True)
    yield Candidate(label="1-D convolutions as rows", options={"cudnn_conv1d_pad_to_nc1d": True})
    yield Candidate(label="one stream", options={"use_ep_level_unified_stream": True})


@hookimpl
def uort_diagnose() -> Iterator[Finding]:
    """Report faults in the driver, cuDNN and PyTorch to `uort doctor`."""
    from . import diagnosis

    return diagnosis.findings()
