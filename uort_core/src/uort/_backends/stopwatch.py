"""Times a call in this process."""

import time
from collections.abc import Callable
from typing import NamedTuple

_TICK = 0.016  # Windows counts a process's time no more finely.
_LONGEST_SPIN = 10  # In ticks. The program may have threads that never rest.
_LATENCIES = 500


class Burst(NamedTuple):
    """The timings of calls that were made back to back."""

    median: float
    least: float
    """Seconds for one call."""
    share: float
    """How much of the time the calling thread had a processor."""


def burst(call: Callable[[], object], seconds: float) -> Burst:
    """Repeat a call for about that long, and then let its threads go to sleep."""
    times: list[float] = []
    began, used = time.perf_counter(), time.thread_time()
    spent = 0.0
    while spent < seconds or len(times) < (2 if spent < 0.1 else 1):
        start = time.perf_counter()
        call()
        times.append((end := time.perf_counter()) - start)
        spent = end - began
    share = (time.thread_time() - used) / spent
    wait_for_quiet()
    return Burst(sorted(times)[(len(times) - 1) // 2], min(times), share)


def processor_seconds(work: Callable[[], object]) -> float:
    """Return the processor time that some work takes this process, which others cannot inflate."""
    began, repeats = time.process_time(), 0
    while (spent := time.process_time() - began) < 5 * _TICK:
        work()
        repeats += 1
    return spent / repeats


def load(call: Callable[[], object], callers: int, seconds: float) -> tuple[float, list[float]]:
    """Call from several threads at once. Return the seconds between calls, and some latencies."""
    from concurrent.futures import ThreadPoolExecutor

    def keep_calling(_: int) -> list[float]:
        times: list[float] = []
        while (start := time.perf_counter()) < began + seconds or not times:
            call()
            times.append(time.perf_counter() - start)
        return times

    with ThreadPoolExecutor(callers) as pool:
        began = time.perf_counter()
        latencies = [one for times in pool.map(keep_calling, range(callers)) for one in times]
        between = (time.perf_counter() - began) / len(latencies)
    wait_for_quiet()
    return between, latencies[:: len(latencies) // _LATENCIES + 1]


def wait_for_quiet() -> None:
    """Let this process's threads go to sleep, so that they slow nothing that is timed next.

    The CPU provider's spin on for some 50 ms after a call.
    """
    for _ in range(_LONGEST_SPIN):
        before = time.process_time()
        time.sleep(_TICK)
        if time.process_time() - before < _TICK / 4:
            return
