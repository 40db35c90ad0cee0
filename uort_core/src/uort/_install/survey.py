"""Gathers what a plan starts from: the hardware, what is installed, and who requires what."""

import contextlib
import functools
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement

from uort._install import environment
from uort._install.components import Component, Inventory
from uort._packs import catalog, stock
from uort._packs.catalog import RUNTIME, Entry
from uort._packs.distributions import canonical
from uort._packs.supply import hardware
from uort._packs.supply.hardware import Accelerator

STAND_IN_FOLDER = "uort-stand-ins"


class Pin(NamedTuple):
    """A requirement that is in force, and the distribution that holds it."""

    holder: Component
    requirement: Requirement

    def __str__(self) -> str:
        versions = (
            f" @ {self.requirement.url}" if self.requirement.url else self.requirement.specifier
        )
        return (
            f"{self.holder.name} {self.holder.version} requires {self.requirement.name}{versions}"
        )

    def allows(self, version: str) -> bool:
        """Say whether this version meets it. Only the file itself meets a URL."""
        return not self.requirement.url and self.requirement.specifier.contains(version, True)


@dataclass(frozen=True)
class Survey:
    """Describes one machine, and one Python environment on it."""

    platform: str
    accelerators: Sequence[Accelerator]
    installed: Inventory
    site: Path = Path()
    """The folder that this environment's packages are installed in."""
    project: str | None = None
    """The name of the project that uv or Poetry manages this environment for."""
    locked: frozenset[str] = frozenset()
    """What that project's next sync installs."""
    home: Path | None = None
    """That project's folder."""

    @classmethod
    def here(cls) -> "Survey":
        """Survey this machine and this environment."""
        machine = hardware.this_platform(), hardware.accelerators()
        return cls(*machine, Inventory.installed(), environment.site_packages())

    @functools.cached_property
    def pins(self) -> defaultdict[str, list[Pin]]:
        """The requirements on each name. An extra is in force if some distribution asks for it."""
        found = defaultdict(list)
        queue = [(component, "") for component in self.installed.values()]
        for holder, extra in queue:
            with contextlib.suppress(ValueError):  # Damaged metadata holds nothing.
                for needed in holder.requires(extra):
                    found[name := canonical(needed.name)].append(Pin(holder, needed))
                    if name in self.installed:
                        asked = [(self.installed[name], extra) for extra in needed.extras]
                        queue += [item for item in asked if item not in queue]
        return found

    @functools.cached_property
    def pytorch_cuda(self) -> int:
        """The major release of CUDA that PyTorch is built for, or 0. It is read, not imported."""
        with contextlib.suppress(KeyError, OSError):
            text = (self.installed["torch"].site / "torch" / "version.py").read_bytes()
            if match := re.search(rb"^cuda\b[^=\n]*= *['\"](\d+)\.", text, re.MULTILINE):
                return int(match[1])
        return 0

    @functools.cached_property
    def cuda_in_use(self) -> int:
        """The major release of CUDA that the environment's builds and libraries are for, or 0."""
        for build in self.builds():
            if release := stock.built_as(build.site / RUNTIME, "cuda_version"):
                return int(release.partition(".")[0])
        # Each CUDA pack clashes with the libraries of the other release.
        present = {*self.installed, *self.locked}
        suitable = [e.cuda for e in catalog.CATALOG if e.cuda and present.isdisjoint(e.clashes)]
        return suitable[0] if len(suitable) == 1 else 0

    @property
    def stand_in_folder(self) -> Path:
        """Where the placeholders' wheels are kept, for a requirements or lock file to name."""
        return (self.home or self.site) / STAND_IN_FOLDER

    def unmet(self, requirements: Iterable[Requirement]) -> list[Requirement]:
        """Return those of the requirements that the installed packages do not satisfy."""
        return [
            needed
            for needed in requirements
            if (found := self.installed.get(canonical(needed.name))) is None
            or not needed.specifier.contains(found.version, prereleases=True)
        ]

    def offers(self) -> list[Entry]:
        """Return the packs that can be had for this platform."""
        return [entry for entry in catalog.CATALOG if self.platform in entry.megabytes]

    def replaceable(self) -> dict[str, str]:
        """Map each build of `onnxruntime` whose job a pack can do here to its provider."""
        return {build: entry.provider for entry in self.offers() for build in entry.replaces}

    def builds(self) -> list[Component]:
        """List the installed builds of `onnxruntime`, in the order that an import finds them."""
        return [component for component in self.installed.values() if component.is_build]

    def holds(self, component: Component) -> bool:
        """Say whether a distribution is in this environment, and not in one that it only sees."""
        return os.path.realpath(component.site) == os.path.realpath(self.site)

    def untouchable(self) -> list[Component]:
        """Return what conda or the system installed in this very environment."""
        return [c for c in self.installed.values() if self.holds(c) and not self.may_change(c)]

    def other_owner(self, component: Component) -> str | None:
        """Name the owner of a package, if that is conda, the system or another environment."""
        if not self.holds(component):
            return f"the installation in {component.site}"
        return environment.other_installer(component)

    def may_change(self, component: Component) -> bool:
        """Say whether UORT may remove or replace a distribution, given the user's consent."""
        return self.other_owner(component) is None

    def kept_builds(self) -> list[Component]:
        """List the installed builds that no pack replaces. Such a build serves as stock."""
        spoken_for = {RUNTIME, *self.replaceable()}
        return [build for build in self.builds() if build.name not in spoken_for]

    def driven_by(self, entry: Entry) -> list[Accelerator]:
        """Return the devices that the pack would run on."""
        return [d for d in self.accelerators if hardware.drives(entry, d, self.platform)]
