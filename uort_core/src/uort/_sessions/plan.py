"""Decides which providers to try for a session, in which order, and what is asked of each."""

import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from uort._backends.native import NO_CPU
from uort._errors import UsageError
from uort._host import system
from uort._packs.contract import CPU, Provider
from uort._packs.registry import Registry

if TYPE_CHECKING:
    from uort._backends.spec import ProviderOptions, SessionSpec
    from uort._sessions.records import TuningRecord

Given = Mapping[str, "ProviderOptions"]


@dataclass(frozen=True, kw_only=True)
class Policy:
    """What the caller asked for. Providers go by their full names."""

    prefer: Sequence[str] = ()
    listed: Sequence[str] = ()
    """The list that a program passed to `InferenceSession`."""
    chooses: bool = True
    """Whether the choice is UORT's, rather than that list's."""
    offered: bool = False
    """Whether the list came from `get_available_providers()`, so that UORT chooses within it."""
    provider_options: Given = field(default_factory=dict)
    strict: bool = False
    verify: bool | Literal["always"] | None = None
    isolate: bool = False
    background: bool | None = None
    """True defers every provider, False none, and None those on the processor that UORT chose."""

    def __post_init__(self) -> None:
        if self.verify not in (None, True, False, "always"):
            raise UsageError(f'verify must be None, True, False or "always", not {self.verify!r}')
        object.__setattr__(self, "strict", bool(self.strict or system.flag("UORT_STRICT")))
        if self.verify is None and (setting := os.environ.get("UORT_VERIFY", "").strip().lower()):
            always = setting == "always"
            object.__setattr__(self, "verify", "always" if always else system.flag("UORT_VERIFY"))
        if self.background is None and os.environ.get("UORT_BACKGROUND", "").strip():
            object.__setattr__(self, "background", system.flag("UORT_BACKGROUND"))

    def with_list(
        self, registry: Registry, given: Given, *, chooses: bool = False, offered: bool = False
    ) -> "Policy":
        """Return the policy for a program's list.

        `chooses` gives the whole choice to UORT, as under `uort exec`. `offered` says that the
        names came from `get_available_providers()`.
        """
        names = list(given)
        before_cpu = names[: names.index(CPU)] if CPU in names else names
        offered = offered and any(registry.provider(name).automatic for name in before_cpu)
        return dataclasses.replace(
            self,
            prefer=(),
            listed=names,
            chooses=chooses or offered,
            offered=offered,
            provider_options=given,
        )


def plan(
    base: "SessionSpec",
    registry: Registry,
    policy: Policy,
    record: "TuningRecord | None" = None,
    *,
    prepared: bool = False,
) -> list["SessionSpec"]:
    """List the specs to try, in order. Nothing is loaded or stored."""
    if policy.chooses:
        names, named, whole = _chosen(base, registry, policy, record)
    else:
        names = [name for name in policy.listed if _computes(registry, name, policy.listed[0])]
        names.append(CPU)
        named, whole = set(names), set()
        if policy.strict:
            names = names[: names.index(CPU) or 1]
    names = names[: names.index(CPU) + 1] if CPU in names else names
    if base.options.config.get(NO_CPU) == "1":
        names = [name for name in names if name != CPU] or names
    written = set(policy.prefer) if policy.chooses else set(names)
    given = _with_shared_devices(registry, policy.provider_options)
    specs: list[SessionSpec] = []
    for name in names:
        guarded = name != CPU and policy.verify is not False
        needs_comparison = registry.has(name) and registry.provider(name).needs_comparison
        checked = guarded and bool(policy.verify or name not in written or needs_comparison)
        spec = base._replace(
            provider=name,
            provider_options=given.get(name, {}),
            companions=companions(registry, name, given, () if policy.chooses else policy.listed),
            named=name in named,
            guarded=guarded,
            checked=checked,
            timed=checked and name not in named and not policy.strict and names[-1] == CPU,
            whole=name in whole,
        )
        fits = record and record.provider == name and registry.has(name)
        tuned = record.applied_to(spec, registry.provider(name)) if record and fits else spec
        if tuned.shapes and not policy.chooses and not registry.provider(name).on_cpu:
            # Each fixed shape has its own copy of the weights, and a device has little room.
            tuned = tuned._replace(shapes=(), signature=None, tuned="without its fixed shapes")
        if tuned.form and any(registry.availability(one.provider).available for one in specs):
            tuned = spec  # A session that steps down does so to the original model.
        elif tuned.form:
            tuned = tuned._replace(
                guarded=policy.verify is not False, checked=policy.verify is not False
            )
        specs += [tuned, spec] if tuned.accuracy else [tuned]
    if policy.background is not False and not prepared:
        return [spec._replace(timed_aside=_is_optional(registry, spec)) for spec in specs]
    return specs


def starts_new_models_on_cpu(registry: Registry, policy: Policy) -> bool:
    """Say whether every provider ahead of the CPU provider must first win in the background.

    This needs no look at the model. It may say no where the plan would start on the CPU provider.
    """
    is_waited_for = policy.background is False or policy.strict or policy.verify is False
    has_options = any(options for name, options in policy.provider_options.items() if name != CPU)
    is_named = policy.prefer or has_options or os.environ.get("UORT_PROVIDERS")
    if is_waited_for or is_named or policy.isolate or not policy.chooses:
        return False
    names = [name for name in registry.choosable() if name in policy.listed or not policy.offered]
    return all(registry.provider(name).on_cpu for name in names)


def _is_optional(registry: Registry, spec: "SessionSpec") -> bool:
    """Say whether a spec is UORT's own guess at something faster on the same processor."""
    is_guess = spec.timed and not (spec.tuned or spec.provider_options)
    return is_guess and registry.has(spec.provider) and registry.provider(spec.provider).on_cpu


def companions(registry: Registry, name: str, given: Given, listed: Sequence[str] = ()) -> Given:
    """Return the providers that share a session with one: those listed after it, or its own."""
    if not registry.has(name):
        return {}
    provider = registry.provider(name)
    if provider.exclusive or provider.plugin is not None or name == CPU:
        return {}
    wanted = listed[listed.index(name) + 1 :] if name in listed else provider.companions
    return {
        other.name: given.get(other.name, {})
        for other in map(registry.provider, filter(registry.has, dict.fromkeys([*wanted, CPU])))
        if (given.get(other.name) or other.name != CPU)  # The runtime adds the CPU one itself.
        and registry.availability(other.name).available
        and other.plugin is None
        and other.runtime in (None, provider.runtime)
        and not other.exclusive
    }


def _chosen(
    base: "SessionSpec", registry: Registry, policy: Policy, record: "TuningRecord | None"
) -> tuple[list[str], set[str], set[str]]:
    """Return UORT's order, those in it that the user named, and those that must take all nodes."""
    ordered = resolved(registry, os.environ.get("UORT_PROVIDERS"), "UORT_PROVIDERS: ")
    gpus = [] if ordered else _listed_gpus(registry, policy.listed)
    facts = base.model.original.facts
    static = facts.nodes > 0 and not facts.dynamic

    def rank(provider: Provider) -> int:
        return provider.static_rank if static and provider.static_rank else provider.rank

    automatic = sorted((p for p in registry.providers() if p.automatic), key=rank)
    wanted = [p.name for p in automatic if _is_wanted(p, policy.provider_options.get(p.name))]
    others = {name for name, options in policy.provider_options.items() if options} - {CPU}
    wins = record and others <= {record.provider} and (not gpus or record.provider in gpus)
    ahead = [*([record.provider] if record and wins else []), *gpus, *wanted]
    rest = ordered or [*ahead, *(provider.name for provider in automatic)]
    names = list(dict.fromkeys([*policy.prefer, *rest, CPU]))
    named = {*policy.prefer, *ordered, *gpus}
    if policy.offered:  # What the program filtered out stays out, and its options are its choice.
        names = [name for name in names if name in policy.listed or name == CPU]
        named |= others
    if policy.strict:
        best = [name for name in names if registry.availability(name).available]
        return (
            list(policy.prefer or [name for name in names if name in ordered] or best[:1]),
            named,
            set(),
        )
    return names, named, {p.name for p in automatic if rank(p) < p.rank} - {*named, *ahead}


def _listed_gpus(registry: Registry, listed: Sequence[str]) -> list[str]:
    """List a program's GPUs if its list starts with one, since it may bind memory on them."""
    usable = (name for name in listed if registry.availability(name).available)
    providers = map(registry.provider, usable)
    gpus = [provider.name for provider in providers if provider.automatic and not provider.on_cpu]
    return gpus if gpus[:1] == list(listed[:1]) else []


def _is_wanted(provider: Provider, options: "ProviderOptions | None") -> bool:
    """Say whether the caller's options move a provider to the front, so as not to be ignored.

    A GPU still comes first if the options are only for a provider's CPU device.
    """
    return bool(options and (not provider.on_cpu or options.keys() & set(provider.device_options)))


def _computes(registry: Registry, name: str, first: str) -> bool:
    """Say whether a listed provider runs models, rather than adding operators to earlier ones."""
    return name == first or not registry.has(name) or registry.provider(name).automatic


def _with_shared_devices(registry: Registry, given: Given) -> Given:
    """Apply a device that was chosen for one provider to the others of its group."""
    shared = dict(given)
    for source in map(registry.provider, filter(registry.has, given)):
        for other in registry.providers():
            if source.device_group and other.device_group == source.device_group:
                both = set(source.device_options) & set(other.device_options)
                device = {key: value for key, value in given[source.name].items() if key in both}
                shared[other.name] = {**device, **shared.get(other.name, {})}
    return shared


def resolved(registry: Registry, names: str | Iterable[str] | None, where: str = "") -> list[str]:
    """Turn a name, a comma-separated string or a list of names into providers' full names."""
    if isinstance(names, str):
        names = [name for name in names.split(",") if name.strip()]
    if not isinstance(names, Iterable | None):
        raise UsageError(f"prefer must be a provider's name or a list of them, not {names!r}")
    try:
        return list(dict.fromkeys(registry.resolve(name) for name in names or ()))
    except UsageError as error:
        raise UsageError(where + error.reason, error.fix) from None


def by_full_name(registry: Registry, provider_options: Given | None) -> Given:
    """Validate `create_session`'s `provider_options`, and key them by full names."""
    given = provider_options or {}
    if not isinstance(given, Mapping) or not all(isinstance(v, Mapping) for v in given.values()):
        raise UsageError(
            "provider_options must map each provider to its options",
            'write it like {"cuda": {"device_id": 1}}',
        )
    return {registry.resolve(name): plain(options) for name, options in given.items()}


def plain(options: Any) -> Any:
    """Copy options into JSON's types. The runtime would turn anything else into text as well."""
    if isinstance(options, Mapping):
        return {str(key): plain(value) for key, value in options.items()}
    if isinstance(options, Sequence) and not isinstance(options, str | bytes):
        return [plain(value) for value in options]
    return options if type(options) in (bool, int, float, str, type(None)) else str(options)
