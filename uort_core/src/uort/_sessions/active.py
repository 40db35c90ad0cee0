"""`ActiveProvider`: a provider that has opened a session's model."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal

from uort._backends.backend import Backend
from uort._backends.description import Description
from uort._backends.spec import SessionSpec
from uort._cache.verdicts import Verdict
from uort._guards.guards import Guard
from uort._packs.contract import Precision
from uort._verify.monitor import Monitor


@dataclass(frozen=True, slots=True, eq=False)
class ActiveProvider:
    """A provider's running model, with what is known of it and what watches it."""

    index: int
    """Its place in the session's plan."""
    spec: SessionSpec
    verdict: Verdict
    backend: Backend
    description: Description
    guard: Guard | None = None
    monitor: Monitor | None = None
    quarantined: bool = False
    """Whether it is in a worker only because it once killed a process."""
    needs_host_inputs: bool = False
    """Whether the program may pass it tensors on a device that it cannot read."""

    @property
    def has_session(self) -> bool:
        """Whether its backend can still be called."""
        return self.backend is not None

    @property
    def precision(self) -> Precision | Literal["int8"]:
        """The lowest precision that it computes in."""
        return self.spec.lowest_precision(self.description.precision)

    def without_session(self) -> "ActiveProvider":
        """Return what is left to describe the provider by, once its session has been freed."""
        freed: Any = None
        return dataclasses.replace(self, backend=freed)
