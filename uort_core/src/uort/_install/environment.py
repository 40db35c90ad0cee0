"""Says where this Python environment's packages go, and which of them UORT may change."""

import contextlib
import functools
import site
import sys
import sysconfig
from pathlib import Path

from uort._errors import UortError
from uort._install.components import Component
from uort._packs import distributions
from uort._packs.catalog import CORE
from uort._packs.supply import settings


def site_packages() -> Path:
    """Return the folder that packages are installed in: the environment's, or the user's."""
    core = distributions.find(CORE)
    if core and sys.prefix == sys.base_prefix and site.USER_SITE:
        with contextlib.suppress(OSError):
            if core.site.samefile(site.USER_SITE):
                return core.site
    return Path(sysconfig.get_path("purelib"))


def root(own_site: Path) -> Path:
    """Return the folder that holds all of an environment's files, its scripts included."""
    prefixes = map(Path, filter(None, [sys.prefix, site.USER_BASE]))
    return next(filter(own_site.is_relative_to, prefixes), own_site)


def other_installer(component: Component) -> str | None:
    """Name the tool that installed a package, or return None for pip and tools like it."""
    if not component.records_exactly:
        return component.read("INSTALLER").strip() or "the system's package manager"
    # A conda package that was made from a wheel can still name pip as its installer.
    return "conda" if f"/{component.info.name}/" in _conda_records(component.site) else None


def require_changeable(break_system_packages: bool) -> None:
    """Raise UortError for a Python that belongs to the system, unless pip would go ahead."""
    marker = Path(sysconfig.get_path("stdlib"), "EXTERNALLY-MANAGED")
    if sys.prefix != sys.base_prefix or not marker.exists():
        return
    if not (break_system_packages or settings.breaks_system_packages()):
        reason = f"{sys.executable} is externally managed, so UORT leaves it alone"
        raise UortError(reason, "use a virtual environment, or pass --break-system-packages")


@functools.cache
def _conda_records(own_site: Path) -> str:
    """Return the text of conda's lists of the files that it installed in this environment."""
    files = (file for prefix in own_site.parents[:3] for file in prefix.glob("conda-meta/*.json"))
    return "".join(file.read_text("utf-8", "replace") for file in files)
