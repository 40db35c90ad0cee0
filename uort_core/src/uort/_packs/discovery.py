"""Finding the installed packs. One that cannot be used is set aside, and the rest carry on."""

import importlib
import types
from collections.abc import Callable, Iterable, Iterator

from uort._errors import UortError
from uort._packs.contract import ENTRY_POINT_GROUP
from uort._packs.loaded import LoadedPack, Origin, SetAside


def discover() -> Iterator[LoadedPack | SetAside]:
    """Every pack that declares an entry point."""
    import importlib_metadata

    for entry in importlib_metadata.entry_points(group=ENTRY_POINT_GROUP):
        dist = entry.dist
        origin = Origin(entry.name, entry.value, *((dist.name, dist.version) if dist else ()))
        yield _open(entry.load, origin)


def given(packs: Iterable[object]) -> Iterator[LoadedPack | SetAside]:
    """The packs that a caller listed: names of modules, modules, or objects with hooks."""
    for pack in packs:
        if isinstance(pack, str):
            yield _open(lambda: importlib.import_module(pack), Origin(pack, pack))  # noqa: B023
        elif isinstance(pack, types.ModuleType):
            yield _open(lambda: pack, Origin(pack.__name__, pack.__name__))  # noqa: B023
        else:
            yield _open(lambda: pack, Origin(type(pack).__name__))  # noqa: B023


def _open(load: Callable[[], object], origin: Origin) -> LoadedPack | SetAside:
    try:
        return LoadedPack(load(), origin)
    except UortError as error:
        return SetAside(origin.name, error.reason, error.fix or origin.repair())
    except (Exception, SystemExit) as error:
        return SetAside(origin.name, f"it failed to import: {error!r}", origin.repair())
