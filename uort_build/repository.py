"""The distributions in a checkout: which of them a machine can use, and which need which."""

import os
import re
import shutil
import sysconfig
from collections.abc import Iterable
from pathlib import Path

from packaging.utils import canonicalize_name

from uort_build.donor import Target
from uort_build.from_core import ROOT as ROOT
from uort_build.project import Project

CORE = "uort-core"
PYTHONS = ("3.11", "3.12", "3.13", "3.14")


def names() -> list[str]:
    """Return every distribution's name."""
    return sorted(
        canonicalize_name(file.parent.name) for file in ROOT.glob("uort_*/pyproject.toml")
    )


def folder(name: str) -> Path:
    """Return a distribution's source folder."""
    return ROOT / name.replace("-", "_")


def is_pack(name: str) -> bool:
    """Say whether the distribution is a pack."""
    return name.startswith("uort-pack-")


def supports(name: str, target: Target) -> bool:
    """Say whether the distribution has a wheel for the target."""
    return not is_pack(name) or Project(folder(name)).donor.tags_for(target) is not None


def needed(requirements: Iterable[str], target: Target) -> list[str]:
    """Return the target's distributions that these requirements lead to. The core is always one."""
    found: list[str] = []
    queue = [CORE, *requirements]
    for name in map(name_in, queue):
        if name in names() and name not in found and supports(name, target):
            found.append(name)
            queue += [needed.name for needed in Project(folder(name)).metadata.dependencies]
    return found


def name_in(requirement: str) -> str:
    """Return the canonical name that a requirement such as `uort-all[full]` begins with."""
    return canonicalize_name(re.split(r"[^\w.-]", requirement.strip())[0])


def settings(name: str, target: Target) -> list[str]:
    """Return the config settings for the target. For another machine the core has no C++."""
    if name == CORE and target == Target():
        return [f"cpp.required={_can_compile()}"]
    chosen = {"platform": target.platform, "python-version": target.python}
    return [f"{setting}={value}" for setting, value in chosen.items() if value]


def _can_compile() -> bool:
    """Say whether the tools are here, so that a failure to build the C++ is the source's fault."""
    compiler = os.environ.get("CXX", "").split() or ["cl" if os.name == "nt" else "c++"]
    header = Path(sysconfig.get_path("include"), "Python.h")
    return bool(shutil.which(compiler[0])) and header.exists()
