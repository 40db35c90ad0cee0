"""Everything that goes into one provider's session for one model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from uort._cache import digests
from uort._model.keeper import Keeper
from uort._packs.contract import CPU, Shapes
from uort._sessions.options import Attributes, Options

if TYPE_CHECKING:
    from uort._sessions.environment import Environment

ProviderOptions = Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class Variation:
    """What tuning changed from a provider's default set-up. The caller's own options win."""

    label: str = ""
    options: ProviderOptions = field(default_factory=dict)
    session: Attributes = field(default_factory=dict)
    config: Mapping[str, str] = field(default_factory=dict)
    shapes: tuple[Shapes, ...] = ()
    """The input shapes that each get a session of their own."""
    signature: dict[str, Any] | None = None
    """The model's own, which a session with fixed shapes cannot tell."""
    tolerance: float | None = None
    """The error that the user allowed."""
    checked: bool = False
    """Whether tuning could compare its outputs with the CPU provider's."""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """By default, the plain CPU provider."""

    keeper: Keeper
    options: Options = field(default_factory=Options)
    keywords: Mapping[str, Any] = field(default_factory=dict)
    """The keyword arguments of `InferenceSession`."""
    provider: str = CPU
    provider_options: ProviderOptions = field(default_factory=dict)
    companions: Mapping[str, ProviderOptions] = field(default_factory=dict)
    """The providers that take the nodes it leaves, in order."""
    variation: Variation = field(default_factory=Variation)
    cached: bool = True
    """Whether the compile cache may be used."""

    @property
    def merged_options(self) -> dict[str, Any]:
        """The provider's options: the tuned ones, and the caller's over them."""
        return {**self.variation.options, **self.provider_options}

    def key(self, env: "Environment", *more: object) -> str | None:
        """Equal for recipes that give the same results here. None if that cannot be told."""
        digest = self.keeper.original.digest
        options = self.options.under(self.variation.session, self.variation.config).key
        if digest is None or options is None:
            return None
        machine = [env._fingerprint(name) for name in (self.provider, *self.companions)]
        providers = [self.provider, self.merged_options, list(self.companions.items())]
        return digests.of_value(digest, options, self.keywords, providers, machine, more)
