"""Noticing, on import, that builds of `onnxruntime` have overwritten or emptied their folder."""

import os
import warnings
from importlib.machinery import ModuleSpec
from types import ModuleType

from uort._errors import FallbackWarning, UortError
from uort._host import system

_WARNED = "_UORT_WARNED_OF_BUILDS"
"""Set to the folder, so that workers and other children do not say it again."""


def warn_if_mixed(folder: str) -> None:
    """A healthy environment pays for one listing of a folder that was listed a moment ago."""
    site = os.path.dirname(folder)
    try:
        names = [name for name in os.listdir(site) if name.startswith("onnxruntime")]
    except OSError:  # As in a zip file.
        return
    if sum(name.endswith(".dist-info") and "+uort" not in name for name in names) < 2:
        return
    from uort._packs import distributions
    from uort._packs.supply import commands

    builds = [f"{d.name} {d.version}" for d in distributions.installed([site]) if d.is_build]
    if builds[1:] and os.environ.get(_WARNED) != folder and not commands.sealed():
        os.environ[_WARNED] = folder
        reason = f"{' and '.join(builds)} share one folder, so one has overwritten the other"
        fault = UortError(reason, commands.uort_install())
        warnings.warn(system.printable(fault), FallbackWarning, stacklevel=3)


def hollow(spec: ModuleSpec | None) -> ModuleSpec | None:
    """For a package with no `__init__.py`: a spec that fails with advice, if a build lists one."""
    from uort._packs import distributions

    owner = next((found for found in distributions.installed() if found.is_build), None)
    if owner is None and not any(os.path.isdir(f"{f}/capi") for f in _folders(spec)):
        return spec
    return ModuleSpec("onnxruntime", _Hollow())  # type: ignore[arg-type]


def _folders(spec: ModuleSpec | None) -> list[str]:
    return list(spec.submodule_search_locations or ()) if spec else []


class _Hollow:
    def create_module(self, spec: ModuleSpec) -> None:
        from uort._packs.supply import commands

        reason = (
            "onnxruntime's files are gone, as when a build that shared its folder is uninstalled"
        )
        fix = commands.sealed("reinstall onnxruntime")
        fault = UortError(reason, fix or f"{commands.uort_install()}  (`uort doctor` tells more)")
        raise ImportError(str(fault), name="onnxruntime")

    def exec_module(self, module: ModuleType) -> None:
        """Never reached, but importlib takes a loader without it for an obsolete one."""
