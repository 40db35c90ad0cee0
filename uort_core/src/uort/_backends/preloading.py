"""Loads a new model on the CPU provider before UORT has looked at it.

The runtime releases the GIL while it loads. So another thread can import the rest of UORT and
identify the model meanwhile, and the program waits for little more than it would on stock.

The result is only a guess at the session that the plan will ask for first. It is used if it turns
out to be that very session, of those very files, and is freed otherwise. This module is imported
before the load begins, so it must stay light.
"""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from uort._backends import native
from uort._backends.options import Options
from uort._host import resources
from uort._host.stamps import stamp_of

if TYPE_CHECKING:
    from uort._model.source import Model

_CLOCK_TICK = 20_000_000
"""The nanoseconds by which a file's time may lag the clock."""
_FIRST_SPIN = 0.05
"""The seconds for which a new session's threads spin before they go to sleep."""


def suits(options: Options, keywords: Mapping[str, Any]) -> bool:
    """Say whether a session with these options could be loaded in vain, and leave no trace."""
    return (
        options.key is not None
        and options.attributes.keys().isdisjoint(native.WRITES_FILES)
        and all(key.startswith(("session.intra_op", "session.inter_op")) for key in options.config)
        and not keywords.get("read_config_from_model")
    )


def head_start(options: Options) -> float:
    """Return how long other work should leave a load with these options to itself.

    While the session's new threads spin on every other processor, one more busy thread is as likely
    to share the loading thread's. That holds the load up for as long as they spin.
    """
    threads = int(native.for_this_process(options).attributes.get(native.THREADS, 0))
    if threads == 0:  # The runtime then takes one for each physical core.
        return 0 if resources.hyper_threading() else _FIRST_SPIN
    return _FIRST_SPIN if threads > 1 and threads >= resources.usable_cpus() else 0


class Preloaded:
    """A CPU session, or the error of creating it, for the thread that made it to take once."""

    def __init__(
        self,
        source: str | bytes,
        options: Options,
        provider_options: Mapping[str, Any],
        keywords: Mapping[str, Any],
    ) -> None:
        """Load a model from its path or from its bytes."""
        source = str(Path(source).absolute()) if isinstance(source, str) else source
        self._source, self._settings = source, (options, provider_options, keywords)
        self._began, self._stamp = time.time_ns(), None
        self._outcome: Any = None
        try:
            self._stamp = stamp_of(Path(source)) if isinstance(source, str) else None
            self._outcome = native.create_on_cpu(source, options, provider_options, keywords)
        except Exception as error:
            self._outcome = error

    def matches(
        self,
        model: "Model",
        options: Options,
        provider_options: Mapping[str, Any],
        keywords: Mapping[str, Any],
    ) -> bool:
        """Say whether it is still there, and was loaded from this model with these settings."""
        is_same = (options, provider_options, keywords) == self._settings
        return self._outcome is not None and is_same and self._has_read(model)

    def take(self, model: "Model") -> Any | None:
        """Return the session, or raise its error. Return None if it is gone, or of other files."""
        if not self._has_read(model):
            self.free()
        try:
            if isinstance(self._outcome, Exception):
                raise self._outcome
            return self._outcome
        finally:
            self.free()

    def free(self) -> None:
        """Let go of the session."""
        self._outcome = None

    def _has_read(self, model: "Model") -> bool:
        """Say whether the files that were identified are those that were there when it began.

        The names of the external data were not known then, so those files must be older.
        """
        if model.digest is None or model.source != self._source:
            return False
        if self._stamp and model.stamps[0] != self._stamp:
            return False
        try:
            found = [each for file in model.data_files for each in (file.stat(), file.lstat())]
        except OSError:
            return False
        times = (max(status.st_mtime_ns, status.st_ctime_ns) for status in found)
        return max(times, default=0) < self._began - _CLOCK_TICK
