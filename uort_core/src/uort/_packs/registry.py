"""Knows the providers of a set of packs: their names, their order and their availability.

Any thread may use a registry, with no lock: at worst, two ask a pack the same question.
"""

import os
from collections.abc import Iterable

from uort._errors import ProviderError, UsageError
from uort._packs import builtin, catalog, discovery
from uort._packs.contract import Availability, Provider
from uort._packs.loaded import LoadedPack, Origin, SetAside
from uort._packs.supply.commands import install_command


class Registry:
    """The providers of the given packs, or of the installed ones, and the runtime's own."""

    def __init__(
        self, packs: Iterable[object] | None = None, vet: discovery.Vet | None = None
    ) -> None:
        found = list(discovery.discover(vet=vet) if packs is None else discovery.given(packs))
        self._discovered = packs is None
        self.packs = [pack for pack in found if isinstance(pack, LoadedPack)]
        self._unusable = [pack for pack in found if isinstance(pack, SetAside)]
        self._builtin = LoadedPack(builtin, Origin("onnxruntime", builtin.__name__))
        self.tells_like_devices_apart = False
        """Whether keys count and number like devices, as earlier releases did. See migration.py."""
        self._owners: dict[str, tuple[Provider, LoadedPack]] = {}
        self._availability: dict[str, tuple[list[str | None], Availability]] = {}
        """Each provider's last answer, after the values that its variables had then."""
        for pack in (*self.packs, self._builtin):
            for provider in pack.pack.providers:
                self._claim(provider, pack)

    @property
    def set_aside(self) -> list[SetAside]:
        """The packs that are not used, with their reasons."""
        return self._unusable + [pack.fault for pack in self.packs if pack.fault]

    def providers(self) -> list[Provider]:
        """Return every installed provider, in the order to try them."""
        return sorted((provider for provider, _ in self._owners.values()), key=lambda p: p.rank)

    def available(self) -> list[str]:
        """List the available providers, as `onnxruntime.get_available_providers()` does."""
        listed = sorted(self.providers(), key=lambda provider: provider.list_rank or provider.rank)
        return [provider.name for provider in listed if self.availability(provider.name).available]

    def choosable(self) -> list[str]:
        """List the available providers that UORT may choose by itself, the best first."""
        automatic = (provider.name for provider in self.providers() if provider.automatic)
        return [name for name in automatic if self.availability(name).available]

    def importable_packs(self) -> list[str] | None:
        """List the modules from which a worker gets the same packs. None has it discover them."""
        modules = (pack.origin.module for pack in self.packs if pack.reaches_workers)
        return None if self._discovered else [module for module in modules if module]

    def has(self, name: str) -> bool:
        """Say whether the provider with this full name is installed."""
        return name in self._owners

    def is_builtin(self, name: str) -> bool:
        """Say whether the provider is one that the runtime offers with no pack."""
        return self.has(name) and self.owner(name) is self._builtin

    def require(self, name: str) -> None:
        """Raise ProviderError, with the reason and the fix, unless the provider is available."""
        found = self.availability(name)
        if not found.available:
            raise ProviderError(found.reason, found.fix)

    def provider(self, name: str) -> Provider:
        """Return the installed provider with this full name."""
        return self._owners[name][0]

    def owner(self, name: str) -> LoadedPack:
        """Return the pack of the installed provider with this full name."""
        return self._owners[name][1]

    def resolve(self, name: str) -> str:
        """Turn a short or full name, in any letter case, into the provider's full name.

        The provider need not be installed. Raises UsageError for a name that is not known.
        """
        import onnxruntime

        if not isinstance(name, str):
            raise UsageError(f"a provider's name must be a string, not {name!r}")
        known: dict[str, str] = {
            **{_short(full): full for full in onnxruntime.get_all_providers()},
            **catalog.PROVIDERS,
            **{provider.short_name.lower(): provider.name for provider in self.providers()},
        }
        spellings = {key: full for full in known.values() for key in (full.lower(), _short(full))}
        wanted = name.strip().lower()
        if full := (spellings | known).get(catalog.ALIASES.get(wanted, wanted)):
            return full
        import difflib

        guesses = difflib.get_close_matches(_short(wanted), known, n=1)
        installed = ", ".join(provider.short_name for provider in self.providers())
        hint = f"did you mean {known[guesses[0]]!r}?" if guesses else f"use one of: {installed}"
        raise UsageError(f"there is no provider named {name!r}", hint)

    def availability(self, name: str) -> Availability:
        """Say whether the provider with this full name could run here, and if not, why."""
        if name not in self._owners:
            return self._not_installed(name)
        provider, pack = self._owners[name]
        variables = [os.environ.get(variable) for variable in provider.variables]
        last = self._availability.get(name)
        if last is None or last[0] != variables or pack.fault:
            self._availability[name] = last = variables, pack.availability(provider)
        return last[1]

    def _claim(self, provider: Provider, pack: LoadedPack) -> None:
        """Give a provider to a pack. Of two that have it, the first that is available wins."""
        if provider.name in self._owners:
            if self.availability(provider.name).available or pack is self._builtin:
                return
            if not pack.availability(provider).available:
                return
            del self._availability[provider.name]
        self._owners[provider.name] = (provider, pack)

    def _not_installed(self, name: str) -> Availability:
        entry = catalog.find(name)
        for broken in self._unusable:
            if broken.name == (entry.name if entry else _short(name)):
                return Availability(False, f"its pack was set aside: {broken.reason}", broken.fix)
        if entry is None:
            return Availability(False, "no installed pack provides it", "choose another provider")
        fix = install_command(entry.distribution)
        return Availability(False, f"{entry.distribution} is not installed", fix)


def _short(name: str) -> str:
    return name.lower().removesuffix("executionprovider")
