"""The pack's record and hooks. Each hook hands over to the module of the provider in question."""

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
    return Pack(
        name=cuda.NAME, same_results_as="0.1.0", providers=(classic.provider(), rtx.provider())
    )


@hookimpl
def uort_availability(provider: Provider) -> Availability:
    return rtx.availability() if provider.name == rtx.NAME else classic.availability()


@hookimpl
def uort_load(provider: Provider) -> None:
    (rtx.load if provider.name == rtx.NAME else classic.load)()


@hookimpl
def uort_configure(request: Request) -> Setup:
    return (rtx.setup if request.provider.name == rtx.NAME else classic.setup)(request)


@hookimpl
def uort_compile_cache(request: Request, setup: Setup, folder: Path, filled: bool) -> Setup | None:
    if request.provider.name == rtx.NAME:
        return rtx.cached(setup, folder, filled=filled)
    return classic.cached(setup, folder)


@hookimpl
def uort_failure(error: Exception) -> Failure | None:
    return cuda.failures.explain(error)


@hookimpl
def uort_candidates(provider: Provider, workload: Workload) -> Iterable[Candidate]:
    return (rtx.candidates if provider.name == rtx.NAME else classic.candidates)(workload)
