"""Under `uort exec`: UORT chooses the provider for every session."""

from typing import Any

from uort._dropin import lists


def route(session: Any, providers: Any, provider_options: Any, disabled: Any) -> bool:
    """Open the session, unless the program has set up providers in a way of its own."""
    if lists.has_own_providers(session):
        return False
    opener = lists.new_opener()
    given = opener.requested(providers, provider_options)
    if given is None:
        return False
    opener.with_list(given, chooses=True).open(session, disabled)
    return True
