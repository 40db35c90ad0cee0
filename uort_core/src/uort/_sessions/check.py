"""Judging one call's outputs against the CPU provider's, with no false alarm."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from uort._model.facts import Facts
from uort._sessions import compare, tensors
from uort._sessions.compare import Difference, Tolerance

Feed = Mapping[str, Any]

RIGHT, WRONG, NOT_CHECKABLE = "right", "wrong", "not checkable"

_NUDGE = 16  # In rounding steps, as a provider rounds at many nodes and the nudge only at one.
_MARGIN = 8


class Finding(NamedTuple):
    """`unclear` means that this input proves nothing, though another might."""

    result: Literal["right", "wrong", "unclear", "not checkable"]
    reason: str = ""


def judge(
    got: Sequence[Any],
    want: Sequence[Any],
    feed: Feed,
    *,
    names: Sequence[str],
    facts: Facts,
    within: Tolerance,
    reference: Callable[[Feed], Sequence[Any]],
) -> Finding:
    """Compare all of a model's outputs. `reference` runs the CPU provider on another input."""
    differences = compare.differences(got, want, within)
    if not differences:
        if compare.is_empty(want):
            return Finding("unclear", "its outputs were empty")
        return Finding("right")
    if facts.random or (not facts.nodes and compare.differences(reference(feed), want, within)):
        return Finding("not checkable", "the model has random operators")
    nudged = _nudged_outputs(feed, within.step, reference)
    for difference in differences:
        if not _excused(difference, want, nudged, facts):
            return Finding("wrong", f"its output {names[difference.output]!r} {difference.what}")
    name = names[differences[0].output]
    return Finding("unclear", f"rounding alone changes the output {name!r}, as in a near-tie")


def _excused(
    difference: Difference, want: Sequence[Any], nudged: list[Sequence[Any]] | None, facts: Facts
) -> bool:
    """Whether the CPU provider's own output moves as far when its input moves by a hair."""
    if nudged is None:  # No input to nudge, as with token ids. An index may still be a near-tie.
        return difference.whole_numbers and facts.selects and facts.nodes > 2
    index = difference.output
    noise = max((compare.largest_gap(other[index], want[index]) for other in nudged), default=0)
    is_index = difference.whole_numbers and facts.selects  # Any other index is as near as the next.
    return noise > 0 and (is_index or difference.size <= _MARGIN * noise)


def _nudged_outputs(
    feed: Feed, step: float, reference: Callable[[Feed], Sequence[Any]]
) -> list[Sequence[Any]] | None:
    floats = {
        name: value
        for name, value in tensors.as_arrays(feed).items()
        if isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.size
    }
    if not floats:
        return None
    kind = tensors.WantsValues if isinstance(feed, tensors.WantsValues) else dict
    rng, outputs = np.random.default_rng(0), []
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
            try:
                outputs.append(reference(kind({**feed, **moved})))
            except Exception:  # The nudge broke a constraint, such as a scale of exactly 1.
                continue
    return outputs
