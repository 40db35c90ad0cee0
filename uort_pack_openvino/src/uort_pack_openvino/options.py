"""Translates the options of `onnxruntime-openvino` into the device properties of the plugin."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from uort.packs import Request, Setup, UsageError
from uort_pack_openvino import devices, precision, processor

Properties = dict[str, dict[str, Any]]

_COUNTS = {"num_of_threads": "INFERENCE_NUM_THREADS", "num_streams": "NUM_STREAMS"}
_TRANSLATED = {"device_type", "device_id", "precision", "cache_dir", "model_priority", *_COUNTS}
_SECTIONS = "DEVICE_PROPERTIES"  # Where AUTO keeps each device's properties.
_STARTS_ON_CPU = "ENABLE_STARTUP_FALLBACK"
_CONFIG_LIMIT = 1 << 20
# Kernels are compiled for each input shape. By default a model keeps 5,000 of each kind, and oneDNN
# 1,024 for the process. It reads its variable once, when OpenVINO compiles the first of them.
_KERNELS_KEPT = "100"
_VARIABLES = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "256"}
# Left alone, OpenVINO pins its threads and the caller's, so that processes pile up on one core.
_CPU_DEFAULTS = {"CPU_RUNTIME_CACHE_CAPACITY": _KERNELS_KEPT, "ENABLE_CPU_PINNING": "NO"}


def setup(request: Request) -> Setup:
    """Make the set-up for one session. What `load_config` says wins over the older options."""
    options = {key: value for key, value in request.options.items() if value not in (None, "")}
    device_type, device_id = (str(options.get(key, "")) for key in ("device_type", "device_id"))
    selection = devices.select(device_type, device_id, request.devices)
    asked = str(options.get("precision", selection.precision or "")).upper()
    offers = precision.able(selection.offers, asked)
    given = _load_config(options.get("load_config", {}))
    automatic = given.get("AUTO", {}) if selection.automatic else {}
    # OpenVINO's own text form of these sections is passed on as it is.
    if isinstance(automatic.get(_SECTIONS), Mapping):
        given |= _load_config(automatic.pop(_SECTIONS))

    sections: Properties = {}  # The plugin reads only the one with the device's exact name.
    notes, precisions = list(selection.notes), set()
    for offer in offers:
        kind = devices.kind(offer)
        section = precision.properties(kind, asked) | _older(options, kind, request.threads)
        for spelling in devices.spellings(offer):
            section |= given.get(spelling, {})
        sections[devices.name(offer)] = section
        used, note = precision.computed(offer, automatic | section)
        precisions.add(used)
        notes.append(note)
        if kind == "CPU" and offer.device.vendor_id != processor.INTEL:
            notes.append(processor.UNSUPPORTED)
    if offers != selection.offers:
        notes.append(f"the NPU is left out, because it cannot compute in {asked}")
    properties = given | sections
    if selection.automatic:
        # Left alone, AUTO answers from the CPU while a GPU compiles, so the first check would
        # pass a device that has not computed anything yet.
        properties["AUTO"] = {_SECTIONS: sections, _STARTS_ON_CPU: "NO"} | automatic

    passed = {key: str(value) for key, value in options.items() if key not in _TRANSLATED}
    passed |= {"load_config": json.dumps(properties)}
    fixed = [f"{name}[{','.join(map(str, dims))}]" for name, dims in request.shapes.items() if dims]
    if fixed:
        passed.setdefault("reshape_input", ",".join(fixed))
    return Setup(
        options=passed,
        variables=_VARIABLES,
        devices=offers,
        precision=min(precisions, key=precision.LOWEST_FIRST.index),
        on_cpu=sections.keys() == {"CPU"},
        notes=tuple(filter(None, notes)),
    )


def path(file: Path) -> str:
    """Spell a path for the plugin, which takes it as UTF-8 whatever the locale is."""
    return os.fsencode(file.absolute()).decode(errors="surrogateescape")


def names_a_cache(setup: Setup) -> bool:
    """Say whether the caller gave OpenVINO a cache folder of their own."""
    return any(
        "CACHE_DIR" in device for device in json.loads(setup.options["load_config"]).values()
    )


def _older(options: Mapping[str, Any], kind: str, threads: int) -> dict[str, str]:
    properties = dict(_CPU_DEFAULTS) if kind == "CPU" else {}
    for option, name in _COUNTS.items():
        count = str(options.get(option, 0))
        if not count.isdecimal():
            raise UsageError(f"OpenVINO's {option} must be a whole number, not {count!r}")
        if option == "num_of_threads":
            count = str(int(count) or threads) if kind == "CPU" else "0"
        if int(count) and kind != "NPU":
            properties[name] = count
    if "cache_dir" in options:
        properties["CACHE_DIR"] = path(Path(options["cache_dir"]))
    if "model_priority" in options and kind != "CPU":
        properties["MODEL_PRIORITY"] = str(options["model_priority"]).upper()
    return properties


def _load_config(given: object) -> Properties:
    """Read `load_config`, which is a mapping, JSON text, or the path of a JSON file."""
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
