"""The CPU session that stands by a provider: to check it, to time it and to take a call from it."""

import contextlib
import threading
from typing import Any

from uort._backends import error_mapping, lifetime
from uort._backends.backend import Backend, Feed
from uort._backends.factory import TRIES_OF_THE_LAST, Backends
from uort._backends.spec import SessionSpec
from uort._errors import ProviderError
from uort._host import resources

WRITES_FILES = ("enable_profiling", "optimized_model_filepath")
_NOT_FOR_CPU = ("ep.", "session.disable_cpu_ep_fallback")


class Reference:
    """Made when first needed, with the caller's options less those that have side effects."""

    def __init__(self, base: SessionSpec, backends: Backends, *, isolate: bool) -> None:
        self._base, self._backends, self._isolate = base, backends, isolate
        self._backend: Backend | None = None
        self._refusal, self.kept = "", False
        self._lock = threading.Lock()
        lifetime.watch(self)

    def get(self) -> Backend:
        """The session. Raises ProviderError if there can be none."""
        with self._lock:
            self._backend = backend = self._backend or self._create()
            return backend

    def run(self, output_names: Any, feed: Feed, run_options: Any) -> Any:
        """Run the session. Raises ProviderError if there can be none."""
        return self.get().run(output_names, feed, run_options)

    def find(self, *, keep: bool = False) -> Backend | None:
        """The session, or None if there can be none. With `keep`, it outlasts each check."""
        self.kept |= keep
        with contextlib.suppress(ProviderError):
            return self.get()
        return None

    def release(self) -> None:
        """Free its memory until it is needed again."""
        self._backend = None

    def after_fork(self) -> None:
        """Another thread may have held the lock."""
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
        try:
            return self._backends.open(spec, isolate=self._isolate, tries=TRIES_OF_THE_LAST)
        except Exception as error:
            reason = f"the CPU provider cannot load the model: {error_mapping.summary(error)}"
            self._refusal = "" if error_mapping.out_of_memory(error) else reason
            raise ProviderError(reason) from error
