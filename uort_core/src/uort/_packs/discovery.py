"""Finds the installed packs. One that cannot be used is set aside, and the rest carry on."""

import functools
import importlib
import types
from collections.abc import Callable, Iterable, Iterator

from uort._errors import UortError
from uort._packs import adopted, catalog, distributions
from uort._packs.loaded import LoadedPack, Origin, SetAside

Vet = Callable[[distributions.Distribution], None]
"""Raises ProviderError for a plugin wheel that must not be imported."""


def discover(
    among: Iterable[distributions.Distribution] | None = None, vet: Vet | None = None
) -> Iterator[LoadedPack | SetAside]:
    """Load every pack that declares an entry point, and then the vendors' plugin wheels."""
    installed = distributions.packs() if among is None else list(among)
    declared = [pack for found in installed for pack in _declared(found)]
    yield from declared
    providers = [
        p for pack in declared if isinstance(pack, LoadedPack) for p in pack.pack.providers
    ]
    for found in (each for each in installed if each.is_plugin):
        wheel = adopted.PluginWheel(found)
        if not wheel.covered_by(providers):
            pack = _adopt(found, wheel, {provider.name for provider in providers}, vet)
            if isinstance(pack, SetAside) or pack.pack.providers:
                yield pack


def given(packs: Iterable[object]) -> Iterator[LoadedPack | SetAside]:
    """Load the packs that a caller listed: names of modules, modules, or objects with hooks."""
    for pack in packs:
        if isinstance(pack, str):
            yield _open(lambda: importlib.import_module(pack), Origin(pack, pack))  # noqa: B023
        elif isinstance(pack, types.ModuleType):
            yield _open(lambda: pack, Origin(pack.__name__, pack.__name__))  # noqa: B023
        else:
            yield _open(lambda: pack, Origin(type(pack).__name__))  # noqa: B023


def _declared(found: distributions.Distribution) -> Iterator[LoadedPack | SetAside]:
    for name, target in found.declared_packs().items():
        origin = Origin(name, target, found.name, found.version)
        if unsafe := catalog.why_unsafe(found.name, found.version):
            yield SetAside(name, unsafe, origin.repair())
        else:
            yield _open(functools.partial(_load, target), origin)


def _load(target: str) -> object:
    module, _, attributes = target.replace(" ", "").partition(":")
    names = filter(None, attributes.split("."))
    return functools.reduce(getattr, names, importlib.import_module(module))


def _adopt(
    found: distributions.Distribution, wheel: adopted.PluginWheel, taken: set[str], vet: Vet | None
) -> LoadedPack | SetAside:
    def load() -> adopted.Adopted:
        if vet is not None:
            vet(found)
        return adopted.Adopted(wheel, taken)

    origin = Origin(wheel.name, None, wheel.distribution, wheel.version)
    return _open(load, origin)


def _open(load: Callable[[], object], origin: Origin) -> LoadedPack | SetAside:
    try:
        return LoadedPack(load(), origin)
    except UortError as error:
        return SetAside(origin.name, error.reason, error.fix or origin.repair())
    except (Exception, SystemExit) as error:
        return SetAside(origin.name, f"it failed to import: {error!r}", origin.repair())
