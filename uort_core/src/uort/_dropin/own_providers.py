"""Reads the providers that a program has chosen through its `SessionOptions`.

`add_provider`, `add_provider_for_devices` and a selection policy can all reach a pack's provider.
Read as a list, they get the guards and the checks that any other named provider has.
"""

from typing import Any

import onnxruntime

from uort._backends import description
from uort._model import samples
from uort._packs.registry import Registry
from uort._upstream import binding, recording, sessions

Listed = list[tuple[str, dict[str, Any]]]


def as_list(registry: Registry, options: Any) -> Listed | None:
    """Return the options' providers as a list for `InferenceSession`, if one can say the same."""
    listed: Listed = []
    for name, args, kwargs in recording.provider_choices(options):
        given: list[Any] = [*args, *kwargs.values()]
        if name == "add_provider":
            listed.append((given[0], dict(given[1])))
            continue
        if name == "add_provider_for_devices":
            devices, settings = list(given[0]), dict(given[1])
        else:
            devices, settings = _picked_by_policy(name, args, kwargs), {}
        if not (entry := _entry_for(registry, devices, settings)):
            return None
        listed.append(entry)
    return listed or None


def _picked_by_policy(method: str, args: Any, kwargs: Any) -> list[Any]:
    """Let the runtime apply the policy to a tiny model, and return the device that it took."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    getattr(options, method)(*args, **kwargs)
    session = sessions.stock_class()(samples.convolution(), options, enable_fallback=0)
    return [device for device in session.get_input_epdevices() if device is not None]


def _entry_for(
    registry: Registry, devices: list[Any], settings: dict[str, Any]
) -> tuple[str, dict[str, Any]] | None:
    """Name a device by its type, which does it only for the one device of that type."""
    if len(devices) != 1 or not registry.has(name := description.full_name(devices[0].ep_name)):
        return None
    if registry.provider(name).plugin is None:
        return (name, settings) if registry.is_builtin(name) else None
    kind = devices[0].device.type
    alike = [one for one in binding.ep_devices() if (one.ep_name, one.device.type) == (name, kind)]
    is_plain = devices[0].ep_name == name and len(alike) == 1
    return (name, {"device_type": kind.name, **settings}) if is_plain else None
