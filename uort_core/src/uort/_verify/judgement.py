"""Judges one call's outputs against the CPU provider's, without false alarms from rounding."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from uort._backends import tensors
from uort._backends.backend import Feed
from uort._model.facts import Facts
from uort._verify import compare
from uort._verify.compare import Difference
from uort._verify.tolerance import Tolerance

Run = Callable[[Feed], Sequence[Any]]

_NUDGE = 16  # In rounding steps, as a provider rounds at many nodes and the nudge only at one.
_MARGIN = 3
"""How many times as far as the nudges move it an output may be off."""
_NEAR_TIES = 0.05
"""With no input to nudge, the share of indices that may be put down to near-ties, or else two."""


class Judgement(NamedTuple):
    """The result of a comparison. `unclear` means that this input proves nothing."""

    result: Literal["right", "wrong", "unclear", "not checkable"]
    reason: str = ""


class _Movement(NamedTuple):
    """How far an output moved. Rounding can flip the edge of a mask, but not the whole of it."""

    largest: float = 0
    overall: float = 0
    changed: float = 0
    """How many of its elements changed at all."""

    @classmethod
    def between(cls, got: Any, want: Any) -> "_Movement":
        return cls(
            compare.largest_gap(got, want), compare.distance(got, want), compare.changed(got, want)
        )


def judge(
    got: Sequence[Any],
    want: Sequence[Any],
    feed: Feed,
    *,
    names: Sequence[str],
    facts: Facts,
    within: Tolerance,
    reference: Run,
) -> Judgement:
    """Compare all of a model's outputs.

    `reference` runs the CPU provider on another input, to excuse what rounding alone would change.
    """
    differences = compare.differences(got, want, within)
    random = {at for at, name in enumerate(names) if name in facts.random_outputs}
    if differences and not facts.nodes:  # A graph that UORT cannot read.
        random = {found.output for found in compare.differences(reference(feed), want, within)}
    excused = [names[found.output] for found in differences if found.output in random]
    differences = [found for found in differences if found.output not in random]
    if excused and len(random) == len(names):
        return Judgement("not checkable", "the model has random operators")
    if not differences:
        return Judgement("right", f"random operators feed {excused}" if excused else "")
    noise = _noise(want, feed, within.step, reference)
    for found in differences:
        ours, theirs = got[found.output], want[found.output]
        seen = _Movement.between(ours, theirs)._replace(largest=found.size)
        if not _is_rounding(found, seen, noise, facts, compare.size(theirs)):
            return Judgement("wrong", f"its output {names[found.output]!r} {found.what}")
    name = names[differences[0].output]
    return Judgement("unclear", f"rounding alone changes the output {name!r}, as in a near-tie")


def _is_rounding(
    difference: Difference, seen: _Movement, noise: list[_Movement] | None, facts: Facts, size: int
) -> bool:
    """Say whether the CPU provider's own output moves as far when its input moves by a hair.

    One index is as near as any other, so indices are counted and not measured.
    """
    is_index = difference.whole_numbers and facts.selects
    if noise is None:  # There is no input to nudge, as with token ids.
        return is_index and facts.nodes > 2 and seen.changed <= max(2, _NEAR_TIES * size)
    moved = noise[difference.output]
    if is_index:
        return seen.changed <= _MARGIN * moved.changed
    return seen.largest <= _MARGIN * moved.largest and seen.overall <= _MARGIN * moved.overall


def _noise(want: Sequence[Any], feed: Feed, step: float, reference: Run) -> list[_Movement] | None:
    """Return how far each output moves under nudges. None if there is no float to nudge."""
    floats = {
        name: value
        for name, value in tensors.as_arrays(feed).items()
        if isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.size
    }
    if not floats:
        return None
    noise = [_Movement()] * len(want)
    for moved in _nudged(floats, step):
        try:
            gaps = list(map(_Movement.between, reference({**feed, **moved}), want))
        except Exception:  # The nudge broke a constraint, such as a scale of exactly 1.
            continue
        noise = [_Movement(*map(max, *pair)) for pair in zip(noise, gaps, strict=True)]
    return noise


def _nudged(floats: dict[str, Any], step: float) -> Iterator[dict[str, Any]]:
    rng = np.random.default_rng(0)
    for _ in range(2):
        nudges = {}
        for name, value in floats.items():
            size = max(min(_NUDGE * step, 2.0**-8), step, float(np.finfo(value.dtype).eps))
            nudges[name] = size * rng.choice([-1, 0.5, -0.5, 1], value.shape)
        for sign in (1, -1):  # Both ways, so that a tie is crossed whichever side it is on.
            with np.errstate(all="ignore"):
                moved = {
                    name: np.asarray(value * (1 + sign * nudges[name]), value.dtype)
                    for name, value in floats.items()
                }
            yield moved
