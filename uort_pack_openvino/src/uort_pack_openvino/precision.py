"""Decides what precision to ask a device for, and says what it then really computes in."""

from collections.abc import Mapping
from typing import Any, Literal

from uort.packs import ProviderError, UsageError
from uort_pack_openvino import devices

Precision = Literal["bfloat16", "float16", "float32"]
LOWEST_FIRST: tuple[Precision, ...] = ("bfloat16", "float16", "float32")

_HINT = "INFERENCE_PRECISION_HINT"
_HINTS = {"FP32": "f32", "FP16": "f16", "BF16": "bf16"}


def able(offers: tuple[Any, ...], asked: str) -> tuple[Any, ...]:
    """Keep the devices that can honour the `precision` option. Raises ProviderError if none can."""
    if asked not in ("", "ACCURACY", *_HINTS):
        raise UsageError(f"OpenVINO has no precision {asked!r}", "use FP32, FP16, BF16 or ACCURACY")
    if asked in ("FP32", "BF16"):
        offers = tuple(offer for offer in offers if devices.kind(offer) != "NPU")
    if not offers:
        raise ProviderError(
            f"the NPU computes in float16, not in {asked}", "leave out precision, or use a GPU"
        )
    return offers


def properties(kind: str, asked: str) -> dict[str, str]:
    """Return the device properties for the `precision` option."""
    found = {"EXECUTION_MODE_HINT": "ACCURACY"} if asked == "ACCURACY" else {}
    # Left alone, OpenVINO computes in bfloat16 on processors that have it.
    if kind == "CPU" or (kind == "GPU" and asked):
        found[_HINT] = _HINTS.get(asked, "f32")
    return found


def computed(offer: Any, section: Mapping[str, Any]) -> tuple[Precision, str]:
    """Return a device's precision under these properties, and a note if they ask for another."""
    hint = str(section.get(_HINT, "f16")).lower().replace("fp", "f")
    kind, has = devices.kind(offer), devices.capabilities(offer)
    if kind == "NPU":
        exact = hint == "f32" or section.get("EXECUTION_MODE_HINT") == "ACCURACY"
        return "float16", "the NPU computes in float16, whatever precision is asked for" * exact
    if kind == "CPU" and hint == "f16" and "FP16" not in has:
        # OpenVINO drops the hint without a word, and keeps its own default.
        used: Precision = "bfloat16" if "BF16" in has else "float32"
        return used, f"this processor has no float16 arithmetic, so OpenVINO computes in {used}"
    if kind == "CPU" and hint == "bf16" and "BF16" not in has:
        note = "this processor has no bfloat16 arithmetic, so OpenVINO emulates it or uses float32"
        return "bfloat16", note
    return "bfloat16" if hint == "bf16" else "float16" if hint == "f16" else "float32", ""
