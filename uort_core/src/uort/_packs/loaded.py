"""Wraps one pack: validates it, calls its hooks, and keeps its faults from the program.

Any thread may use it. Libraries are loaded under one lock, which all packs share.
"""

import contextlib
import contextvars
import dataclasses
import functools
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pluggy

from uort._errors import ProviderError, UsageError
from uort._host import binaries, libraries
from uort._packs import defaults
from uort._packs.contract import (
    Availability,
    Candidate,
    Failure,
    Finding,
    Hooks,
    Pack,
    Provider,
    Request,
    Setup,
    Workload,
)
from uort._packs.supply.commands import install_command
from uort._version import __version__

_loading = threading.RLock()
_hooks_running = contextvars.ContextVar("hooks_running", default=False)


def in_a_hook() -> bool:
    """Say whether the caller is a pack's code, which must see the runtime as it really is."""
    return _hooks_running.get()


class Origin(NamedTuple):
    """Where a pack came from."""

    name: str
    module: str | None = None
    """What another process imports to get the same pack, if it can."""
    distribution: str | None = None
    version: str | None = None

    def repair(self) -> str:
        """Return the fix for this pack being broken."""
        if self.distribution is None:
            return f"repair or remove the pack {self.name}"
        return install_command(self.distribution, reinstall=True)


class SetAside(NamedTuple):
    """A pack that is not used, and why."""

    name: str
    reason: str
    fix: str


class LoadedPack:
    """A pack in use. Creating one raises ProviderError if the pack breaks the contract.

    Each pack has a plugin manager to itself, so that a pack which fails validation leaves nothing
    half-registered, and every exception has one owner.
    """

    def __init__(self, plugin: object, origin: Origin) -> None:
        self.origin = origin
        self.fault: SetAside | None = None
        self._loaded: set[str] = set()
        self._hooks = pluggy.PluginManager("uort")
        self._hooks.add_hookspecs(Hooks)
        self._hooks.register(defaults)
        try:
            self._hooks.register(plugin)
            self.pack: Pack = self._call("uort_pack", Pack)
            _check(self.pack, origin)
            self._hooks.check_pending()
        except pluggy.PluginValidationError as error:
            raise ProviderError(f"it is not a valid pack: {error}", origin.repair()) from error

    @property
    def reaches_workers(self) -> bool:
        """Whether another process can load the same pack."""
        return self.origin.distribution is not None or self.origin.module not in (None, "__main__")

    def availability(self, provider: Provider) -> Availability:
        """Ask the pack whether the provider could run here. It never raises."""
        try:
            found: Availability = self._call("uort_availability", Availability, provider=provider)
        except (ProviderError, UsageError) as error:
            return Availability(False, error.reason, error.fix, unexpected=self.fault is not None)
        if found.available and self._defect:
            return Availability(False, self._defect, self.origin.repair(), unexpected=True)
        if self.origin.distribution and self.origin.version:
            release = self.pack.same_results_as or self.origin.version
            versions = {self.origin.distribution: release, **found.versions}
            return dataclasses.replace(found, versions=versions)
        return found

    def load(self, provider: Provider) -> None:
        """Load the provider's libraries into this process, once."""
        with _loading:
            if provider.name in self._loaded:
                return
            if self._defect:
                raise ProviderError(self._defect, self.origin.repair())
            for folder in self.pack.library_dirs:
                libraries.add_folder(folder)
            self._call("uort_load", list, provider=provider)
            self._loaded.add(provider.name)

    def configure(self, request: Request) -> Setup:
        """Load the provider, and work out its set-up for one session."""
        self.load(request.provider)
        request = dataclasses.replace(request, devices=defaults.plugin_devices(request.provider))
        return defaults.with_device(request, self._call("uort_configure", Setup, request=request))

    def compile_cache(
        self, request: Request, setup: Setup, folder: Path, *, filled: bool
    ) -> Setup | None:
        """Ask for the set-up that fills or reuses `folder`. None means that nothing is cached."""
        arguments = {"request": request, "setup": setup, "folder": folder, "filled": filled}
        cached: Setup | None = self._call("uort_compile_cache", Setup | None, **arguments)
        return cached

    def failure(self, provider: Provider, error: Exception) -> Failure | None:
        """Ask the pack what an exception from its provider means. It never raises."""
        with contextlib.suppress(ProviderError, UsageError):
            found: Failure | None = self._call(
                "uort_failure", Failure | None, provider=provider, error=error
            )
            return found
        return None

    def candidates(self, provider: Provider, workload: Workload) -> list[Candidate]:
        """Ask the pack which changes tuning should try."""
        return self._collect("uort_candidates", Candidate, provider=provider, workload=workload)

    def diagnose(self) -> list[Finding]:
        """Ask the pack for its findings, for the doctor."""
        return self._collect("uort_diagnose", Finding)

    @functools.cached_property
    def _defect(self) -> str | None:
        files = (file for folder in self.pack.library_dirs for file in sorted(folder.glob("*")))
        defects = (binaries.defect(file) for file in files if binaries.is_library(file))
        return next(filter(None, defects), None)

    def _call(self, hook: str, returns: Any, **arguments: object) -> Any:
        if self.fault is not None:
            raise ProviderError(self.fault.reason, self.fault.fix)
        try:
            with _running_a_hook():
                result = getattr(self._hooks.hook, hook)(**arguments)
        except (ProviderError, UsageError):
            raise
        except (Exception, SystemExit) as error:
            raise self._set_aside(f"{hook} raised {error!r}") from error
        if not isinstance(result, returns):
            raise self._set_aside(f"{hook} returned {result!r}")
        return result

    def _collect(self, hook: str, kind: type, **arguments: object) -> list[Any]:
        given = self._call(hook, Iterable, **arguments)
        try:
            with _running_a_hook():
                items = list(given)  # A generator's code runs only now.
        except Exception as error:
            raise self._set_aside(f"{hook} raised {error!r}") from error
        if not all(isinstance(item, kind) for item in items):
            raise self._set_aside(f"{hook} gave something other than a {kind.__name__}")
        return items

    def _set_aside(self, what: str) -> ProviderError:
        reason = f"the pack {self.origin.name} is faulty: {what}"
        self.fault = SetAside(self.origin.name, reason, self.origin.repair())
        return ProviderError(reason, self.fault.fix)


@contextlib.contextmanager
def _running_a_hook() -> Iterator[None]:
    before = _hooks_running.set(True)
    try:
        yield
    finally:
        _hooks_running.reset(before)


def _check(pack: Pack, origin: Origin) -> None:
    try:
        needs_newer_core = _is_newer_than_core(pack.requires_core)
        well_formed = all(isinstance(folder, Path) for folder in pack.library_dirs) and all(
            isinstance(provider, Provider)
            and provider.name.endswith("ExecutionProvider")
            and isinstance(provider.short_name, str)
            and isinstance(provider.rank, int)
            and isinstance(provider.plugin, Path | None)
            for provider in pack.providers
        )
    except (AttributeError, TypeError, ValueError):
        well_formed = needs_newer_core = False
    if needs_newer_core:
        raise ProviderError(
            f"it needs uort-core {pack.requires_core} or newer, and this is {__version__}",
            install_command(f"uort-core>={pack.requires_core}"),
        )
    if not well_formed:
        raise ProviderError(f"it is not a valid pack: {pack!r} is malformed", origin.repair())


def _is_newer_than_core(version: str) -> bool:
    if version == Pack.requires_core:  # The first release. This spares most programs the import.
        return False
    from packaging.version import Version

    return Version(version) > Version(__version__)
