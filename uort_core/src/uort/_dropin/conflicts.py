"""Warns, on import, that builds of `onnxruntime` have overwritten or emptied their folder."""

import os
import warnings

from uort._errors import FallbackWarning, UortError
from uort._host import system
from uort._packs import stock

_WARNED = "_UORT_WARNED_OF_BUILDS"
"""Set to the folder, so that workers and other children do not say it again."""


def warn_if_damaged(stock_folder: str) -> None:
    """Warn if two builds share the folder, or if one is listed and yet the core's has to serve.

    A healthy environment pays for one listing of a folder that was listed a moment ago.
    """
    own = stock.is_own(stock_folder)
    site = os.path.dirname(os.path.dirname(stock_folder) if own else stock_folder)
    expected = 0 if own else 1
    try:
        names = [name for name in os.listdir(site) if name.startswith("onnxruntime")]
    except OSError:  # As in a zip file.
        return
    if sum(name.endswith(".dist-info") and "+uort" not in name for name in names) <= expected:
        return
    from uort._packs import distributions
    from uort._packs.supply import commands

    builds = [f"{d.name} {d.version}" for d in distributions.installed([site]) if d.is_build]
    if len(builds) <= expected or os.environ.get(_WARNED) == stock_folder or commands.sealed():
        return
    os.environ[_WARNED] = stock_folder
    listed = " and ".join(builds)
    if own:
        reason = f"the files of {listed} are gone, so UORT's own CPU build is in use"
    else:
        reason = f"{listed} share one folder, so one has overwritten the other"
    fault = UortError(reason, commands.uort_install())
    warnings.warn(system.printable(fault), FallbackWarning, stacklevel=3)
