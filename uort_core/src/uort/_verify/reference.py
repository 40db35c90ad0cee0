"""Keeps the CPU session that checks a provider, times it, and answers the calls diverted from it.

It is kept lean, since the program has the provider's session already. Its weights are mapped from
files where they can be, it holds no memory between calls, and its threads sleep at once. Only for a
timing is it set up as stock's would be.

Any thread may use it. One that finds it loading waits, under its own lock.
"""

import contextlib
import threading
from typing import Any

from uort._backends import faults, lifetime
from uort._backends.backend import Backend, Call, compute
from uort._backends.factory import TRIES_OF_THE_LAST, Backends
from uort._backends.native import NO_CPU, WRITES_FILES
from uort._backends.spec import SessionSpec
from uort._errors import ProviderError
from uort._host import resources, timers

_WORTH_GIVING_BACK = 10e6
_NOT_FOR_CPU = ("ep.", NO_CPU)


class Reference:
    """Opens the CPU session when it is needed, with the options that have no side effects.

    `is_quick` says that a call may wait for it to load. `fills_cache` lets it store its optimised
    graph, from which later ones map their weights.
    """

    def __init__(
        self,
        base: SessionSpec,
        backends: Backends,
        *,
        isolate: bool,
        is_quick: bool,
        fills_cache: bool,
    ) -> None:
        self._base, self._backends, self._isolate = base, backends, isolate
        self._is_quick, self._fills_cache = is_quick, fills_cache
        self._backend: Backend | None = None
        self._refusal, self._kept, self._is_lean = "", False, True
        self._lock = threading.Lock()
        lifetime.watch(self)

    @property
    def is_at_hand(self) -> bool:
        """Whether `get` would hold a call up for no more than a moment."""
        return self._is_quick or self._backend is not None or bool(self._refusal)

    @property
    def can_stand_in(self) -> bool:
        """Whether it is loaded, and loading the model once more would hold a call up."""
        return not self._is_quick and self._backend is not None

    def get(self, *, for_timing: bool = False) -> Backend:
        """Return the session. Raises ProviderError if there can be none."""
        with self._lock:
            backend = self._backend
            if backend is None or (for_timing and self._is_lean):
                self._backend = backend = None
                self._backend = backend = self._create(lean=not for_timing)
                self._is_lean = not for_timing
            return backend

    def run_aside(self, call: Call) -> list[Any]:
        """Run a call that the program did not ask for. Raises ProviderError if that cannot be."""
        if self._base.options.custom_operators:
            raise ProviderError("that would run the program's custom operators again")
        return compute(self.get(), call)

    def find(self, *, keep: bool = False, for_timing: bool = False) -> Backend | None:
        """Return the session, or None if there can be none. With `keep`, checks never free it."""
        self._kept |= keep
        with contextlib.suppress(ProviderError):
            return self.get(for_timing=for_timing)
        return None

    def expect_diversions(self) -> None:
        """Keep it once it is loaded, unless loading is quick, since any call may need it."""
        self._kept |= not self._is_quick

    def load_if_kept(self) -> None:
        """Load it now, if it is to be kept."""
        if self._kept:
            self.find()

    def load_aside(self, *, only_if_kept: bool = False) -> None:
        """Load it on a thread of its own, unless that is done or under way."""
        if (self._kept or not only_if_kept) and not (self.is_at_hand or self._lock.locked()):
            timers.try_thread(self.find, "uort-reference")

    def release(self) -> None:
        """Free its memory until it is needed again."""
        backend, self._backend, self._kept = self._backend, None, False
        if backend is not None and self._base.reference.original.size > _WORTH_GIVING_BACK:
            del backend
            resources.give_back_memory()

    def release_unless_kept(self) -> None:
        """Free its memory after a check, unless it is lean and calls may be diverted to it."""
        if not (self._kept and self._is_lean):
            kept = self._kept
            self.release()
            self._kept = kept

    def after_fork(self) -> None:
        """Replace the lock, which another thread may have held."""
        self._lock = threading.Lock()

    def _create(self, *, lean: bool) -> Backend:
        base, free = self._base, resources.free_memory()
        if self._refusal:
            raise ProviderError(self._refusal)
        # Loading holds the weights twice for a moment: as read, and as laid out for the kernels.
        if free is not None and 2 * base.reference.original.size > free:
            raise ProviderError("the model is too large to hold twice")
        options = base.options.without(WRITES_FILES, _NOT_FOR_CPU)
        maps_own_data = lean and bool(base.reference.original.data_files)
        model = base.reference.private() if maps_own_data else base.reference
        if maps_own_data:  # Laying the weights out for the kernels would copy them.
            options = options.over({}, {"session.disable_prepacking": "1"})
        spec = SessionSpec(
            model=model,
            reference=model,
            options=options.over({"log_severity_level": 4}, {}),
            keywords=base.keywords,
            cached=not maps_own_data,
            fills_cache=self._fills_cache,
            lean=lean,
        )
        try:
            return self._backends.open(spec, isolate=self._isolate, tries=TRIES_OF_THE_LAST)
        except Exception as error:
            reason = f"the CPU provider cannot load the model: {faults.summary(error)}"
            self._refusal = "" if faults.out_of_memory(error) else reason
            raise ProviderError(reason) from error
