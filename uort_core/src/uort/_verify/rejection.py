"""The reasons for which a session does not use a provider."""

from typing import Literal

from uort._errors import ProviderError

Outcome = Literal["running", "pending", "unavailable", "failed", "crashed", "wrong", "slower"]

_FIXES = {
    "failed": "`uort doctor MODEL` shows which providers take the model",
    "crashed": "isolate=True keeps a crash away from the program; `uort cache clear` forgets this",
    "wrong": "report it to the provider's maker; verify=False uses the provider regardless",
    "slower": "none is needed; `uort tune` may find a faster set-up, and prefer= keeps it",
}


class Rejection(ProviderError):
    """Says why a session does not use a provider. Each outcome has a usual fix."""

    retime_at = 0
    """For a provider that was slower: how many elements an input needs to earn it another try."""

    def __init__(self, outcome: Outcome, reason: str, fix: str = "") -> None:
        super().__init__(reason, fix or _FIXES.get(outcome, ""))
        self.outcome = outcome
