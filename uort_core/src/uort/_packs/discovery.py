"""Finding the installed packs. One that cannot be used is set aside, and the rest carry on."""

import functools
import importlib
import types
from collections.abc import Callable, Iterable, Iterator

from uort._errors import UortError
from uort._install import distributions
from uort._packs import adopted
from uort._packs.loaded import LoadedPack, Origin, SetAside


def discover(
    among: Iterable[distributions.Distribution] | None = None,
) -> Iterator[LoadedPack | SetAside]:
    """Every pack that declares an entry point, and then the vendors' plugin wheels."""
    installed = distributions.packs() if among is None else list(among)
    declared = [pack for found in installed for pack in _declared(found)]
    yield from declared
    providers = [
        p for pack in declared if isinstance(pack, LoadedPack) for p in pack.pack.providers
    ]
    for wheel in (adopted.PluginWheel(found) for found in installed if found.is_plugin):
        if not wheel.covered_by(providers):
            pack = _adopt(wheel, {provider.name for provider in providers})
            if isinstance(pack, SetAside) or pack.pack.providers:
                yield pack


def given(packs: Iterable[object]) -> Iterator[LoadedPack | SetAside]:
    """The packs that a caller listed: names of modules, modules, or objects with hooks."""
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
        yield _open(functools.partial(_load, target), origin)


def _load(target: str) -> object:
    module, _, attributes = target.replace(" ", "").partition(":")
    names = filter(None, attributes.split("."))
    return functools.reduce(getattr, names, importlib.import_module(module))


def _adopt(wheel: adopted.PluginWheel, taken: set[str]) -> LoadedPack | SetAside:
    origin = Origin(wheel.name, None, wheel.distribution, wheel.version)
    return _open(lambda: adopted.Adopted(wheel, taken), origin)


def _open(load: Callable[[], object], origin: Origin) -> LoadedPack | SetAside:
    try:
        return LoadedPack(load(), origin)
    except UortError as error:
        return SetAside(origin.name, error.reason, error.fix or origin.repair())
    except (Exception, SystemExit) as error:
        return SetAside(origin.name, f"it failed to import: {error!r}", origin.repair())
