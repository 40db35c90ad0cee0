"""Takes charge of the sessions that a program creates itself, with a list of providers."""

from typing import Any

from uort._dropin import offered
from uort._packs.contract import CPU
from uort._sessions import api
from uort._sessions.opening import Opener
from uort._sessions.plan import Policy
from uort._sessions.reporter import Reporter
from uort._upstream import sessions


def route(session: Any, providers: Any, provider_options: Any, disabled: Any) -> bool:
    """Open a session under UORT's management, unless it needs none. Say whether it did."""
    opener, (_, options, _) = new_opener(), sessions.arguments(session, None)
    registry = opener.backends.registry
    if not providers:
        from uort._dropin import own_providers

        providers, provider_options = own_providers.as_list(registry, options), None
    elif has_own_providers(session):
        return False
    if not providers or (given := opener.requested(providers, provider_options)) is None:
        return False
    names = [entry if isinstance(entry, str) else entry[0] for entry in providers]
    # Programs often write the CPU provider's name after those that they were offered.
    was_offered = all(offered.was_offered(name) for name in names if name != CPU)
    opener = opener.with_list(given, offered=was_offered)
    if all(map(registry.is_builtin, names)) and not opener.policy.chooses:
        return False
    opener.open(session, disabled)
    return True


def rescue(session: Any, disabled: Any) -> bool:
    """Run in a worker, on the stock runtime, a model that is too new for the pack's runtime."""
    from uort._backends import mistakes
    from uort._model import source

    opener, (given, _, _) = new_opener(), sessions.arguments(session, disabled)
    if not mistakes.too_new_for_carried(source.identify(given, opener.backends.store)):
        return False
    opener.with_list({CPU: {}}).open(session, disabled)
    return True


def has_own_providers(session: Any) -> bool:
    """Say whether the program has put providers in its `SessionOptions`."""
    _, options, _ = sessions.arguments(session, None)
    return options is not None and bool(options.has_providers())


def new_opener() -> Opener:
    """Return what opens an unmodified program's sessions: with warnings, but no line for each."""
    reporter = Reporter(None, quiet=False, announces=False)
    return Opener(api.backends_of(None), Policy(), reporter)
