"""Timing a provider against the CPU provider, for no longer than the result is in doubt."""

import time
from collections.abc import Callable, Sequence

from uort._backends.stopwatch import Burst
from uort._cache.verdicts import Timing

_BURST = 0.005
_BUDGET = 0.4
_CLEAR = (1.5, 1.15, 1.05, 1.05)
"""After each round, the factor by which one side must have won them all. One can be 30% off."""
_SLOWER = 1.05
"""After more rounds than that, the median decides."""
_UNDISTURBED = 0.8
_BUSY_ROUNDS = 3
_MOST_ROUNDS = 8
_BRIEF = 1e-4
"""Of many calls this short, the fastest was not interrupted however busy the machine is."""


def measure(
    provider: Callable[[float], Burst],
    cpu: Callable[[float], Burst],
    elements: int,
    earlier: Sequence[float] = (),
) -> Timing:
    """Add rounds to the earlier ones. Each has a ratio of its own, as a machine's speed drifts."""
    began, ratios = time.perf_counter(), list(earlier)
    for rounds in range(1, _MOST_ROUNDS + 1):
        ours, theirs = provider(_BURST), cpu(_BURST)
        # The CPU provider computes on the calling thread, which waits only if it is pushed aside.
        busy = theirs.share < _UNDISTURBED and max(ours.least, theirs.least) > _BRIEF
        ratios += [] if busy else [ours.least / theirs.least]
        timing = Timing("close", ratios or [1.0], elements, time.time())
        if len(ratios) > len(_CLEAR):
            return timing._replace(outcome="slower" if timing.ratio > _SLOWER else "faster")
        if ratios and max(ratios) < 1 / _CLEAR[len(ratios) - 1]:
            return timing._replace(outcome="faster")
        if ratios and min(ratios) > _CLEAR[len(ratios) - 1]:
            return timing._replace(outcome="slower")
        if not ratios and rounds == _BUSY_ROUNDS:
            break
        # A provider that seems to be losing gets longer, since staying would cost the program.
        spent, losing = time.perf_counter() - began, timing.ratio > _SLOWER
        if losing and len(ratios) > 1 and spent > 3 * _BUDGET:
            return timing._replace(outcome="slower")
        if not losing and spent > _BUDGET:
            break
    return timing._replace(outcome="close" if ratios else "busy")
