"""Creates a session through the compile cache, where that makes it start faster."""

import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from uort._backends import description, faults, native
from uort._backends.description import Operators, Signature
from uort._backends.spec import SessionSpec
from uort._cache import compiled
from uort._cache.compiled import CompiledModel
from uort._cache.store import Store, names_in, remove
from uort._errors import UsageError
from uort._packs.contract import CPU, Provider, Setup

_LEAST_GAIN = 0.005
_TRIES = 5
_TIME_TO_RETRY = 1.0
_A_QUICK_FAILURE = 5.0
_UNDERSTOOD = (
    *("session.intra_op", "session.inter_op", "session.force_spinning_stop"),
    *("session.dynamic_block_base", "session.set_denormal_as_zero", "session.use_env_allocators"),
    *("session.disable_prepacking", "session.disable_quant_qdq", native.NO_CPU),
    *("optimization.", "mlas.", "ep.dml."),
)
"""How the config entries start that are known to name no file and to mean the same for a compiled
model. Any other could make the cache serve something else, and so turns it off."""


class Amend(Protocol):
    """A pack's `uort_compile_cache` hook, with its request and set-up already given."""

    def __call__(self, folder: Path, *, filled: bool) -> Setup | None: ...


class CompiledSession(NamedTuple):
    """A stock session that is ready to run, with the original model's signature and placement."""

    session: Any
    signature: Signature
    operators: Operators
    from_cache: bool = False
    after_first_run: Callable[[], None] | None = None
    cache_fault: str = ""

    @classmethod
    def of(cls, session: Any) -> "CompiledSession":
        """Describe a session that loaded the original model."""
        return cls(session, Signature.of(session), description.placement(session))


def suits(spec: SessionSpec) -> bool:
    """Say whether the model can be cached, and no option of the caller's rules that out."""
    model, options = spec.model.original, spec.options
    return (
        spec.cached
        and not model.facts.precompiled
        and model.size < compiled.size_limit()
        and not {"optimized_model_filepath", "enable_profiling"} & options.attributes.keys()
        and all(key.startswith(_UNDERSTOOD) for key in options.config)
        and not spec.keywords.get("read_config_from_model")
    )


class CompileCache:
    """Creates one spec's session from the cache, or compiles it into the cache.

    If anything goes wrong with the cache, the session is created without it.
    """

    def __init__(
        self,
        store: Store,
        key: str,
        model_name: str,
        provider: Provider,
        amend: Amend,
        create: Callable[[Setup], Any],
    ) -> None:
        self.store, self.key, self.model_name, self.provider = store, key, model_name, provider
        self.amend, self.create, self._fault = amend, create, ""

    def open(self, plain: Setup, *, fills: bool) -> CompiledSession:
        """Load the session from the cache, compile it into the cache, or else create it plainly."""
        made = self._through_cache(fills) or CompiledSession.of(self.create(plain))
        return made._replace(cache_fault=self._fault)

    def _through_cache(self, fills: bool) -> CompiledSession | None:
        entry = compiled.find(self.store, self.key)
        if entry is None and fills and self.amend(self.store.folder, filled=False) is not None:
            # The CPU provider loads the original in less time than another process takes to fill.
            waits = self.provider.name != CPU
            with compiled.turn_to_fill(self.store, self.key, waits=waits) as folder:
                # Asked first, or an entry that is sealed just after `find` would look damaged.
                was_sealed = compiled.exists(self.store, self.key)
                entry = compiled.find(self.store, self.key)  # By the process that we waited for.
                if entry is None and was_sealed:
                    self._set_aside("its files are damaged")
                if entry is None and folder is not None:
                    compiled.discard(self.store, self.key)
                    return self._fill(folder)
        if entry is None or not entry.facts["pays"]:
            return None
        made = self._load(entry)
        if made is None:
            compiled.discard(self.store, self.key)
        return made and made._replace(from_cache=True)

    def _fill(self, folder: Path) -> CompiledSession | None:
        filling, reusing = self.amend(folder, filled=False), self.amend(folder, filled=True)
        if filling is None or reusing is None:
            return None
        start = time.perf_counter()
        try:
            fresh = CompiledSession.of(self.create(filling))
        except UsageError:
            raise
        except Exception:  # Perhaps the disk is full. If the model is at fault, that will show.
            if self.provider.slow_build and time.perf_counter() - start > _A_QUICK_FAILURE:
                raise
            return None
        slow = time.perf_counter() - start
        subject = {"model": self.model_name, "provider": self.provider.name}
        original = {"signature": fresh.signature.to_dict(), "operators": fresh.operators}
        entry = CompiledModel(folder, {**subject, **original, "pays": True})
        if reusing.model is None:  # The provider manages the folder, and may add to it as it runs.
            self._seal(entry)
            return fresh._replace(after_first_run=functools.partial(self._seal, entry))

        # Carry on with the stored form, so that what is checked is what later processes will run.
        del fresh
        made = self._load_within(entry, min(0.8 * slow, slow - _LEAST_GAIN))
        if made is None:
            entry = CompiledModel(folder, {**subject, "pays": False})
            for name in names_in(folder):
                remove(folder / name)
        self._seal(entry)
        return made

    def _load_within(self, entry: CompiledModel, seconds: float) -> CompiledSession | None:
        """Load the stored form, or return None if that takes longer than `seconds`.

        That result is remembered, so one busy moment must not decide it: there are a few tries.
        """
        give_up = time.perf_counter() + _TIME_TO_RETRY
        for _ in range(_TRIES):
            start = time.perf_counter()
            made = self._load(entry)
            if made is None or time.perf_counter() - start <= seconds:
                return made
            del made
            if time.perf_counter() > give_up:
                break
        return None

    def _load(self, entry: CompiledModel) -> CompiledSession | None:
        setup = self.amend(entry.folder, filled=True)
        signature = Signature.from_dict(entry.facts["signature"])
        try:
            if setup is not None and _takes_the_same(session := self.create(setup), signature):
                reseal = None if setup.model else functools.partial(self._seal, entry)
                return CompiledSession(
                    session, signature, entry.facts["operators"], after_first_run=reseal
                )
        except Exception as error:
            self._set_aside(f"it failed to load: {faults.summary(error)}")
        return None

    def _seal(self, entry: CompiledModel) -> None:
        compiled.seal(self.store, self.key, entry)

    def _set_aside(self, reason: str) -> None:
        self._fault = f"the compiled model in the cache was set aside: {reason}"


def _takes_the_same(session: Any, original: Signature) -> bool:
    loaded = Signature.of(session)
    return (loaded.inputs, loaded.initializers) == (original.inputs, original.initializers) and [
        (output.name, output.type) for output in loaded.outputs
    ] == [(output.name, output.type) for output in original.outputs]
