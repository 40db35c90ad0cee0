"""Makes the packs importable in a folder that `uort install --target` wrote."""

import importlib
import os
import sys

from uort._errors import UsageError
from uort._host import system
from uort._packs.distributions import MANIFEST

VARIABLE = "UORT_PACKS_DIR"
"""The folders in use. It is how they reach the workers of a frozen app."""


def use(folder: str | os.PathLike[str] | None) -> None:
    """Put the folder on the search path, with those of the process that started this one."""
    listed = list(filter(os.path.isabs, os.environ.get(VARIABLE, "").split(os.pathsep)))
    if folder is not None:
        listed.append(folder := os.path.abspath(folder))
        if not os.path.isdir(folder):
            raise UsageError(f"the folder of packs {folder} does not exist")
        if os.path.isfile(manifest := os.path.join(folder, MANIFEST)):
            _check(manifest)
        os.environ[VARIABLE] = os.pathsep.join(dict.fromkeys(listed))
        importlib.invalidate_caches()
    sys.path += [entry for entry in dict.fromkeys(listed) if entry not in sys.path]


def _check(manifest: str) -> None:
    import json

    from uort._packs.supply.targets import Target

    try:
        with open(manifest, "rb") as file:
            record = json.load(file)
        target = Target(record["platform"], record["python"])
        suits = target.is_this_python()
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise UsageError(f"{manifest} is damaged: {error!r}", "get the packs again") from error
    if not suits:
        here = "Python {}.{} on {} {}".format(*sys.version_info[:2], sys.platform, system.machine())
        reason = f"the packs in {os.path.dirname(manifest)} are for {target}, and this is {here}"
        raise UsageError(reason, "get the packs that were made for this one")
