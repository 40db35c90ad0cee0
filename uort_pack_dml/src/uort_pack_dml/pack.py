"""The pack's record and hooks."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import uort
from uort.packs import (
    Availability,
    Candidate,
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
from uort_pack_dml import carried, dxgi
from uort_pack_dml.weaknesses import WEAKNESSES

_CAPI = Path(carried.CAPI)
_CHOOSE_AN_ADAPTER = ("device_id", "performance_preference", "device_filter")
_SWITCHES = ("disable_metacommands", "enable_graph_capture", "enable_dynamic_graph_fusion")


@hookimpl
def uort_pack() -> Pack:
    provider = Provider(
        name="DmlExecutionProvider",
        short_name="dml",
        rank=300,
        list_rank=450,
        runtime="dml",
        exclusive=True,
        serial=True,
        weaknesses=WEAKNESSES,
        device_options=_CHOOSE_AN_ADAPTER,
    )
    return Pack(name="dml", providers=(provider,), library_dirs=(_CAPI,))


@hookimpl
def uort_availability() -> Availability:
    if objection := carried.objection():
        return Availability(False, objection, "install the driver of a DirectX 12 GPU")
    if not (_CAPI / "DirectML.dll").is_file():
        fix = install_command("uort-pack-dml", reinstall=True)
        return Availability(False, f"DirectML.dll is missing from {_CAPI}", fix)
    return Availability(
        True,
        devices=tuple(f"device_id {gpu.device_id}: {gpu.name}" for gpu in _gpus()),
        versions={f"driver of device_id {gpu.device_id}": gpu.driver for gpu in _gpus()},
    )


@hookimpl
def uort_load() -> None:
    # The runtime asks for it by name, and Windows has an older one of its own.
    uort.preload(_CAPI / "DirectML.dll")


@hookimpl
def uort_configure(request: Request) -> Setup:
    options = {str(name): _text(name, value) for name, value in request.options.items()}
    if "device_id" in options:
        _check_device(options["device_id"])
    elif not options.keys() & _CHOOSE_AN_ADAPTER and _gpus():
        options["device_id"] = str(_gpus()[0].device_id)
    session: dict[str, bool | str] = {
        "execution_mode": "ORT_SEQUENTIAL",
        "enable_mem_pattern": False,
    }
    return Setup(options=options, session=session)


@hookimpl
def uort_candidates(workload: Workload) -> Iterator[Candidate]:
    if workload.dynamic:  # DirectML fuses a graph into one operator only if its shapes are known.
        yield Candidate(label="fixed shapes", fixed_shapes=True)
    for gpu in _gpus()[1:]:
        yield Candidate(label=gpu.name, options={"device_id": gpu.device_id})
    yield Candidate(label="spinning", config={"ep.dml.enable_cpu_sync_spinning": "1"})
    yield Candidate(label="no metacommands", options={"disable_metacommands": True})


def _gpus() -> list[dxgi.Adapter]:
    return [adapter for adapter in dxgi.adapters() if not adapter.software]


def _text(name: str, value: Any) -> str:
    """The provider reads a switch as `True` or `False` alone."""
    digits = {"1": "True", "0": "False"} if name in _SWITCHES else {}
    return digits.get(str(value), str(value))


def _check_device(asked: str) -> None:
    if not (asked.isascii() and asked.isdigit() and len(asked) < 10):
        raise UsageError(f"device_id is {asked!r}", "give a whole number, counting adapters from 0")
    if int(asked) not in (gpu.device_id for gpu in _gpus()):
        listed = "; ".join(f"{gpu.device_id} is {gpu.name}" for gpu in sorted(_gpus()))
        reason = f"there is no GPU with device_id {asked}: {listed}"
        raise ProviderError(reason, "correct device_id, or leave it out to get the fastest GPU")
