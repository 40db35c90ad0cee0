"""Everything that a provider pack imports from the core.

A pack describes itself with `Pack` and `Provider`, and implements hooks that it marks with
`hookimpl`. docs/writing-a-pack.md shows how.
"""

from uort._errors import ProviderError, UsageError
from uort._host.devices import devices as pci_devices
from uort._host.search import find_library
from uort._packs.contract import (
    Availability,
    Candidate,
    Failure,
    Finding,
    Pack,
    Provider,
    Request,
    Setup,
    Workload,
    hookimpl,
)
from uort._packs.supply.commands import install_command, uninstall_command
from uort._packs.turns import turn
from uort._packs.weaknesses import Weakness

__all__ = [
    "Availability",
    "Candidate",
    "Failure",
    "Finding",
    "Pack",
    "Provider",
    "ProviderError",
    "Request",
    "Setup",
    "UsageError",
    "Weakness",
    "Workload",
    "find_library",
    "hookimpl",
    "install_command",
    "pci_devices",
    "turn",
    "uninstall_command",
]
