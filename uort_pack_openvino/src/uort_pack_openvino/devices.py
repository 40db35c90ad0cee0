"""From a `device_type` such as `GPU.1` or `AUTO:GPU,CPU` to the plugin's devices."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from uort.packs import ProviderError, UsageError

_DEVICE = r"(?:CPU|NPU|GPU)(?:\.\d+)?"
_TYPE = re.compile(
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

    @property
    def kinds(self) -> list[str]:
        """`CPU`, `GPU` or `NPU`, for each device."""
        return [name(offer).partition(".")[0] for offer in self.offers]


def name(offer: Any) -> str:
    """OpenVINO's name for the device behind an `OrtEpDevice`."""
    return str(offer.ep_metadata.get("ov_device", ""))


def select(device_type: str, offers: Sequence[Any]) -> Selection:
    """Raises UsageError for a misspelt `device_type`, and ProviderError for an absent device."""
    match = _TYPE.fullmatch(device_type.upper().replace(" ", ""))
    if match is None:
        raise UsageError(
            f"OpenVINO has no device_type {device_type!r}", "use CPU, GPU, GPU.0, NPU or AUTO"
        )
    automatic = match["one"] is None
    pool = [offer for offer in offers if offer.ep_name.endswith(".AUTO") == automatic]
    if match["one"]:
        found = _matching(match["one"], pool)[:1]
    elif match["several"]:
        found = [offer for one in match["several"].split(",") for offer in _matching(one, pool)]
    else:
        found = pool
    if found:
        return Selection(tuple(found), automatic, match["precision"])
    if not offers:
        raise ProviderError("OpenVINO found no device at all", "run `uort doctor`")
    here = ", ".join(sorted({name(offer) for offer in offers}))
    raise ProviderError(f"OpenVINO found no {device_type} device, only {here}", _DRIVER_FIX)


def _matching(wanted: str, offers: Sequence[Any]) -> list[Any]:
    # A machine's only GPU is named `GPU`, and the first of several `GPU.0`.
    return [
        offer
        for offer in offers
        if wanted in (name(offer), name(offer).partition(".")[0], f"{name(offer)}.0")
    ]
