"""Keeps a provider to its proved operators, and keeps calls away from its known weaknesses.

Comparison alone would not do: a first input with ordinary values would pass it, and a later one go
wrong in silence. `screen` is the way in. It analyses a model once, and stores the result.
"""

import functools
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from uort._cache import digests
from uort._cache.store import Store
from uort._guards import extents, proofs
from uort._guards.limits import Cut, InputGuard, Limits, unmeasurable
from uort._model import source
from uort._model.source import Model
from uort._packs.contract import Provider
from uort._packs.weaknesses import NARROWED, Weakness
from uort._version import __version__

Guard = Callable[[Mapping[str, Any]], str | None]

_FORMAT = 7
"""Part of the key of stored `Limits`. Raise it when they, or what the analysis finds, change."""


class Screening(NamedTuple):
    """The result of `screen`: a refusal, or the model's pieces and the guard for its calls."""

    refusal: str | None = None
    """Why the provider gets no part of the model."""
    guard: Guard | None = None
    """Says why a call must go to the CPU provider, or gives None. It never raises."""
    cut: Cut | None = None
    """The pieces to run, if some nodes stay on the CPU provider."""


def screen(provider: Provider, model: Model, store: Store) -> Screening:
    """Work out which of a model's nodes the provider may take, and make the guard for its calls."""
    table = weaknesses(provider)
    if not (table or provider.proved):
        return Screening()
    try:
        listed = provider.proved.read_bytes() if provider.proved else None
        limits = _limits(table, listed, model, store)
    except (OSError, ValueError) as error:
        return Screening(f"its list of proved operators cannot be read: {error}")
    if limits is None and provider.proved:
        return Screening(
            "the graph cannot be read, so UORT cannot tell that its operators are safe"
        )
    if limits is None:
        return Screening(guard=functools.partial(_by_type, table))
    guarded = limits.checks or limits.defaults
    return Screening(limits.refusal, InputGuard(limits).check if guarded else None, limits.cut)


def is_known_to_refuse(provider: Provider, model: Model, store: Store) -> bool:
    """Say whether an earlier screening gave the provider none of the model. It reads no graph."""
    try:
        listed = provider.proved.read_bytes() if provider.proved else None
    except OSError:
        return False
    known = _stored(_key(weaknesses(provider), listed, model), store)
    return bool(known and known.refusal)


def weaknesses(provider: Provider) -> list[Weakness]:
    """List a provider's weaknesses, including those that its `narrows` implies."""
    return [*(NARROWED[kind] for kind in provider.narrows), *provider.weaknesses]


def _limits(
    table: Sequence[Weakness], listed: bytes | None, model: Model, store: Store
) -> Limits | None:
    """Return the model's limits: from the store, or else by analysing it and storing the result.

    Raises ValueError if the list of proved operators is damaged.
    """
    key = _key(table, listed, model)
    if known := _stored(key, store):
        return known
    found = _analysed(table, None if listed is None else proofs.parse(listed), model)
    if found:
        # As one string, since the store would give each of thousands of numbers a line of its own.
        store.put("models", key, {"limits": json.dumps(found)})
    return found


def _key(table: Sequence[Weakness], listed: bytes | None, model: Model) -> str:
    rules = repr(table), listed is not None and digests.of_bytes(listed)
    return digests.of_value("limits", _FORMAT, __version__, model.digest, rules)


def _stored(key: str, store: Store) -> Limits | None:
    record = store.get("models", key)
    return Limits.from_list(json.loads(record["limits"])) if record else None


def _analysed(
    table: Sequence[Weakness], proved: proofs.Proofs | None, model: Model
) -> Limits | None:
    """Analyse the model. Return None if its graph cannot be read, or its file has changed."""
    from uort._guards import screening

    if not (model.digest and model.facts.ir_version):
        return None
    try:
        found = screening.limits(table, proved, source.read_graph(model.source), model.data_folder)
    except OSError:
        return None
    except (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError):
        found = Limits(refusal="the graph is malformed, so its known faults cannot be ruled out")
    return found if model.is_untouched() else None


def _by_type(table: Sequence[Weakness], feed: Mapping[str, Any]) -> str | None:
    """Guard a model whose graph cannot be read, by each input's own type and range alone."""
    try:
        reasons = (_of_value(table, name, value) for name, value in feed.items())
        return next(filter(None, reasons), None)
    except Exception as error:
        return unmeasurable(error)


def _of_value(table: Sequence[Weakness], name: str, value: Any) -> str | None:
    values = extents.array(value, "")
    for weakness in (each for each in table if values.dtype.name in each.types):
        if weakness.when == "large" and values.dtype.kind in "iu":
            extent = extents.of(name, values)
            if max(-extent.low, extent.high) > weakness.limit:
                return f"{weakness.reason}, and the input {name!r} needs more"
        elif weakness.when == "always" and not weakness.operators and not isinstance(value, list):
            return f"{weakness.reason}, which is the type of the input {name!r}"
    return None
