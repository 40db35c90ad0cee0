"""Everything that a provider pack needs from the core. See docs/writing-a-pack.md."""

from uort._errors import ProviderError, UsageError
from uort._packs.contract import (
    Availability,
    Candidate,
    Pack,
    Provider,
    Request,
    Setup,
    Workload,
    hookimpl,
)
from uort._packs.install import install_command

__all__ = [
    "Availability",
    "Candidate",
    "Pack",
    "Provider",
    "ProviderError",
    "Request",
    "Setup",
    "UsageError",
    "Workload",
    "hookimpl",
    "install_command",
]
