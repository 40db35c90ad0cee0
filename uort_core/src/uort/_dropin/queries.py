"""Answers ONNX Runtime's questions about providers and devices, with the packs included.

`patch.py` forwards the program's calls here, each with the original function as `stock`.
"""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

from uort._dropin import offered
from uort._errors import ProviderError, UortError
from uort._packs import defaults, loaded, runtimes
from uort._packs.contract import Request
from uort._packs.registry import Registry
from uort._sessions.api import backends_of
from uort._sessions.reporter import warn_program

_warned_of: set[str] = set()


def available_providers(stock: Callable[[], list[str]]) -> list[str]:
    """Return the available providers, best first, with any that the program registered itself."""
    registry = backends_of(None).registry
    *best, cpu = registry.available()
    if not loaded.in_a_hook():
        _warn_of_broken_packs(registry)
    plugins = defaults.plugin_names()
    own = [name for name in stock() if name in plugins and not registry.has(name.partition(".")[0])]
    return offered.offer([*best, *own, cpu])


def pack_query(name: str) -> Callable[[], Any] | None:
    """Return the function of this name that a pack adds to the runtime's C++ module, if any."""
    packs = backends_of(None).registry.packs
    return next((each.pack.queries[name] for each in packs if name in each.pack.queries), None)


def ep_devices(stock: Callable[[], list[Any]]) -> list[Any]:
    """Return every device, those of the plugin packs included."""
    _register_plugins()
    return stock()


def unless_registered(stock: Callable[..., None], name: str, *args: Any) -> None:
    """Register or unregister a plugin for the program, unless UORT has registered that provider."""
    if name not in defaults.registered:
        stock(name, *args)


def set_policy(stock: Callable[..., None], *args: Any, **kwargs: Any) -> None:
    """Let a selection policy choose among the plugin packs' devices too."""
    _register_plugins()
    stock(*args, **kwargs)


def add_provider(
    stock: Callable[..., None], options: Any, name: str, provider_options: Mapping[str, Any]
) -> None:
    """Do `SessionOptions.add_provider` for a pack's provider too, as `ModelCompiler` needs."""
    from uort._backends import probes

    backends = backends_of(None)
    registry = backends.registry
    if not registry.has(name) or registry.is_builtin(name):
        stock(options, name, provider_options)
        return
    provider = registry.provider(name)
    if provider.runtime not in (None, runtimes.loaded().name):
        raise ProviderError(
            f"{name} is not part of the runtime in this process",
            f"set UORT_RUNTIME={provider.runtime}",
        )
    probes.prove(backends, name, provider_options)
    threads = options.intra_op_num_threads
    request = Request(provider=provider, options=provider_options, threads=threads)
    setup = registry.owner(name).configure(request)
    if provider.plugin is None:
        stock(options, name, dict(setup.options))
    else:
        options.add_provider_for_devices(list(setup.devices), dict(setup.options))


def _warn_of_broken_packs(registry: Registry) -> None:
    """Say once why a pack is missing from the list, or the program would run on without it."""
    faults = [(f"the {pack.name} pack", pack.reason, pack.fix) for pack in registry.set_aside]
    choice = runtimes.imported()
    reported_at_import = {pack.name for _, pack in choice.faults if pack} if choice else set()
    for provider in registry.providers():
        found = registry.availability(provider.name)
        is_reported = provider.runtime in reported_at_import or registry.owner(provider.name).fault
        if found.unexpected and not is_reported:
            faults.append((provider.name, found.reason, found.fix))
    for subject, reason, fix in faults:
        if subject not in _warned_of:
            _warned_of.add(subject)
            warn_program(str(UortError(f"UORT cannot use {subject}: {reason}", fix)))


def _register_plugins() -> None:
    from uort._backends import probes

    backends = backends_of(None)
    if not loaded.in_a_hook():
        for provider in backends.registry.providers():
            if provider.plugin is not None:
                with contextlib.suppress(ProviderError):  # `uort doctor` gives the reason.
                    probes.prove(backends, provider.name)
                    backends.registry.owner(provider.name).load(provider)
