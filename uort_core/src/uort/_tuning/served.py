"""The worker's side of a trial: a session that can be timed, and asked what its pack proposes."""

import dataclasses
import time
from collections.abc import Callable
from typing import Any

from uort._backends import serialization, stopwatch
from uort._backends.backend import runner
from uort._backends.served import Served
from uort._cache.verdicts import Evidence
from uort._guards import guards
from uort._host import resources
from uort._packs.contract import Workload
from uort._verify.schedule import Schedule, Tally


class ServedTrial(Served):
    """What a trial's worker process runs. Each public method answers one call from its parent."""

    def open(self, packed: dict[str, Any]) -> dict[str, Any]:
        """Create the session, and describe it."""
        self._idle_memory, began = resources.peak_memory(), time.perf_counter()
        described = super().open(packed)
        self._startup = time.perf_counter() - began
        provider = self._registry.provider(self._spec.provider)
        self._guard = guards.screen(provider, self._spec.model.original, self._store).guard
        return described

    def time(self, call: list[Any], seconds: float) -> list[float]:
        """Repeat a call."""
        return list(stopwatch.burst(self._as_in_a_session(call), seconds))

    def load(self, call: list[Any], callers: int, seconds: float) -> tuple[float, list[float]]:
        """Repeat a call from several threads."""
        return stopwatch.load(self._as_in_a_session(call), callers, seconds)

    def cost(self) -> tuple[float, int]:
        """Return the seconds that the session took to create, and the most memory it has added."""
        return self._startup, resources.peak_memory() - self._idle_memory

    def candidates(self, provider: str, workload: dict[str, Any]) -> list[dict[str, Any]]:
        """Return what the provider's pack proposes. It is asked here, with its library loaded."""
        pack, record = self._registry.owner(provider), self._registry.provider(provider)
        proposed = pack.candidates(record, Workload(**workload))
        return [dataclasses.asdict(candidate) for candidate in proposed]

    def _as_in_a_session(self, packed: list[Any]) -> Callable[[], object]:
        """Return a call together with what a session does before each: its guard and its schedule.

        On a call of a fraction of a millisecond, those can cost all that a set-up gains.
        """
        call, guard = serialization.unpack_call(packed), self._guard
        run = runner(self._backend, call.output_names)
        schedule = Schedule(self._backend.description.signature, Evidence(), Tally(), warm=True)
        schedule.add(schedule.kind(call.feed), schedule.uncompared)
        is_checked = not self._spec.is_reference

        def run_once() -> object:
            if guard:
                guard(call.feed)
            if is_checked:
                schedule.due(call.feed, call.output_names)
            return run(*call)

        return run_once
