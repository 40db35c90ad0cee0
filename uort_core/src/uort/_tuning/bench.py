"""The worker's side of tuning: one set-up, timed where nothing else runs."""

import dataclasses
import functools
from typing import Any

from uort._host import resources
from uort._packs.contract import Workload
from uort._sessions import race, tensors
from uort._sessions.served import Served


class Bench(Served):
    """Holds the samples, so that timing leaves out the channel."""

    _samples: list[dict[str, Any]]

    def load(self, samples: list[dict[str, Any]]) -> int:
        """Keep the samples, and return the memory in use before any session exists."""
        self._samples = tensors.unpacked(samples)
        return resources.peak_memory()

    def answers(self) -> tuple[list[Any], int]:
        """Each sample's outputs, and the most memory used so far."""
        outputs = [self._session.run(None, feed, None) for feed in self._samples]
        self._session.settle()
        race.wait_for_quiet()
        return outputs, resources.peak_memory()

    def time(self, seconds: float) -> float:
        """The mean, over the samples, of the median time of a call."""
        calls = [functools.partial(self._session.run, None, feed, None) for feed in self._samples]
        times = [race.burst(call, seconds / len(calls)) for call in calls]
        return sum(times) / len(times)

    def candidates(self, provider: str, workload: dict[str, Any]) -> list[dict[str, Any]]:
        """What the provider's pack proposes. It is asked here, where its library may be loaded."""
        registry = self._env._registry
        pack, record = registry.owner(provider), registry.provider(provider)
        pack.load(record)
        return [
            dataclasses.asdict(found) for found in pack.candidates(record, Workload(**workload))
        ]
