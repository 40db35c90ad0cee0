"""The command that installs or repairs a distribution, given how UORT itself was installed."""

import sys

from uort._host import system


def install_command(*distributions: str, reinstall: bool = False) -> str:
    """A command line that installs the distributions into this environment."""
    repair = ["--force-reinstall", "--no-deps"] if reinstall else []
    return system.command(sys.executable, "-m", "pip", "install", *repair, *distributions)
