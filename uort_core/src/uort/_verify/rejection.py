"""The reasons for which a session does not use a provider."""

from typing import Literal

from uort._errors import ProviderError

Outcome = Literal["running", "pending", "unavailable", "failed", "crashed", "wrong", "slower"]

_FIXES = {
    "failed": "`uort doctor MODEL` shows which providers take the model",
    "crashed": "pass isolate=True to survive a crash; `uort cache clear` has it tried again",
    "wrong": "report it to the provider's maker; verify=False, or UORT_VERIFY=0, uses it unchecked",
    "slower": "none is needed; `uort tune` may find a faster set-up, and prefer= forces this one",
}


class Rejection(ProviderError):
    """Says why a session does not use a provider. Each outcome has a usual fix."""

    retime_at = 0
    """For a provider that was slower: how many elements an input needs to earn it another try."""

    def __init__(self, outcome: Outcome, reason: str, fix: str = "") -> None:
        super().__init__(reason, fix or _FIXES.get(outcome, ""))
        self.outcome = outcome
