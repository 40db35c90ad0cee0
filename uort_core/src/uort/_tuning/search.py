"""The search: each provider's defaults first, then one change at a time, kept only if it pays."""

import contextlib
import math
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from uort._backends import error_mapping
from uort._errors import UortError
from uort._host import resources
from uort._packs.contract import CPU, Candidate, Workload
from uort._tuning import changes, paired_timing
from uort._tuning.results import Result
from uort._tuning.trials import Job, Trial, TrialFailed

Progress = Callable[[str], None]

_HOPELESS = 0.6
"""A provider at this share of the leader's speed, after its best ideas, gets no more time."""
_BEST_IDEAS = 2
_FINAL_SHARE = 0.15


@dataclass
class _Lane:
    """One provider's best set-up so far, and the changes still to try on it."""

    best: Trial
    ideas: list[Candidate] = field(default_factory=list)
    tried: int = 0
    near_misses: dict[str, Trial] = field(default_factory=dict)
    """By the idea's label. Each gets one more timing, if there is time after all the others."""

    @property
    def speedup(self) -> float:
        return self.best.row.speedup or 0


class Search:
    """At most one worker for each provider is alive, beside the baseline and the challenger."""

    def __init__(self, job: Job, budget: float, progress: Progress) -> None:
        self._job, self._budget, self._progress = job, budget, progress
        self._deadline = time.monotonic() + budget
        self._baseline = Trial(job, CPU, (), None, job.backends.time_limit)
        self._trials = [self._baseline]
        self._lanes: list[_Lane] = []
        self._slowest_start = 0.0

    def run(self, providers: Sequence[str]) -> tuple[Trial, Result]:
        """The winner, with its compile cache filled, and the table."""
        try:
            self._open_lane(self._baseline)
            waiting = [name for name in providers if name != CPU]
            while waiting and self._time_left() > 0:
                if trial := self._challenge(waiting.pop(0), (), self._baseline):
                    self._open_lane(trial)
            while (lane := self._next_lane()) and self._time_left() > self._reserve():
                self._try_next_idea(lane)
            winner = self._final()
        except TrialFailed as rejection:  # Of the baseline: nothing can be compared with it.
            raise _reason_for(rejection, self._job) from None
        finally:
            for trial in self._trials:
                trial.stop()
        rows = sorted((trial.row for trial in self._trials), key=lambda row: -(row.speedup or 0))
        left = (idea.label not in lane.near_misses for lane in self._lanes for idea in lane.ideas)
        untried = len(waiting) + sum(left)
        baseline = statistics.median(self._baseline.times)
        return winner, Result(
            winner=winner.row, rows=tuple(rows), baseline=baseline, untried=untried
        )

    def _open_lane(self, trial: Trial) -> None:
        if trial is self._baseline:
            self._progress(f"{CPU} ({trial.row.label})")
            trial.start()
            trial.time()
        inputs = self._baseline.description.signature.inputs
        workload = Workload(
            shapes=self._job.shapes,
            dynamic=any(not isinstance(dim, int) or dim < 0 for i in inputs for dim in i.shape),
            cpus=resources.usable_cpus(),
            reduced_precision=self._job.tolerance is not None,
        )
        with self._surviving(trial):
            self._lanes.append(_Lane(trial, trial.candidates(workload)))

    def _next_lane(self) -> _Lane | None:
        """Every provider gets its best ideas tried. After that, the fastest goes first."""
        leader = max(lane.speedup for lane in self._lanes)
        for lane in self._lanes:
            if lane.best.row.reason:
                lane.ideas.clear()
            elif lane.tried >= _BEST_IDEAS and lane.speedup < _HOPELESS * leader:
                lane.ideas = [idea for idea in lane.ideas if self._changes_device(lane, idea)]
        open_lanes = [lane for lane in self._lanes if lane.ideas]
        return min(
            open_lanes, key=lambda lane: (min(lane.tried, _BEST_IDEAS), -lane.speedup), default=None
        )

    def _changes_device(self, lane: _Lane, idea: Candidate) -> bool:
        return any(option in lane.best.provider.device_options for option in idea.options)

    def _try_next_idea(self, lane: _Lane) -> None:
        lane.tried += 1
        idea, holder = lane.ideas.pop(0), lane.best
        trial = self._challenge(holder.provider.name, changes.plus(holder.changes, idea), holder)
        if trial is None:
            return
        if earlier := lane.near_misses.get(idea.label):
            self._trials.remove(earlier)
        elif not trial.won and (trial.row.speedup or 0) > paired_timing.LEAST_GAIN * lane.speedup:
            lane.near_misses[idea.label] = trial
            lane.ideas.append(idea)
        lane.best, loser = (trial, holder) if trial.won else (holder, trial)
        if loser is not self._baseline:
            loser.stop()

    def _challenge(self, provider: str, changed: changes.Changes, holder: Trial) -> Trial | None:
        """Try a set-up against another. None if either is rejected on the way."""
        trial = Trial(self._job, provider, changed, self._baseline, self._time_limit())
        self._progress(f"{provider} ({trial.row.label})")
        self._trials.append(trial)
        with self._surviving(trial, holder):
            began = time.monotonic()
            self._start(trial)
            self._slowest_start = max(self._slowest_start, time.monotonic() - began)
            gains = paired_timing.speedups(holder.time, trial.time, lambda: self._time_left() < 0)
            self._rank(trial, holder, gains)
            trial.won = paired_timing.wins(gains)
            return trial
        if not trial.row.reason:
            trial.stop()
            self._trials.remove(trial)
        return None

    def _start(self, trial: Trial, *, final: bool = False) -> None:
        """Two copies may not fit on a device. One that makes room keeps its earlier times."""
        for other in self._trials:
            if other is not trial and other.on_device and trial.on_device:
                other.stop()
        trial.start(final=final)

    def _final(self) -> Trial:
        """Time each provider's best afresh, since the search favours those that were lucky."""
        self._progress("the best of each provider")
        end = time.monotonic() + min(self._time_left() - self._slowest_start, 0.1 * self._budget)
        finalists = [lane.best for lane in self._lanes if lane.speedup > 1]
        finalists.sort(key=lambda trial: len(trial.changes))
        ranking = [self._baseline]
        for trial in finalists:
            with self._surviving(trial, ranking[-1]):
                gains = paired_timing.speedups(
                    ranking[-1].time, trial.time, lambda: time.monotonic() > end
                )
                if len(gains) >= 3:
                    self._rank(trial, ranking[-1], gains)
                gain = (trial.row.speedup or 0) / (ranking[-1].row.speedup or math.inf)
                if gain > paired_timing.LEAST_GAIN:
                    ranking.append(trial)
        return next(filter(self._holds_from_cache, reversed(ranking)))

    def _rank(self, trial: Trial, holder: Trial, gains: Sequence[float]) -> None:
        """Note a trial's speed. Those that were timed against it keep their distance."""
        before, now = trial.row.speedup, (holder.row.speedup or 0) * statistics.median(gains)
        trial.note(speedup=now)
        trial.timed_against = holder
        for other in self._trials:
            if other.timed_against is trial and other.row.speedup and before:
                other.note(speedup=other.row.speedup * now / before)

    def _holds_from_cache(self, trial: Trial) -> bool:
        """Sessions will load the winner from the compile cache, so fill that and check it too."""
        if trial is self._baseline or trial.row.reason:
            return trial is self._baseline
        trial.stop()
        limit = max(self._time_limit(), 4 * self._slowest_start)
        cached = Trial(self._job, trial.provider.name, trial.changes, self._baseline, limit)
        try:
            self._start(cached, final=True)
        except TrialFailed:
            trial.note(reason=cached.row.reason, speedup=None)
        cached.stop()
        return not trial.row.reason

    @contextlib.contextmanager
    def _surviving(self, *trials: Trial) -> Iterator[None]:
        """Carry on if one of these is rejected, unless it is the baseline."""
        try:
            yield
        except TrialFailed as rejection:
            if rejection.trial is self._baseline or rejection.trial not in trials:
                raise

    def _time_left(self) -> float:
        return self._deadline - time.monotonic()

    def _reserve(self) -> float:
        """Enough to start one more challenger, and then the winner from the cache."""
        return 2.5 * self._slowest_start + _FINAL_SHARE * self._budget

    def _time_limit(self) -> float:
        """A candidate that hangs must leave time for the others."""
        ordinary = 10 * ((self._baseline.row.startup or 0) + self._baseline.times[0])
        limit = max(min(self._time_left(), max(self._budget / 4, ordinary)), 2)
        return min(limit, self._job.backends.time_limit)


def _reason_for(rejection: TrialFailed, job: Job) -> UortError:
    if isinstance(rejection.cause, UortError):
        return rejection.cause
    if described := getattr(rejection.trial, "description", None):
        for feed in job.samples:
            if mistake := error_mapping.of_call(described.signature, None, feed):
                return mistake
    return UortError(f"tuning starts from the CPU provider, and {rejection.trial.row.reason}")
