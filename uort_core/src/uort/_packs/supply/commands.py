"""Writes the command that installs, repairs or removes a package, as the fix in a message."""

import os
import sys
from pathlib import Path

from uort._host import system
from uort._packs import catalog, distributions


def install_command(*distributions: str, reinstall: bool = False) -> str:
    """Return a command line that installs the distributions into this environment.

    Each is a name, with extras or a version range if need be. `reinstall` replaces the files of
    what is installed and leaves its dependencies alone. Where no command can do the job, as in a
    frozen app, the result is a sentence that says what can.
    """
    action = f"{'reinstall' if reinstall else 'install'} {' and '.join(distributions)}"
    if advice := sealed(action):
        return advice
    packs = []
    for requirement in distributions:
        name, bracket, extras = requirement.partition("[")
        entry = catalog.BY_DISTRIBUTION.get(name)
        if entry and entry.manual:
            return entry.manual
        if entry and not extras.partition("]")[2]:  # It has no range of versions.
            packs.append(entry.name + bracket + extras)
    if packs and len(packs) == len(distributions):
        return uort_install(*packs)
    from uort._packs.supply import pip_command

    return pip_command.install(distributions, reinstall)


def uninstall_command(*distributions: str) -> str:
    """Return a command line that removes the distributions from this environment."""
    if advice := sealed(f"uninstall {' and '.join(distributions)}"):
        return advice
    from uort._packs.supply import pip_command

    return pip_command.line("uninstall", *distributions)


def uort_install(*packs: str) -> str:
    """Return the command `uort install PACKS`, as it must be typed to reach this environment."""
    import importlib.util
    import shutil

    script = shutil.which("uort")
    on_path = script and os.path.dirname(script) == os.path.dirname(sys.executable)
    program = ["uort"] if on_path else [sys.executable, "-m", "uort"]
    line = system.command(*program, "install", *packs)
    if shutil.which("uv") or importlib.util.find_spec("pip"):
        return line
    return f"{system.command(sys.executable, '-m', 'ensurepip')} && {line}"


def sealed(action: str = "change it") -> str | None:
    """Say what to do instead, in a frozen app or a bundle, which no installer can change.

    Anywhere else, return None.
    """
    if getattr(sys, "frozen", False):
        return f"{action} where this application is built, and build it again"
    bundles = (folder for folder in Path(__file__).parents if folder.name == "onnxruntime")
    if any((folder / distributions.MANIFEST).is_file() for folder in bundles):
        return f"{action} where this bundle was made, and run `uort bundle` again"
    return None
