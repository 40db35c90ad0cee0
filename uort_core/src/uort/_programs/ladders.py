"""Backing off: each model's set-ups from the fastest to stock's, and the best mix that passes."""

import math
from collections.abc import Callable, Sequence

from uort._packs.contract import CPU
from uort._programs.searching import RecordedModel
from uort._sessions.records import TuningRecord
from uort._tuning.api import Contender
from uort._tuning.results import Row
from uort._verify.timing import LEAST_GAIN

LOSSY_TOLERANCE = 0.1
"""What the search aims below when a program's output decides: `kl` for logits, and else `l2`."""
WORTH_THE_RISK = 1.1
"""Reduced precision may change the output on other inputs, so it must gain this much."""
_WORST_WORTH_A_RUN = 0.6
_LOAD_SECONDS = 0.15
"""About what a session on another provider takes longer to start from a prepared folder."""
_MARGIN_FOR_CHECKS = 3
"""Where the output decided, later checks allow this many times the worst error on the samples."""

PLAIN = Contender(TuningRecord(CPU, "defaults"), Row(provider=CPU, label="defaults", speedup=1))
"""The CPU provider as stock sets it up."""

Ladder = list[Contender | None]
"""A model's set-ups, fastest first. None stands for what a session chooses with no tuning."""
Selection = tuple[Contender | None, ...]
"""One set-up for each model."""


def ladder_for(model: RecordedModel) -> Ladder:
    """Return a model's set-ups that are worth a run of the program. The last is always `PLAIN`.

    Each is slower than the one before it, and closer to stock's answers.
    """
    if not (model.job and model.findings and model.findings.is_complete):
        is_not_worth_loading = model.reason and model.use.seconds < _load_seconds(model)
        is_on_cpu = model.use.sessions[0].provider == CPU
        return [PLAIN] if is_not_worth_loading and is_on_cpu else [None, PLAIN]
    found, is_lossy = model.findings, model.job.goal.lossy
    winner = Contender(found.winner, found.result.winner)
    usable = [one for one in found.contenders if _is_usable(one, winner, is_lossy=is_lossy)]
    if is_lossy:
        exact = (one.row.speedup or 1 for one in usable if not one.record.accuracy)
        needed = WORTH_THE_RISK * max(exact, default=1)
        usable = [
            one for one in usable if not one.record.accuracy or (one.row.speedup or 0) > needed
        ]
    ladder: Ladder = []
    least_distance = math.inf
    for contender in sorted(usable, key=lambda one: -_seconds_saved(model, one)):
        if _seconds_saved(model, contender) > 0 and _distance(contender) < least_distance:
            least_distance = _distance(contender)
            ladder.append(_with_room_for_checks(contender) if is_lossy else contender)
    return [*ladder, PLAIN]


def fastest_that_passes(
    ladders: Sequence[Ladder], passes: Callable[[Selection], bool]
) -> Selection | None:
    """Return the fastest mix that passes, or None if not even stock's own set-ups do.

    If the fastest set-ups do not pass together, the models take turns, in their order. Each goes
    down its ladder, while those before it keep what they found and those after it run as on stock.
    So a failure is always the fault of the model whose turn it is.
    """
    fastest = tuple(ladder[0] for ladder in ladders)
    if passes(fastest):
        return fastest
    chosen = tuple(ladder[-1] for ladder in ladders)
    for place, ladder in enumerate(ladders):
        mixes = ((*chosen[:place], step, *chosen[place + 1 :]) for step in ladder[:-1])
        chosen = next(filter(passes, mixes), chosen)
    return chosen if passes(chosen) else None


def _is_usable(contender: Contender, winner: Contender, *, is_lossy: bool) -> bool:
    row = contender.row
    if is_lossy and contender.record.accuracy and row.reason:
        is_clearly_ahead = (row.speedup or 0) > LEAST_GAIN * (winner.row.speedup or 0)
        return is_clearly_ahead and row.error is not None and row.error < _WORST_WORTH_A_RUN
    is_worth_it = LEAST_GAIN < (row.speedup or 0) <= (winner.row.speedup or 0)
    return is_worth_it and not row.reason


def _distance(contender: Contender) -> float:
    """Return how far a set-up is from stock. At full precision, only the provider counts."""
    if contender.record.accuracy:
        return 2 + (contender.row.error or 0)
    return float(contender.row.provider != CPU)


def _seconds_saved(model: RecordedModel, contender: Contender) -> float:
    """Estimate what a set-up saves the program, less what another provider takes to load."""
    saved = model.use.seconds * (1 - 1 / (contender.row.speedup or 1))
    ran_on = model.use.sessions[0].provider
    return saved if contender.row.provider in (CPU, ran_on) else saved - _load_seconds(model)


def _load_seconds(model: RecordedModel) -> float:
    return _LOAD_SECONDS * sum(bool(one.load_seconds) for one in model.use.sessions)


def _with_room_for_checks(contender: Contender) -> Contender:
    record = contender.record
    if not record.accuracy:
        return contender
    bound = max(LOSSY_TOLERANCE, _MARGIN_FOR_CHECKS * (contender.row.error or 0))
    accuracy = {output: (metric, bound) for output, (metric, _) in record.accuracy.items()}
    return contender._replace(record=record._replace(tolerance=bound, accuracy=accuracy))
