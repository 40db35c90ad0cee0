"""Times two set-ups against each other in alternating rounds, until the result is clear.

Sessions use it to hold a provider against the CPU provider, and the tuner to hold a challenger
against the fastest set-up so far. Each round has a ratio of its own, as a machine's speed drifts.
"""

import functools
import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from uort._backends import stopwatch, tensors
from uort._backends.backend import Backend, Call, compute
from uort._backends.stopwatch import Burst
from uort._cache.verdicts import Timing


class Rules(NamedTuple):
    """The conditions under which a race between two set-ups is over."""

    clear: Mapping[int, tuple[float, float]]
    """From so many rounds on, the speed-ups that all rounds must be below, or all above."""
    most_rounds: int

    def are_met(self, speedups: Sequence[float]) -> bool:
        """Say whether these rounds show a clear winner."""
        bounds = [pair for rounds, pair in self.clear.items() if len(speedups) >= rounds]
        return any(max(speedups) < loss or min(speedups) > win for loss, win in bounds)


LEAST_GAIN = 1.025
"""Two processes with the same set-up can differ by this much, through memory layout alone."""

CHALLENGE = Rules({3: (0.9, 1.15), 5: (0.9, LEAST_GAIN)}, most_rounds=13)
"""For the tuner's many candidates."""
FINAL = Rules({5: (0.8, 1.15)}, most_rounds=26)
"""For the tuner's finalists, where the race must outlast a passing disturbance."""
_SESSION = Rules({1: (1 / 1.5, 1.5), 2: (1 / 1.15, 1.15), 3: (1 / 1.05, 1.05)}, most_rounds=5)
"""For a session, whose caller waits. A single round can be 30% off."""

_SURE_GAIN = 1.08
"""What a provider must gain on one thread, since the CPU provider may use several better."""
_ASIDE = Rules({1: (0.8, 1.5), 2: (1, 1.2), 3: (_SURE_GAIN, _SURE_GAIN)}, most_rounds=5)
"""For a timing in the background."""

_SLOWER = 1.05
_BURST_SECONDS = 0.005
_BUDGET = 0.4
_UNDISTURBED = 0.8
_MOST_DISTURBED_ROUNDS = 3
_BRIEF = 1e-4
"""Of many calls this short, the fastest was not interrupted however busy the machine is."""


def race(
    holder: Callable[[], float],
    challenger: Callable[[], float],
    rules: Rules,
    enough: Callable[[Sequence[float]], bool],
    earlier: Sequence[float] = (),
) -> list[float]:
    """Return the challenger's speed-up in each round, following on from the `earlier` ones.

    Each side gives the seconds that a call takes, or NaN if it was disturbed, which voids the
    round. The two take turns to go first. `enough` may end the race after any round.
    """
    speedups, disturbed = list(earlier), 0
    while True:
        if len(speedups) % 2:
            held, challenged = holder(), challenger()
        else:
            challenged, held = challenger(), holder()
        if math.isnan(held + challenged):
            disturbed += 1
        else:
            speedups.append(held / challenged)
        over = len(speedups) >= rules.most_rounds or disturbed >= _MOST_DISTURBED_ROUNDS
        if over or rules.are_met(speedups) or enough(speedups):
            return speedups


def wins(speedups: Sequence[float]) -> bool:
    """Say whether a challenger's gain is both large enough and steady enough not to be noise."""
    if len(speedups) < 3:
        return min(speedups) > 1.25
    ahead = sum(speedup > 1 for speedup in speedups)
    return float(np.median(speedups)) > LEAST_GAIN and ahead >= 0.75 * len(speedups)


def by_processor_time(provider: Backend, cpu: Backend, calls: Sequence[Call]) -> Timing:
    """Time two one-thread sessions by the processor time that some consecutive calls take them."""
    for call in calls[1:]:  # The first has been run for the check. A new shape is slow just once.
        compute(provider, call)
        compute(cpu, call)
    timers = (functools.partial(_processor_seconds, backend, calls) for backend in (cpu, provider))
    ratios = [1 / each for each in race(next(timers), next(timers), _ASIDE, lambda _: False)]
    found = Timing("faster", ratios, tensors.elements(calls[0].feed) or 1, time.time())
    return found if found.ratio < 1 / _SURE_GAIN else found._replace(outcome="slower")


def _processor_seconds(backend: Backend, calls: Sequence[Call]) -> float:
    return stopwatch.processor_seconds(lambda: [compute(backend, call) for call in calls])


def against_cpu(
    provider: Callable[[float], Burst],
    cpu: Callable[[float], Burst],
    elements: int,
    earlier: Sequence[float] = (),
) -> Timing:
    """Time a provider against the CPU provider, for about half a second at most.

    Each side repeats the same call for the seconds that it is given. `earlier` holds the ratios of
    a timing that was close.
    """
    began, provider_seconds = time.perf_counter(), 0.0

    def time_provider() -> float:
        nonlocal provider_seconds
        provider_seconds = provider(_BURST_SECONDS).least
        return provider_seconds

    def time_cpu() -> float:
        # The CPU provider computes on the calling thread, which waits only if it is pushed aside.
        burst = cpu(_BURST_SECONDS)
        busy = burst.share < _UNDISTURBED and max(provider_seconds, burst.least) > _BRIEF
        return math.nan if busy else burst.least

    def so_far(speedups: Sequence[float]) -> Timing:
        return Timing("close", [1 / each for each in speedups] or [1.0], elements, time.time())

    def out_of_time(speedups: Sequence[float]) -> bool:
        spent = time.perf_counter() - began
        if so_far(speedups).ratio > _SLOWER:  # It gets longer, since leaving it is remembered.
            return len(speedups) > 1 and spent > 3 * _BUDGET
        return spent > _BUDGET

    speedups = race(time_cpu, time_provider, _SESSION, out_of_time, [1 / each for each in earlier])
    found = so_far(speedups)
    if not speedups:
        return found._replace(outcome="busy")
    is_final = _SESSION.are_met(speedups) or len(speedups) >= _SESSION.most_rounds
    if found.ratio > _SLOWER and (is_final or out_of_time(speedups)):
        return found._replace(outcome="slower")
    return found._replace(outcome="faster") if is_final else found
