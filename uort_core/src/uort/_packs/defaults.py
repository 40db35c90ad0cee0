"""The default for each hook that a pack does not implement, and the registering of plugins."""

import dataclasses
from collections.abc import Iterable
from typing import Any

from uort._errors import ProviderError
from uort._host import binaries, paths
from uort._packs.contract import (
    Availability,
    Candidate,
    Finding,
    Provider,
    Request,
    Setup,
    hookimpl,
)
from uort._upstream import binding

# ONNX Runtime can crash after a plugin is unregistered, so each is registered once and for good.
registered: set[str] = set()


def register(provider: Provider) -> None:
    """Register the provider's plugin library with the runtime, unless it is there already."""
    if provider.plugin is None or provider.name in registered:
        return
    if problem := binaries.defect(provider.plugin):
        raise ProviderError(problem, "run `uort doctor`")
    if not plugin_devices(provider):  # The program may have registered its own copy.
        try:
            binding.register_library(provider.name, paths.narrow(provider.plugin))
        except Exception as error:
            raise ProviderError(
                f"its library will not load: {error}", "run `uort doctor`"
            ) from error
        registered.add(provider.name)


def plugin_devices(provider: Provider) -> tuple[Any, ...]:
    """Return a plugin's `OrtEpDevice`s, including its meta-devices such as `NAME.AUTO`."""
    if provider.plugin is None:
        return ()
    offered = binding.ep_devices()
    return tuple(device for device in offered if device.ep_name.partition(".")[0] == provider.name)


def plugin_names() -> set[str]:
    """Return the providers of every registered plugin, whoever registered it."""
    offered = binding.ep_devices()
    return {device.ep_name for device in offered if "library_path" in device.ep_metadata}


def with_device(request: Request, setup: Setup) -> Setup:
    """Return the set-up, with a plugin's first device filled in if the pack chose none."""
    if request.provider.plugin is None or setup.devices:
        return setup
    if not request.devices:
        raise ProviderError("its library found no device that it supports", "run `uort doctor`")
    return dataclasses.replace(setup, devices=request.devices[:1])


@hookimpl(trylast=True)
def uort_availability(provider: Provider) -> Availability:
    """Report the provider as available, unless its plugin's file is damaged."""
    if provider.plugin is not None and (problem := binaries.defect(provider.plugin)):
        return Availability(False, problem, "reinstall the pack")
    return Availability(True)


@hookimpl(trylast=True)
def uort_load(provider: Provider) -> None:
    """Register the provider's plugin, if it has one."""
    register(provider)


@hookimpl(trylast=True)
def uort_configure(request: Request) -> Setup:
    """Pass the caller's options on as text."""
    return Setup(options={str(key): str(value) for key, value in request.options.items()})


@hookimpl(trylast=True)
def uort_candidates() -> Iterable[Candidate]:
    """Propose nothing to tune."""
    return ()


@hookimpl(trylast=True)
def uort_diagnose() -> Iterable[Finding]:
    """Report nothing to the doctor."""
    return ()
