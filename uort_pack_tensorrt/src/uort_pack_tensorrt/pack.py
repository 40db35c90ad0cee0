"""The TensorRT pack's description and hooks. Each hook hands over to `classic` or to `rtx`."""

from collections.abc import Iterable
from pathlib import Path

from uort.packs import (
    Availability,
    Candidate,
    Failure,
    Pack,
    Provider,
    Request,
    Setup,
    Workload,
    hookimpl,
)

from . import classic, cuda, rtx


@hookimpl
def uort_pack() -> Pack:
    """Describe the pack and its two providers."""
    return Pack(
        name=cuda.NAME, same_results_as="0.1.0", providers=(classic.provider(), rtx.provider())
    )


@hookimpl
def uort_availability(provider: Provider) -> Availability:
    """Check the provider's GPU, driver and libraries."""
    return rtx.availability() if provider.name == rtx.NAME else classic.availability()


@hookimpl
def uort_load(provider: Provider) -> None:
    """Load the provider's libraries."""
    (rtx.load if provider.name == rtx.NAME else classic.load)()


@hookimpl
def uort_configure(request: Request) -> Setup:
    """Turn the caller's options into the provider's set-up."""
    return (rtx.setup if request.provider.name == rtx.NAME else classic.setup)(request)


@hookimpl
def uort_compile_cache(request: Request, setup: Setup, folder: Path, filled: bool) -> Setup | None:
    """Have the provider keep its engines in the cache's folder."""
    if request.provider.name == rtx.NAME:
        return rtx.cached(setup, folder, filled=filled)
    return classic.cached(setup, folder)


@hookimpl
def uort_failure(error: Exception) -> Failure | None:
    """Explain an error from NVIDIA's libraries."""
    return cuda.failures.explain(error)


@hookimpl
def uort_candidates(provider: Provider, workload: Workload) -> Iterable[Candidate]:
    """Propose settings for `uort tune` to try."""
    return (rtx.candidates if provider.name == rtx.NAME else classic.candidates)(workload)
