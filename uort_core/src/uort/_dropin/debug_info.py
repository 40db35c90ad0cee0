"""Adds UORT's runtime and packs to what `onnxruntime.print_debug_info()` prints."""

import functools
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from uort._host import system
from uort._packs import runtimes
from uort._version import __version__


def extend(onnxruntime: ModuleType) -> None:
    """Make `print_debug_info` end with the runtime, the packs and their providers."""
    upstream = getattr(onnxruntime, "print_debug_info", None)
    if upstream is None or hasattr(upstream, "__wrapped__"):
        return

    @functools.wraps(upstream)
    def print_debug_info(*args: Any, **kwargs: Any) -> None:
        upstream(*args, **kwargs)
        print(system.printable("\n".join(_lines())))

    vars(onnxruntime)["print_debug_info"] = print_debug_info


def _lines() -> Iterator[str]:
    from uort._packs.registry import Registry

    runtime, registry = runtimes.loaded(), Registry()
    stock = "" if runtime.name == runtimes.STOCK else f" (stock is {runtime.stock_version})"
    yield f"\nUORT version: {__version__}"
    yield f"Runtime: {runtime.name} {runtime.version}{stock}: {runtime.reason}"
    yield f"\nUORT packs:{'' if registry.packs or registry.set_aside else ' none'}"
    for pack in registry.packs:
        yield f"{pack.origin.distribution}=={pack.origin.version}"
        for provider in pack.pack.providers:
            state = pack.availability(provider)
            detail = ", ".join(state.devices) if state.available else state.reason
            words = ["available" if state.available else "not available", detail]
            yield f"  {provider.name}: {': '.join(filter(None, words))}"
    for aside in registry.set_aside:
        yield f"{aside.name}: set aside: {aside.reason}"
