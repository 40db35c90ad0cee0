"""Deciding, in as few interleaved rounds as will do, whether one set-up is faster than another."""

import statistics
from collections.abc import Callable, Sequence

LEAST_GAIN = 1.025
"""Two processes with the same set-up can differ by this much, through memory layout alone."""

_FEWEST_ROUNDS = 5
_MOST_ROUNDS = 13


def speedups(
    holder: Callable[[], float], challenger: Callable[[], float], out_of_time: Callable[[], bool]
) -> list[float]:
    """The challenger's speed-up in each round. The two take turns to go first."""
    gains: list[float] = []
    while not gains or not (_decided(gains) or out_of_time()):
        if len(gains) % 2:
            held, challenged = holder(), challenger()
        else:
            challenged, held = challenger(), holder()
        gains.append(held / challenged)
    return gains


def wins(gains: Sequence[float]) -> bool:
    """Whether the gain is both large enough and steady enough not to be noise."""
    if len(gains) < 3:
        return min(gains) > 1.25
    ahead = sum(gain > 1 for gain in gains)
    return statistics.median(gains) > LEAST_GAIN and ahead >= 0.75 * len(gains)


def _decided(gains: Sequence[float]) -> bool:
    if len(gains) >= 2 and max(gains) < 0.9:
        return True
    if len(gains) >= 3 and min(gains) > 1.15:
        return True
    if len(gains) < _FEWEST_ROUNDS:
        return False
    clear = min(gains) > LEAST_GAIN or statistics.median(gains) < 1
    return clear or len(gains) == _MOST_ROUNDS
