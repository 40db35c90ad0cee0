"""Timing a provider against the CPU provider, once both are warm."""

import time
from collections.abc import Callable

CLEARLY_SLOWER = 1.05

_BURST = 0.015
_BUDGET = 1.5
_MOST_ROUNDS = 11
_TICK = 0.016  # Windows counts a process's time no more finely.
_LONGEST_SPIN = 10  # In ticks. The program may have threads that never rest.


def burst(call: Callable[[], object], seconds: float) -> float:
    """The median time of a call, over calls made back to back for about that long."""
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < (2 if sum(times) < 0.1 else 1) or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    wait_for_quiet()
    return _median(times)


def wait_for_quiet() -> None:
    """Let this process's threads go to sleep, so that they slow nothing that is timed next.

    The CPU provider's spin on for some 50 ms after a call.
    """
    for _ in range(_LONGEST_SPIN):
        before = time.process_time()
        time.sleep(_TICK)
        if time.process_time() - before < _TICK / 4:
            return


def slowdown(provider: Callable[[], object], cpu: Callable[[], object]) -> float:
    """The provider's time as a multiple of the CPU provider's. A close race runs longer.

    Each round gives a ratio of its own, since a shared machine's speed drifts between rounds.
    """
    began = time.perf_counter()
    ratios: list[float] = []
    wait_for_quiet()
    while not _decided(ratios, time.perf_counter() - began):
        ratios.append(burst(provider, _BURST) / burst(cpu, _BURST))
    return _median(ratios)


def _decided(ratios: list[float], spent: float) -> bool:
    if len(ratios) < 3:  # Losing is remembered, so it takes more evidence than winning does.
        return bool(ratios) and (max(ratios) < 0.7 or spent > 2 * _BUDGET)
    clear = max(ratios) < 0.95 or min(ratios) > 1.2
    return clear or spent > _BUDGET or len(ratios) == _MOST_ROUNDS


def _median(values: list[float]) -> float:
    return sorted(values)[(len(values) - 1) // 2]
