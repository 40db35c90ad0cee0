"""Makes a pack of a vendor's plugin wheel, which knows nothing of UORT.

ONNX Runtime's packaging guidance gives such a wheel a module with `get_library_path()` and
`get_ep_names()`. Where `known` has nothing more on a plugin, it gets the safe assumptions.
"""

import contextlib
import dataclasses
import importlib
import re
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from uort._errors import ProviderError
from uort._host import binaries, libraries
from uort._packs import adopted_weaknesses, catalog, defaults, distributions, known
from uort._packs.contract import Availability, Failure, Pack, Provider, Request, Setup, hookimpl
from uort._packs.supply.commands import install_command


class PluginWheel:
    """An installed plugin wheel."""

    def __init__(self, found: distributions.Distribution) -> None:
        self.distribution, self.version = found.name, found.version
        self.name = found.name.removeprefix("onnxruntime-").removeprefix("ep-")
        self.module = _module(found.read("RECORD"), found.name)
        self._folder = found.site / self.module

    def covered_by(self, providers: Iterable[Provider]) -> bool:
        """Say whether a pack has its provider already, as far as is known without importing it."""
        entry = catalog.BY_DISTRIBUTION.get(self.distribution)
        short_name = entry.provider if entry else self.name
        return any(
            provider.short_name == short_name
            or (provider.plugin is not None and provider.plugin.is_relative_to(self._folder))
            for provider in providers
        )

    def check(self) -> None:
        """Raise ProviderError if a library is truncated: the module may load it on import."""
        for file in sorted(self._folder.glob("*")):
            damaged = binaries.is_library(file) and binaries.defect(file)
            if damaged and "truncated" in damaged:
                raise ProviderError(damaged)


class Adopted:
    """The hooks of a pack for one plugin wheel. Creating it imports the wheel's module."""

    def __init__(self, wheel: PluginWheel, taken: Iterable[str] = ()) -> None:
        wheel.check()
        module = importlib.import_module(wheel.module)
        self._wheel = wheel
        self._library = Path(_ask(module, "get_library_path", "library_path")).absolute()
        names = _ask(module, "get_ep_names", "get_ep_name", "ep_name")
        names = [names] if isinstance(names, str) else names
        self.providers = tuple(self._provider(name) for name in names if name not in set(taken))

    @hookimpl
    def uort_pack(self) -> Pack:
        """Describe the wheel as a pack."""
        return Pack(name=self._wheel.name, providers=self.providers)

    @hookimpl
    def uort_availability(self, provider: Provider) -> Availability:
        """Check that it has a device. Usually only the plugin knows, so this registers it."""
        if problem := binaries.defect(self._library):
            repair = install_command(self._wheel.distribution, reinstall=True)
            return Availability(False, problem, repair, unexpected=True)
        traits = _traits(provider.name)
        if traits.list_devices:
            devices = traits.list_devices()
        else:
            self.uort_load(provider)
            devices = _described(_by_device_id(defaults.plugin_devices(provider), traits))
        if not devices:
            reason = "its library found no device that it supports"
            return Availability(False, reason, traits.no_device)
        alike = traits.list_devices is not None and len(devices) == 1
        return Availability(True, devices=devices, alike=alike)

    @hookimpl
    def uort_load(self, provider: Provider) -> None:
        """Load what the plugin links to, and register it with the runtime."""
        libraries.add_folder(self._library.parent)
        _prepare(_traits(provider.name))
        defaults.register(provider)

    @hookimpl
    def uort_configure(self, request: Request) -> Setup:
        """Pass the caller's options on, and pick the device for their `device_id`."""
        traits = _traits(request.provider.name)
        setup = traits.configure(request.options)
        options = dict(setup.options)
        asked = (options.get if traits.reads_device_id else options.pop)("device_id", "0")
        if traits.own_device_choice and asked.isdecimal():
            note = f"device_id has no effect: to choose a GPU, {traits.own_device_choice}"
            notes = (note,) if int(asked) else ()
            return dataclasses.replace(setup, options=options, notes=notes)
        offered = _by_device_id(request.devices, traits)
        if asked not in offered:
            listed = "; ".join(_described(offered)) or "none"
            reason = f"it has no device with device_id {asked!r}: it offers {listed}"
            fix = "correct device_id, or leave it out" if offered else traits.no_device
            raise ProviderError(reason, fix)
        return dataclasses.replace(setup, options=options, devices=(offered[asked],))

    @hookimpl
    def uort_failure(self, provider: Provider, error: Exception) -> Failure | None:
        """Explain an error, if `known.py` has a pattern for it."""
        return _traits(provider.name).explain(error)

    @hookimpl
    def uort_compile_cache(self, request: Request, setup: Setup, folder: Path) -> Setup | None:
        """Point the plugin's own cache at the folder, if it is known to have one."""
        return _traits(request.provider.name).cached(setup, folder)

    def _provider(self, name: str) -> Provider:
        short_names = {full: short for short, full in catalog.PROVIDERS.items()}
        short_name = short_names.get(name, name.removesuffix("ExecutionProvider").lower())
        # WebGPU, for one, crashes when two sessions run at once.
        provider = Provider(
            name=name,
            short_name=short_name,
            plugin=self._library,
            serial=True,
            weaknesses=adopted_weaknesses.BY_PROVIDER.get(name, ()),
        )
        return _traits(name).describe(provider)


def _traits(name: str) -> known.Traits:
    return known.PLUGINS.get(name, known.Traits())


def _prepare(traits: known.Traits) -> None:
    """Load what a plugin expects to find loaded. If one is absent, registering it will say so."""
    import onnxruntime

    if traits.imports_first:
        with contextlib.suppress(ImportError):
            importlib.import_module(traits.imports_first)
    if traits.links_runtime:
        for library in Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*"):
            libraries.preload(library)


def _module(record: str, name: str) -> str:
    """Return the wheel's top package, whose name may lack a suffix such as `-cu13`."""
    paths = (line.partition(",")[0] for line in record.splitlines())
    packages = [match[1] for path in paths if (match := re.fullmatch(r"(\w+)/__init__\.py", path))]
    usual = name.replace("-", "_")
    return usual if usual in packages or not packages else packages[0]


def _ask(module: ModuleType, *functions: str) -> Any:
    for function in functions:
        if callable(getattr(module, function, None)):
            return getattr(module, function)()
    reason = f"{module.__name__} has no {functions[0]}(), which ONNX Runtime asks of a plugin wheel"
    raise ProviderError(reason, "ask its maker for one, or write a pack for it")


def _by_device_id(offers: Iterable[Any], traits: known.Traits) -> dict[str, Any]:
    """Return a plugin's `OrtEpDevice`s, each under the `device_id` that chooses it."""
    if traits.numbers_devices:
        return {offer.ep_options["device_id"]: offer for offer in offers}
    return {str(place): offer for place, offer in enumerate(offers)}


def _described(offers: dict[str, Any]) -> tuple[str, ...]:
    lines = []
    for device_id, offer in offers.items():
        device = offer.device
        name = device.metadata.get("Description") or f"{device.vendor} {device.type.name}".strip()
        lines.append(
            f"device_id {device_id}: {name} ({device.vendor_id:04x}:{device.device_id:04x})"
        )
    return tuple(lines)
