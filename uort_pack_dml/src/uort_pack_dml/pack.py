"""The DirectML pack's description and hooks, which the core calls."""

import re
from collections.abc import Iterator
from pathlib import Path

import uort
from uort.hardware import dxgi
from uort.packs import (
    Availability,
    Candidate,
    Failure,
    Pack,
    Provider,
    ProviderError,
    Request,
    Setup,
    UsageError,
    Workload,
    hookimpl,
    install_command,
)
from uort_pack_dml import carried, copies, failures
from uort_pack_dml.weaknesses import WEAKNESSES

_CAPI = Path(carried.CAPI)
_CHOOSE_AN_ADAPTER = ("device_id", "performance_preference", "device_filter")
_SWITCH = {"true": "True", "1": "True", "false": "False", "0": "False", "": ""}
_VALUES = {
    "performance_preference": ("default", "high_performance", "minimum_power"),
    "device_filter": ("gpu",),  # This build has no support for NPUs.
    "disable_metacommands": ("True", "False", ""),
}
_IGNORED = {
    "enable_graph_capture": "for graph capture, which needs I/O binding, "
    "set the session config entry ep.dml.enable_graph_capture",
    "enable_dynamic_graph_fusion": "DirectML fuses a graph whose shapes are fixed",
}


@hookimpl
def uort_pack() -> Pack:
    """Describe the pack and its provider."""
    provider = Provider(
        name=copies.PROVIDER,
        short_name="dml",
        rank=300,
        list_rank=450,
        runtime="dml",
        upstream=True,
        exclusive=True,
        serial=True,
        weaknesses=WEAKNESSES,
        device_options=_CHOOSE_AN_ADAPTER,
    )
    return Pack(name="dml", same_results_as="0.1.0", providers=(provider,), library_dirs=(_CAPI,))


@hookimpl
def uort_availability() -> Availability:
    """Check that Windows lists a GPU, and that DirectML.dll is there."""
    if objection := carried.objection():
        return Availability(False, objection, "install the driver of a DirectX 12 GPU")
    if not (_CAPI / "DirectML.dll").is_file():
        fix = install_command("uort-pack-dml", reinstall=True)
        return Availability(False, f"DirectML.dll is missing from {_CAPI}", fix, unexpected=True)
    gpus = _gpus()
    alike = len({(gpu.name, gpu.driver) for gpu in gpus}) == 1
    kinds = gpus[:1] if alike else gpus
    return Availability(
        True,
        devices=tuple(f"device_id {gpu.device_id}: {gpu.name}" for gpu in gpus),
        versions={f"driver of device_id {gpu.device_id}": gpu.driver for gpu in kinds},
        alike=alike,
    )


@hookimpl
def uort_load() -> None:
    """Load the pack's own DirectML.dll."""
    # The runtime asks for it by name, and Windows has an older one of its own.
    uort.preload(_CAPI / "DirectML.dll")


@hookimpl
def uort_configure(request: Request) -> Setup:
    """Check the caller's options, choose the GPU, and set what DirectML requires of a session."""
    given = {str(name): str(value) for name, value in request.options.items()}
    notes = [f"{name} is ignored: {_IGNORED[name]}" for name in given if name in _IGNORED]
    options = {name: _checked(name, text) for name, text in given.items() if name not in _IGNORED}
    if options.get("device_id"):
        _check_device(options["device_id"])
    else:
        options.pop("device_id", None)
    if not options.keys() & _CHOOSE_AN_ADAPTER and _gpus() and not dxgi.has_dxcore():
        options["device_id"] = str(_gpus()[0].device_id)
    session: dict[str, bool | str] = {
        "execution_mode": "ORT_SEQUENTIAL",
        "enable_mem_pattern": False,
    }
    return Setup(options=options, session=session, notes=tuple(notes))


@hookimpl
def uort_failure(error: Exception) -> Failure | None:
    """Explain an error from DirectML."""
    return failures.explain(error)


@hookimpl
def uort_candidates(workload: Workload) -> Iterator[Candidate]:
    """Propose settings, and the other GPUs, for `uort tune` to try."""
    if workload.dynamic:  # DirectML fuses a graph into one operator only if its shapes are known.
        yield Candidate(label="fixed shapes", fixed_shapes=True)
    for gpu in _gpus()[1:]:
        yield Candidate(label=gpu.name, options={"device_id": gpu.device_id})
    yield Candidate(label="spinning", config={"ep.dml.enable_cpu_sync_spinning": "1"})
    yield Candidate(label="no metacommands", options={"disable_metacommands": True})


def _gpus() -> list[dxgi.Adapter]:
    return [adapter for adapter in dxgi.adapters() if not adapter.software]


def _checked(name: str, text: str) -> str:
    """Return an option's value as the provider reads it.

    Raises UsageError for one that it refuses.
    """
    if name == "disable_metacommands":
        text = _SWITCH.get(text.lower(), text)
    if name in _VALUES and text not in _VALUES[name]:
        raise UsageError(f"{name} is {text!r}", f"give {' or '.join(filter(None, _VALUES[name]))}")
    return text


def _check_device(asked: str) -> None:
    if not re.fullmatch(r"-?[0-9]{1,9}", asked):
        raise UsageError(f"device_id is {asked!r}", "give a whole number, counting adapters from 0")
    if int(asked) not in (gpu.device_id for gpu in _gpus()):
        listed = "; ".join(f"{gpu.device_id} is {gpu.name}" for gpu in sorted(_gpus()))
        reason = f"there is no GPU with device_id {asked}: {listed}"
        raise ProviderError(reason, "correct device_id, or leave it out to get the fastest GPU")
