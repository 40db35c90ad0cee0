"""The CPU session that stands by a provider: to check it, to race it and to take a call from it."""

import contextlib
import threading
from collections.abc import Callable

from uort._errors import ProviderError
from uort._host import resources
from uort._sessions import lifetime, mistakes
from uort._sessions.backends import Backend
from uort._sessions.options import Options
from uort._sessions.recipe import Recipe

_WRITES_FILES = ("enable_profiling", "optimized_model_filepath")
_NOT_FOR_CPU = ("ep.", "session.disable_cpu_ep_fallback")


class Reference:
    """Made when first needed, with the caller's options less those that have side effects."""

    def __init__(self, base: Recipe, open_backend: Callable[[Recipe], Backend]) -> None:
        given = base.options
        options = Options(
            {name: value for name, value in given.attributes.items() if name not in _WRITES_FILES},
            {key: value for key, value in given.config.items() if not key.startswith(_NOT_FOR_CPU)},
            given.calls,
            given.base,
        ).over({"log_severity_level": 4}, {})
        self._recipe = Recipe(
            keeper=base.keeper, options=options, keywords=base.keywords, cached=False
        )
        self._open = open_backend
        self._backend: Backend | None = None
        self._lock = threading.Lock()
        lifetime.watch(self)

    def get(self) -> Backend:
        """The session. Raises ProviderError if there can be none."""
        with self._lock:
            if self._backend is None:
                self._backend = self._create()
            return self._backend

    def find(self) -> Backend | None:
        """The session, or None if there can be none."""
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
        free = resources.free_memory()
        # Loading holds the weights twice for a moment: as read, and as laid out for the kernels.
        if free is not None and 2 * self._recipe.keeper.original.size > free:
            raise ProviderError("the model is too large to hold twice")
        try:
            return self._open(self._recipe)
        except Exception as error:
            reason = f"the CPU provider cannot load the model: {mistakes.summary(error)}"
            raise ProviderError(reason) from error
