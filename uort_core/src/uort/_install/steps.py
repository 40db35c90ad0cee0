"""A plan: the steps that `uort install` or `uort uninstall` shows, and then takes."""

from dataclasses import dataclass, field
from typing import Literal

from packaging.requirements import Requirement

from uort._install.ledger import Original
from uort._install.selection import Selected
from uort._install.stand_ins import StandIn
from uort._packs.distributions import canonical
from uort._packs.supply.provenance import Location
from uort._packs.supply.settings import Sources


@dataclass(frozen=True)
class PlanStep:
    """What happens to one distribution."""

    action: Literal["install", "reinstall", "remove", "stand in", "restore"]
    requirement: str
    reason: str
    megabytes: int | None = None
    """The most that it downloads, its dependencies included, where that is known."""
    location: Location | None = None
    """Where it comes from, unless the installer is to find it."""
    stand_in: StandIn | None = None
    original: Original | None = None
    """What a restored distribution was, where that is on record."""

    @property
    def name(self) -> str:
        """The distribution's canonical name."""
        return canonical(Requirement(self.requirement).name)


@dataclass(frozen=True)
class Plan:
    """The steps that lead from what is installed to what should be."""

    steps: list[PlanStep]
    sources: Sources
    notes: list[str] = field(default_factory=list)
    packs: list[Selected] = field(default_factory=list)
    """The packs that `uort install` gives the environment, with those that it has already."""
    stand_ins: list[StandIn] = field(default_factory=list)
    """Likewise, the placeholders."""
    uninstalls: bool = False

    def names(self, action: str) -> list[str]:
        """Return the distributions that have this action."""
        return [step.name for step in self.steps if step.action == action]
