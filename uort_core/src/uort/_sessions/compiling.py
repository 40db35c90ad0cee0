"""Creating a session through the compile cache, where that pays."""

import contextlib
import dataclasses
import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from uort._cache import compiled
from uort._cache.store import Store, names_in, remove
from uort._errors import UsageError
from uort._packs.contract import Setup
from uort._sessions import description, native
from uort._sessions.description import Operators, Signature
from uort._sessions.recipe import Recipe

_LONGEST_WAIT = 1800
_LEAST_GAIN = 0.005
_CALLER_MANAGES = ("ep.context", "ep.share", "session.optimized_model", native.RECORD_PLACEMENT)


class Amend(Protocol):
    """A pack's `uort_compile_cache`, with its request and set-up given."""

    def __call__(self, folder: Path, *, filled: bool) -> Setup | None: ...


class Made(NamedTuple):
    """A stock session, and the original model's signature and placement."""

    session: Any
    signature: Signature
    operators: Operators
    from_cache: bool = False
    after_first_run: Callable[[], None] | None = None

    @classmethod
    def of(cls, session: Any) -> "Made":
        """For a session that loaded the original model."""
        return cls(session, Signature.of(session), description.placement(session))


def suits(recipe: Recipe) -> bool:
    """Whether the model can be cached, and the caller asks nothing that a cache would defeat."""
    model, options = recipe.keeper.original, recipe.options
    return (
        recipe.cached
        and not model.facts.precompiled
        and model.size < compiled.size_limit()
        and not {"optimized_model_filepath", "enable_profiling"} & options.attributes.keys()
        and not any(key.startswith(_CALLER_MANAGES) for key in options.config)
        and not recipe.keywords.get("read_config_from_model")
    )


def through_cache(
    store: Store, key: str, amend: Amend, create: Callable[[Setup], Any]
) -> Made | None:
    """The session, or None if the caller must create it without the cache."""
    entry = compiled.find(store, key)
    if entry is None and amend(store.folder, filled=False) is not None:
        with compiled.turn_to_fill(store, key, wait=_LONGEST_WAIT) as folder:
            entry = compiled.find(store, key)  # Another process may have just filled it.
            if entry is None and folder is not None:
                compiled.discard(store, key)
                return _fill(store, key, folder, amend, create)
    if entry is None or not entry.facts["pays"]:
        return None
    made = _load(store, key, entry, amend, create)
    if made is None:
        compiled.discard(store, key)
    return made and made._replace(from_cache=True)


def _fill(
    store: Store, key: str, folder: Path, amend: Amend, create: Callable[[Setup], Any]
) -> Made | None:
    filling, reusing = amend(folder, filled=False), amend(folder, filled=True)
    if filling is None or reusing is None:
        return None
    start = time.perf_counter()
    try:
        made: Made | None = Made.of(create(filling))
    except UsageError:
        raise
    except Exception:  # Perhaps the disk is full. If the model is at fault, that will show.
        return None
    assert made is not None
    slow = time.perf_counter() - start
    facts = {"pays": True, "signature": dataclasses.asdict(made.signature)}
    entry = compiled.Entry(folder, {**facts, "operators": made.operators})
    if reusing.model is None:  # The provider manages the folder, and may add to it when it runs.
        compiled.seal(store, key, entry)
        return made._replace(after_first_run=functools.partial(compiled.seal, store, key, entry))

    # Carry on with the stored form, so that what is checked is what later processes will run.
    made, start = None, time.perf_counter()
    made = _load(store, key, entry, amend, create)
    fast = time.perf_counter() - start
    if made is None or fast > min(0.8 * slow, slow - _LEAST_GAIN):
        made, entry = None, compiled.Entry(folder, {"pays": False})
        for name in names_in(folder):
            remove(folder / name)
    compiled.seal(store, key, entry)
    return made


def _load(
    store: Store, key: str, entry: compiled.Entry, amend: Amend, create: Callable[[Setup], Any]
) -> Made | None:
    setup = amend(entry.folder, filled=True)
    signature = Signature.from_dict(entry.facts["signature"])
    with contextlib.suppress(Exception):  # A cache may cost time, never a result.
        if setup is not None and _takes_the_same(session := create(setup), signature):
            reseal = None if setup.model else functools.partial(compiled.seal, store, key, entry)
            return Made(session, signature, entry.facts["operators"], after_first_run=reseal)
    return None


def _takes_the_same(session: Any, original: Signature) -> bool:
    loaded = Signature.of(session)
    return (loaded.inputs, loaded.initializers) == (original.inputs, original.initializers) and [
        (output.name, output.type) for output in loaded.outputs
    ] == [(output.name, output.type) for output in original.outputs]
