"""Turns a `device_type`, such as `GPU.1` or `AUTO:GPU,CPU`, into the plugin's devices.

An "offer" is one of the plugin's `OrtEpDevice`s.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from uort.packs import ProviderError, UsageError

_DEVICE = r"(?:CPU|NPU|GPU)(?:\.\d+)?"
_TYPE = (
    rf"(?:(?P<one>{_DEVICE})(?:_(?P<precision>FP32|FP16))?"
    rf"|(?:AUTO|MULTI|HETERO)(?::(?P<several>{_DEVICE}(?:,{_DEVICE})*))?)"
)
_DRIVER_FIX = "install Intel's driver for it, or pass a device_type that is here"


class Selection(NamedTuple):
    """The devices for one session."""

    offers: tuple[Any, ...]
    automatic: bool
    """Whether OpenVINO chooses among them."""
    precision: str | None
    """From an older spelling such as `GPU_FP16`."""
    notes: tuple[str, ...]


def name(offer: Any) -> str:
    """Return OpenVINO's name for the device behind an `OrtEpDevice`."""
    return str(offer.ep_metadata.get("ov_device", ""))


def kind(offer: Any) -> str:
    """Return a device's kind: `CPU`, `GPU` or `NPU`."""
    return name(offer).partition(".")[0]


def spellings(offer: Any) -> tuple[str, ...]:
    """Return the names that mean this device, the most exact last."""
    # A machine's only GPU is named `GPU`, and the first of several `GPU.0`.
    return kind(offer), name(offer) if "." in name(offer) else f"{name(offer)}.0"


def capabilities(offer: Any) -> list[str]:
    """List a device's capabilities, which include its number types, such as `BF16`."""
    return str(offer.ep_metadata.get("OPTIMIZATION_CAPABILITIES", "")).split()


def available_ids() -> list[str]:
    """List OpenVINO's names for the devices that it can use here, such as `CPU` and `GPU.1`."""
    import onnxruntime

    offers = onnxruntime.get_ep_devices()
    return sorted({name(offer) for offer in offers if offer.ep_name == "OpenVINOExecutionProvider"})


def select(device_type: str, device_id: str, offers: Sequence[Any]) -> Selection:
    """Choose the devices that the options `device_type` and `device_id` ask for.

    Either option may be empty. `device_id` is a number, or an older form of `device_type`.

    Raises UsageError for a misspelling or a contradiction, and ProviderError for an absent device.
    """
    device_type = device_type or (device_id if device_id and not device_id.isdecimal() else "CPU")
    match = re.fullmatch(_TYPE, device_type.upper().replace(" ", ""))
    if match is None:
        raise UsageError(
            f"OpenVINO has no device_type {device_type!r}", "use CPU, GPU, GPU.0, NPU or AUTO"
        )
    one, notes = match["one"], []
    if device_id not in ("", device_type):
        if one and one.startswith(("GPU", "NPU")):
            one = _narrowed(one, device_id)
        elif device_id.upper() not in ("0", match[0], one):
            notes.append(f"device_id={device_id} has no effect with device_type={match[0]}")
    pool = [offer for offer in offers if offer.ep_name.endswith(".AUTO") == (one is None)]
    if wanted := one or match["several"]:
        pool = [offer for each in wanted.split(",") for offer in pool if each in spellings(offer)]
    if pool:
        return Selection(tuple(pool[:1] if one else pool), not one, match["precision"], (*notes,))
    if not offers:
        raise ProviderError("OpenVINO found no device at all", "run `uort doctor`")
    here = ", ".join(sorted({name(offer) for offer in offers}))
    raise ProviderError(f"OpenVINO found no {one or device_type} device, only {here}", _DRIVER_FIX)


def _narrowed(device: str, device_id: str) -> str:
    """Return the one device that both options name, such as `GPU.1` for `GPU` and `1`."""
    family = device.partition(".")[0]
    exact = f"{family}.{int(device_id)}" if device_id.isdecimal() else device_id.upper()
    if exact == family:
        return device
    if exact.partition(".")[0] != family or device not in (family, exact):
        raise UsageError(
            f"OpenVINO's device_type {device!r} and device_id {device_id!r} are different devices",
            "leave out device_id",
        )
    return exact
