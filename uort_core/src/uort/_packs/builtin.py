"""The core's own pack: the CPU provider, and any others that the stock build includes."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

from uort._packs import defaults, known, runtimes
from uort._packs.contract import (
    CPU,
    Candidate,
    Pack,
    Provider,
    Request,
    Setup,
    Workload,
    hookimpl,
)
from uort._upstream import binding

_NO_SPINNING = Candidate(label="no spinning", config={"session.intra_op.allow_spinning": "0"})


@hookimpl
def uort_pack() -> Pack:
    """Describe the providers that are compiled into the runtime."""
    # The accelerators in a pack's own runtime belong to packs, which know what each one needs.
    stock = runtimes.loaded().name == runtimes.STOCK
    plugins = defaults.plugin_names()
    names = (name for name in binding.providers() if name not in (CPU, *plugins))
    # The one that is never chosen by itself is in every build, and belongs to no pack.
    others = [p for p in map(_provider, names) if stock or not p.automatic]
    cpu = Provider(name=CPU, short_name="cpu", rank=1000, upstream=True, on_cpu=True)
    return Pack(name="onnxruntime", providers=(*others, cpu))


@hookimpl
def uort_configure(request: Request) -> Setup | None:
    """Pass the caller's options on, with what is known of the provider added."""
    if request.provider.name != CPU:
        traits = known.BUILT_IN.get(request.provider.name)
        return traits.configure(request.options) if traits else None
    return Setup(options={key: str(value) for key, value in request.options.items()}, on_cpu=True)


@hookimpl
def uort_compile_cache(request: Request, setup: Setup, folder: Path, filled: bool) -> Setup | None:
    """Save or load the CPU provider's optimised graph, or use another provider's own cache."""
    if request.provider.name != CPU:
        return known.BUILT_IN.get(request.provider.name, known.Traits()).cached(setup, folder)
    optimised = folder / "model.onnx"
    # The runtime warns about its own saved graph, such as that it suits only this processor.
    session = {**setup.session, "log_severity_level": 3}
    if filled:
        session["graph_optimization_level"] = "ORT_DISABLE_ALL"
        return dataclasses.replace(setup, model=optimised, session=session)
    session["log_severity_level"] = 4  # A failure here is tried again without the cache.
    session["optimized_model_filepath"] = str(optimised)
    # The weights go in a file of their own, as the kernels want them, so that they can be mapped.
    weights = {
        "session.optimized_model_external_initializers_file_name": "weights.bin",
        "session.save_external_prepacked_constant_initializers": "1",
    }
    return dataclasses.replace(setup, session=session, config={**setup.config, **weights})


@hookimpl
def uort_candidates(provider: Provider, workload: Workload) -> Iterator[Candidate]:
    """Propose settings of the CPU provider for `uort tune` to try."""
    if provider.name != CPU:
        return
    if workload.callers > 1 and workload.cpus > 1:
        share = max(1, workload.cpus // workload.callers)
        yield Candidate(label=_threads(share), session={"intra_op_num_threads": share})
        yield _NO_SPINNING
    if workload.dynamic:
        yield Candidate(label="fixed shapes", fixed_shapes=True)
    for form in ("dynamic int8", "8-bit weights", "static int8"):
        yield Candidate(label=form, form=form)
    for threads in sorted({1, workload.cpus // 2, workload.cpus} - {0}, reverse=True):
        if workload.callers == 1 and (threads < workload.cpus or workload.cpus > 2):
            yield Candidate(label=_threads(threads), session={"intra_op_num_threads": threads})
    yield Candidate(
        label="no layout change", session={"graph_optimization_level": "ORT_ENABLE_EXTENDED"}
    )
    yield Candidate(label="denormals as zero", config={"session.set_denormal_as_zero": "1"})
    if workload.cpus > 1:
        yield Candidate(label="dynamic blocks", config={"session.dynamic_block_base": "4"})
    if workload.callers == 1 and workload.cpus > 1:
        yield _NO_SPINNING


def _threads(count: int) -> str:
    return f"{count} thread{'s' * (count > 1)}"


def _provider(name: str) -> Provider:
    short_name = name.removesuffix("ExecutionProvider").lower()
    traits = known.BUILT_IN.get(name, known.Traits())
    return traits.describe(Provider(name=name, short_name=short_name, rank=600, upstream=True))
