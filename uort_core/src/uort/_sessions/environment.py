"""The packs, cache folder and logger that sessions share."""

import functools
import logging
import os
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from uort._errors import UsageError
from uort._host import resources
from uort._packs import runtimes
from uort._packs.registry import Registry
from uort._version import __version__

if TYPE_CHECKING:
    from uort._cache.store import Record, Store
    from uort._model.source import ModelLike


@dataclass(frozen=True)
class ProviderState:
    """An installed provider, and whether its files, driver and device are there."""

    name: str
    short_name: str
    available: bool
    reason: str
    fix: str
    devices: tuple[str, ...]


class Fingerprint(NamedTuple):
    """What a remembered result is tied to."""

    hardware: object
    libraries: object


class Environment:
    """The installed packs and the user's cache folder, unless others are given.

    `packs` lists pack modules, or their names. `time_limit` is how many seconds a worker process
    gets to compile a model or to answer one call.
    """

    def __init__(
        self,
        *,
        packs: Iterable[object] | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
        logger: logging.Logger | None = None,
        time_limit: float = 600,
    ) -> None:
        if not isinstance(time_limit, int | float) or not time_limit > 0:
            raise UsageError(f"time_limit must be a positive number of seconds, not {time_limit!r}")
        self._packs = None if packs is None else [packs] if isinstance(packs, str) else list(packs)
        self._cache_dir = None if cache_dir is None else os.path.abspath(cache_dir)
        self._logger = logger or logging.getLogger("uort")
        self._time_limit = time_limit
        self._unsaved_probes: dict[str, Record] = {}
        self._found: Registry | None = None
        self._finding = threading.RLock()

    def create_session(
        self,
        model: "ModelLike",
        sess_options: Any = None,
        *,
        prefer: str | Iterable[str] | None = None,
        provider_options: Mapping[str, Mapping[str, Any]] | None = None,
        quiet: bool = False,
        strict: bool = False,
        verify: bool | Literal["always"] | None = None,
        isolate: bool = False,
    ) -> Any:
        """`uort.create_session`, in this environment."""
        from uort._sessions import opening, plan

        policy = plan.Policy(strict=strict, verify=verify, isolate=isolate)
        return opening.create(self, model, sess_options, policy, prefer, provider_options, quiet)

    def providers(self) -> list[ProviderState]:
        """Every installed provider, in the order that they are tried."""
        states = []
        for provider in self._registry.providers():
            found = self._registry.availability(provider.name)
            facts = found.available, found.reason, found.fix, found.devices
            states.append(ProviderState(provider.name, provider.short_name, *facts))
        return states

    @property
    def _registry(self) -> Registry:
        if self._found is None:
            os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
            with self._finding:
                self._found = self._found or Registry(self._packs)
        return self._found

    @functools.cached_property
    def _store(self) -> "Store":
        from uort._cache.store import Store

        return Store(self._cache_dir)

    def _fingerprint(self, provider: str) -> Fingerprint:
        found, runtime = self._registry.availability(provider), runtimes.loaded()
        processor = resources.processor(), resources.instruction_sets(), resources.usable_cpus()
        return Fingerprint(
            hardware=[processor, found.devices],
            libraries=[provider, dict(found.versions), runtime.name, runtime.version, __version__],
        )


def default() -> Environment:
    """The environment of callers who pass none."""
    return _for_cache(os.environ.get("UORT_CACHE_DIR"))


@functools.lru_cache(maxsize=1)
def _for_cache(_folder: str | None) -> Environment:
    return Environment()
