"""Timing a provider against the CPU provider, once both are warm."""

import time
from collections.abc import Callable

CLEARLY_SLOWER = 1.05

_BURST = 0.015
_BUDGET = 1.0
_MOST_ROUNDS = 8


def burst(call: Callable[[], object], seconds: float) -> float:
    """The median time of a call, over calls made back to back for about that long.

    Calls come in bursts because a runtime's threads spin on for a while after its last call,
    which slows the first call of whatever runs next.
    """
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < (2 if sum(times) < 0.1 else 1) or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return sorted(times)[(len(times) - 1) // 2]


def slowdown(provider: Callable[[], object], cpu: Callable[[], object]) -> float:
    """The provider's time as a multiple of the CPU provider's. A close race runs longer."""
    deadline = time.perf_counter() + _BUDGET
    ours = theirs = float("inf")
    for finished in range(1, _MOST_ROUNDS + 1):
        ours, theirs = min(ours, burst(provider, _BURST)), min(theirs, burst(cpu, _BURST))
        # Losing is remembered, so it takes more evidence than winning does.
        out_of_time = time.perf_counter() > deadline and (finished >= 3 or ours + theirs > 2)
        if ours < 0.8 * theirs or (finished >= 3 and ours > 2 * theirs) or out_of_time:
            break
    return ours / theirs
