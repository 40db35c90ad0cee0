"""Deciding, in as few interleaved rounds as will do, whether one set-up is faster than another."""

import statistics
from collections.abc import Callable, Sequence

LEAST_GAIN = 1.025
"""Two processes with the same set-up can differ by this much, through memory layout alone."""

_FEWEST_ROUNDS = 5
_MOST_ROUNDS = 13


def speedups(
    holder: Callable[[], float],
    challenger: Callable[[], float],
    enough: Callable[[int], bool],
    *,
    thorough: bool = False,
) -> list[float]:
    """The challenger's speed-up in each round. The two take turns to go first.

    `enough` may end it after any number of rounds. A `thorough` one outlasts a passing disturbance.
    """
    gains: list[float] = []
    while not gains or not (_decided(gains, thorough) or enough(len(gains))):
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


def _decided(gains: Sequence[float], thorough: bool) -> bool:
    if thorough:
        clear = len(gains) >= _FEWEST_ROUNDS and (min(gains) > 1.15 or max(gains) < 0.8)
        return clear or len(gains) == 2 * _MOST_ROUNDS
    if len(gains) >= 3 and (min(gains) > 1.15 or max(gains) < 0.9):
        return True
    if len(gains) < _FEWEST_ROUNDS:
        return False
    clear = min(gains) > LEAST_GAIN or statistics.median(gains) < 1
    return clear or len(gains) == _MOST_ROUNDS
