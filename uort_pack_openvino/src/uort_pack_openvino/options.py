"""The options of `onnxruntime-openvino`, as the device properties that the plugin reads instead."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from uort.packs import Request, Setup, UsageError
from uort_pack_openvino import devices

Properties = dict[str, dict[str, Any]]

_PRECISION = "INFERENCE_PRECISION_HINT"
_HINTS = {"FP32": "f32", "FP16": "f16", "BF16": "bf16"}
_COUNTS = {"num_of_threads": "INFERENCE_NUM_THREADS", "num_streams": "NUM_STREAMS"}
_TRANSLATED = {"device_type", "device_id", "precision", "cache_dir", "model_priority", *_COUNTS}
_CONFIG_LIMIT = 1 << 20


def setup(request: Request) -> Setup:
    """The set-up for one session. What `load_config` says wins over the older options."""
    options = {key: value for key, value in request.options.items() if value not in (None, "")}
    device_type = str(options.get("device_type") or options.get("device_id") or "CPU")
    selection = devices.select("CPU" if device_type.isdecimal() else device_type, request.devices)
    if selection.precision:
        options.setdefault("precision", selection.precision)
    properties = _load_config(options.get("load_config", {}))
    for kind in selection.kinds:
        properties[kind] = {**_older(options, kind, request.threads), **properties.get(kind, {})}
    if selection.automatic:  # It reads no device's section but its own.
        sections = {kind: properties[kind] for kind in selection.kinds}
        properties["AUTO"] = {"DEVICE_PROPERTIES": sections, **properties.get("AUTO", {})}

    passed = {key: str(value) for key, value in options.items() if key not in _TRANSLATED}
    passed |= {"load_config": json.dumps(properties)}
    fixed = [f"{name}[{','.join(map(str, dims))}]" for name, dims in request.shapes.items() if dims]
    if fixed:
        passed.setdefault("reshape_input", ",".join(fixed))
    hints = {properties[kind].get(_PRECISION, "f16") for kind in selection.kinds}
    return Setup(
        options=passed,
        devices=selection.offers,
        precision="bfloat16" if "bf16" in hints else "float16" if "f16" in hints else "float32",
        on_cpu=set(selection.kinds) == {"CPU"},
    )


def names_a_cache(setup: Setup) -> bool:
    """Whether the caller gave OpenVINO a cache folder of their own."""
    return any(
        "CACHE_DIR" in device for device in json.loads(setup.options["load_config"]).values()
    )


def _older(options: Mapping[str, Any], kind: str, threads: int) -> dict[str, str]:
    properties: dict[str, str] = {}
    precision = str(options.get("precision", "")).upper()
    if precision not in ("", "ACCURACY", *_HINTS):
        raise UsageError(
            f"OpenVINO has no precision {precision!r}",
            "use FP32, FP16, BF16 or ACCURACY",
        )
    if precision == "ACCURACY":
        properties["EXECUTION_MODE_HINT"] = "ACCURACY"
    # Left alone, OpenVINO computes in bfloat16 on processors that have it.
    if kind == "CPU" or (kind == "GPU" and precision):
        properties[_PRECISION] = _HINTS.get(precision, "f32")
    for option, name in _COUNTS.items():
        count = str(options.get(option, 0))
        if not count.isdecimal():
            raise UsageError(f"OpenVINO's {option} must be a whole number, not {count!r}")
        if option == "num_of_threads":
            count = str(int(count) or threads) if kind == "CPU" else "0"
        if int(count) and kind != "NPU":
            properties[name] = count
    if "cache_dir" in options:
        properties["CACHE_DIR"] = str(Path(options["cache_dir"]).absolute())
    if "model_priority" in options and kind != "CPU":
        properties["MODEL_PRIORITY"] = str(options["model_priority"]).upper()
    return properties


def _load_config(given: object) -> Properties:
    """`load_config` as a mapping, as JSON text, or as the path of a JSON file."""
    try:
        if isinstance(given, str) and not given.lstrip().startswith("{"):
            with open(given, "rb") as file:
                given = json.loads(file.read(_CONFIG_LIMIT))
        elif isinstance(given, str):
            given = json.loads(given)
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"OpenVINO's load_config cannot be read: {error}") from error
    if not isinstance(given, Mapping) or not all(isinstance(v, Mapping) for v in given.values()):
        raise UsageError(
            "OpenVINO's load_config must map each device to its properties",
            'write it like {"CPU": {"NUM_STREAMS": "1"}}',
        )
    return {device: dict(properties) for device, properties in given.items()}
