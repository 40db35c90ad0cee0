"""Keeping a model, or single calls, away from what a provider is known to get wrong.

A first input with ordinary values would pass the comparison, and a later one go wrong in silence.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from uort._cache import digests
from uort._cache.store import Store
from uort._guards import extents
from uort._guards.limits import InputGuard, Limits
from uort._model import source
from uort._model.source import Model
from uort._packs.contract import Provider
from uort._packs.weaknesses import NARROWED, Weakness
from uort._version import __version__

Guard = Callable[[Mapping[str, Any]], str | None]

_FORMAT = 5
"""Part of the key of stored `Limits`. Raise it when they, or what the analysis finds, change."""


class Screening(NamedTuple):
    """What a provider's weaknesses mean for one model."""

    refusal: str | None = None
    """Why the provider cannot be trusted with the model on any input."""
    guard: Guard | None = None
    """Says why a call must go to the CPU provider, or gives None. It never raises."""


def screen(provider: Provider, model: Model, store: Store) -> Screening:
    """Hold the provider's weaknesses against the model."""
    table = [*(NARROWED[kind] for kind in provider.narrows), *provider.weaknesses]
    if not table:
        return Screening()
    key = digests.of_value("limits", _FORMAT, __version__, model.digest, repr(table))
    if known := store.get("models", key):
        limits = Limits(**known)
    elif found := _analysed(table, model, store):
        limits = found
        store.put("models", key, limits._asdict())
    else:
        return Screening(guard=functools.partial(_by_type, table))
    guarded = limits.checks or limits.defaults
    return Screening(limits.refusal, InputGuard(limits).check if guarded else None)


def _analysed(table: Sequence[Weakness], model: Model, store: Store) -> Limits | None:
    """None for a model whose graph cannot be read, or whose file has changed."""
    from uort._guards import screening

    if not (model.digest and model.facts.ir_version):
        return None
    if (
        isinstance(model.source, str)
        and source.identify(model.source, store).digest != model.digest
    ):
        return None
    try:
        return screening.limits(table, source.read_graph(model.source), model.data_folder)
    except OSError:
        return None
    except (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError):
        return Limits(refusal="the graph is malformed, so its weaknesses cannot be ruled out")


def _by_type(table: Sequence[Weakness], feed: Mapping[str, Any]) -> str | None:
    """Without a graph, only an input's own type and size can be judged."""
    for name, value in feed.items() if isinstance(feed, Mapping) else ():
        values = extents.array(value, "")
        if values is None:
            continue
        for weakness in (each for each in table if values.dtype.name in each.types):
            if weakness.when == "large" and values.dtype.kind in "iu":
                extent = extents.of(name, values)
                if max(-extent.low, extent.high) > weakness.limit:
                    return f"{weakness.reason}, and the input {name!r} needs more"
            elif (
                weakness.when == "always" and not weakness.operators and not isinstance(value, list)
            ):
                return f"{weakness.reason}, which is the type of the input {name!r}"
    return None
