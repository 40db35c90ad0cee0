"""The CPU session that stands by a provider: to check it, to time it and to take a call from it.

Any thread may use it. One that finds it loading waits, under its own lock.
"""

import contextlib
import threading
from typing import Any

from uort._backends import faults, lifetime
from uort._backends.backend import Backend, Call, compute
from uort._backends.factory import TRIES_OF_THE_LAST, Backends
from uort._backends.native import NO_CPU
from uort._backends.spec import SessionSpec
from uort._errors import ProviderError
from uort._host import resources

WRITES_FILES = ("enable_profiling", "optimized_model_filepath")
_NOT_FOR_CPU = ("ep.", NO_CPU)


class Reference:
    """Opens the CPU session when it is needed, with the options that have no side effects."""

    def __init__(self, base: SessionSpec, backends: Backends, *, isolate: bool) -> None:
        self._base, self._backends, self._isolate = base, backends, isolate
        self._backend: Backend | None = None
        self._refusal, self._kept = "", False
        self._lock = threading.Lock()
        lifetime.watch(self)

    def get(self) -> Backend:
        """Return the session. Raises ProviderError if there can be none."""
        with self._lock:
            self._backend = backend = self._backend or self._create()
            return backend

    def run_aside(self, call: Call) -> list[Any]:
        """Run a call that the program did not ask for. Raises ProviderError if that cannot be."""
        if self._base.options.custom_operators:
            raise ProviderError("that would run the program's custom operators again")
        return compute(self.get(), call)

    def find(self, *, keep: bool = False) -> Backend | None:
        """Return the session, or None if there can be none. With `keep`, checks never free it."""
        self._kept |= keep
        with contextlib.suppress(ProviderError):
            return self.get()
        return None

    def release(self) -> None:
        """Free its memory until it is needed again."""
        self._backend = None

    def release_unless_kept(self) -> None:
        """Free its memory after a check, unless calls are being diverted to it."""
        if not self._kept:
            self.release()

    def after_fork(self) -> None:
        """Replace the lock, which another thread may have held."""
        self._lock = threading.Lock()

    def _create(self) -> Backend:
        base, free = self._base, resources.free_memory()
        if self._refusal:
            raise ProviderError(self._refusal)
        # Loading holds the weights twice for a moment: as read, and as laid out for the kernels.
        if free is not None and 2 * base.reference.original.size > free:
            raise ProviderError("the model is too large to hold twice")
        options = base.options.without(WRITES_FILES, _NOT_FOR_CPU)
        spec = SessionSpec(
            model=base.reference,
            reference=base.reference,
            options=options.over({"log_severity_level": 4}, {}),
            keywords=base.keywords,
            cached=False,
        )
        base.reference.current()  # It may have been long since the files were last read.
        try:
            return self._backends.open(spec, isolate=self._isolate, tries=TRIES_OF_THE_LAST)
        except Exception as error:
            reason = f"the CPU provider cannot load the model: {faults.summary(error)}"
            self._refusal = "" if faults.out_of_memory(error) else reason
            raise ProviderError(reason) from error
