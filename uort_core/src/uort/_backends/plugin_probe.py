"""Loads a vendor's plugin wheel in a child process, before this one imports any of it.

Only a plugin knows its names and devices, so even listing providers loads it.
"""

import functools
import time
from collections.abc import Iterable

from uort._cache import digests
from uort._cache.store import Store
from uort._errors import ProviderError
from uort._packs import discovery, distributions, runtimes
from uort._packs.loaded import LoadedPack
from uort._packs.registry import Registry
from uort._worker.errors import RemoteError, WorkerDied

_TIME_LIMIT = 120
_RETRY_AFTER = 3600
_in_the_child = False  # Where a plugin's module may itself ask for the providers.


def registry(packs: Iterable[object] | None, store: Store) -> Registry:
    """Make the registry of these packs, less any plugin wheel that would crash this process."""
    screen = None if _in_the_child else functools.partial(_require_survival, store)
    found = Registry(packs, screen)
    if not store.prepared:
        return found
    from uort._backends import migration

    return migration.registry_for(store, found)


def _require_survival(store: Store, wheel: distributions.Distribution) -> None:
    runtime = runtimes.loaded()
    key = digests.of_value(
        wheel.name, wheel.version, str(wheel.site), runtime.name, runtime.version
    )
    known = store.get("probes", key)
    if known is None or (known["reason"] and time.time() - known["time"] > _RETRY_AFTER):
        if (reason := _attempt(wheel.name, runtime.name)) is None:
            return
        known = {"provider": wheel.name, "options": {}, "time": time.time(), "reason": reason}
        store.put("probes", key, known)
    if known["reason"]:
        fix = f"reinstall or remove {wheel.name}, then run `uort cache clear` to try it again"
        raise ProviderError(known["reason"], fix)


def _attempt(name: str, runtime: str) -> str | None:
    """Say how loading a wheel ended the child: "" if it did not, None if no child can start."""
    from uort._worker.process import Worker

    started = False
    try:
        with Worker(f"{__name__}:_Loader", env={"UORT_RUNTIME": runtime}, quiet=True) as worker:
            started = worker.call("start", timeout=_TIME_LIMIT)
            worker.call("load", name, timeout=_TIME_LIMIT)
    except WorkerDied as error:
        return f"as its library loaded, {error.reason}" if started else None
    except RemoteError:
        return None
    return ""


class _Loader:
    def start(self) -> bool:
        global _in_the_child
        _in_the_child = True
        return bool(runtimes.loaded())

    def load(self, name: str) -> None:
        for pack in discovery.discover(each for each in distributions.packs() if each.name == name):
            if isinstance(pack, LoadedPack):
                for provider in pack.pack.providers:
                    pack.availability(provider)
