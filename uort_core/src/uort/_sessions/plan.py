"""Which providers to try for a session, in which order, and under which safeguards."""

import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from uort._errors import UsageError
from uort._host import system
from uort._packs.contract import CPU
from uort._packs.registry import Registry
from uort._sessions.recipe import ProviderOptions, Variation
from uort._sessions.records import Tuned

Verify = bool | Literal["always"] | None
Given = Mapping[str, ProviderOptions]


@dataclass(frozen=True)
class Choice:
    """One provider to try."""

    provider: str
    options: ProviderOptions = field(default_factory=dict)
    companions: Given = field(default_factory=dict)
    named: bool = False
    """The user asked for it, so leaving it is worth a warning, and speed is no reason to."""
    checked: bool = False
    variation: Variation | None = None


@dataclass(frozen=True, kw_only=True)
class Policy:
    """The caller's wishes that hold for every provider."""

    strict: bool = False
    verify: Verify = None
    isolate: bool = False

    def __post_init__(self) -> None:
        if self.verify not in (None, True, False, "always"):
            raise UsageError(f'verify must be None, True, False or "always", not {self.verify!r}')
        object.__setattr__(self, "strict", bool(self.strict or system.flag("UORT_STRICT")))


def automatic(
    registry: Registry,
    policy: Policy,
    prefer: str | Iterable[str] | None = None,
    provider_options: Given | None = None,
    tuned: Tuned | None = None,
) -> list[Choice]:
    """`create_session`'s order: the preferred providers, then `UORT_PROVIDERS` or UORT's own."""
    preferred = resolved(registry, prefer)
    ordered = resolved(registry, os.environ.get("UORT_PROVIDERS"), "UORT_PROVIDERS: ")
    given = _given(registry, provider_options)
    rest = ordered or [provider.name for provider in registry.providers() if provider.automatic]
    if tuned and not ordered and not given.keys() - {tuned.provider, CPU}:
        rest.insert(0, tuned.provider)
    names = list(dict.fromkeys([*preferred, *rest, CPU]))
    if policy.strict:
        best = [name for name in names if registry.availability(name).available]
        names = preferred or ordered or best[:1]
    choices = []
    for name in names[: names.index(CPU) + 1] if CPU in names else names:
        wanted = registry.provider(name).companions if registry.has(name) else ()
        companions = {other: given.get(other, {}) for other in (*wanted, CPU)}
        checked = name not in preferred if policy.verify is None else bool(policy.verify)
        named = name in preferred or name in ordered
        choice = Choice(name, given.get(name, {}), companions, named, checked)
        choices.append(_completed(registry, policy, choice, tuned))
    return choices


def listed(
    registry: Registry, policy: Policy, given: Given, tuned: Tuned | None = None
) -> list[Choice]:
    """The order for a list that a program passed to `InferenceSession`, by full name."""
    names = list(given)
    # A provider that the caller gave options for is not displaced by a tuning record.
    if tuned and tuned.provider in names:
        ahead = names[: names.index(tuned.provider)]
        if not any(given[name] for name in ahead):
            names.insert(0, names.pop(len(ahead)))
    names = list(dict.fromkeys([*names, CPU]))
    choices: list[Choice] = []
    for at, name in enumerate(names[: names.index(CPU) + 1]):
        remote_only = registry.has(name) and not registry.provider(name).automatic
        if name == CPU and policy.strict and choices:
            break
        if not remote_only or name == names[0]:
            companions = {other: given.get(other, {}) for other in names[at + 1 :]}
            choice = Choice(name, given.get(name, {}), companions, True, bool(policy.verify))
            choices.append(_completed(registry, policy, choice, tuned))
    return choices


def _completed(registry: Registry, policy: Policy, choice: Choice, tuned: Tuned | None) -> Choice:
    """With only the companions that can share its session, and its tuned set-up."""
    if not registry.has(choice.provider):
        return choice
    provider = registry.provider(choice.provider)
    alone = provider.exclusive or provider.plugin is not None or provider.name == CPU
    companions = {
        name: options
        for name, options in choice.companions.items()
        if not alone
        and (options or name != CPU)  # The runtime adds the CPU provider by itself.
        and registry.availability(name).available
        and (other := registry.provider(name)).plugin is None
        and other.runtime in (None, provider.runtime)
        and not other.exclusive
    }
    choice = dataclasses.replace(
        choice, companions=companions, checked=choice.checked and provider.name != CPU
    )
    if tuned is None or tuned.provider != provider.name:
        return choice
    device = {k: v for k, v in tuned.variation.options.items() if k in provider.device_options}
    if any(str(choice.options.get(key, value)) != str(value) for key, value in device.items()):
        return choice
    return dataclasses.replace(choice, variation=tuned.variation)


def resolved(registry: Registry, names: str | Iterable[str] | None, where: str = "") -> list[str]:
    """The full names for a name, a comma-separated list or any other list of names."""
    if isinstance(names, str):
        names = [name for name in names.split(",") if name.strip()]
    if not isinstance(names, Iterable | None):
        raise UsageError(f"prefer must be a provider's name or a list of them, not {names!r}")
    try:
        return list(dict.fromkeys(registry.resolve(name) for name in names or ()))
    except UsageError as error:
        raise UsageError(where + error.reason, error.fix) from None


def _given(registry: Registry, provider_options: Given | None) -> dict[str, ProviderOptions]:
    given = provider_options or {}
    if not isinstance(given, Mapping) or not all(isinstance(v, Mapping) for v in given.values()):
        raise UsageError(
            "provider_options must map each provider to its options",
            'write it like {"cuda": {"device_id": 1}}',
        )
    return {registry.resolve(name): plain(options) for name, options in given.items()}


def plain(options: Any) -> Any:
    """A copy made of JSON's types. The runtime would turn anything else into text as well."""
    if isinstance(options, Mapping):
        return {str(key): plain(value) for key, value in options.items()}
    if isinstance(options, Sequence) and not isinstance(options, str | bytes):
        return [plain(value) for value in options]
    return options if type(options) in (bool, int, float, str, type(None)) else str(options)
