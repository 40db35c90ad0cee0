"""The search for a model's fastest set-up. It spends its budget on the largest decisions first.

1. The winner of an earlier tuning, whatever the budget, and then each provider's defaults.
2. Each provider's major changes: its two best ideas, its devices, its precisions and the forms.
3. The minor changes, for the providers that are not hopeless.
4. Each provider's best against the others, afresh and for longer, since a timing can be unlucky.

Each change is added to its provider's best set-up so far, and is kept only if it clearly wins. So a
gain within noise keeps the simpler set-up. A near miss gets a second try if time is left, and so
does a major change that only tied, since fixed shapes may pay only together with streams.
"""

import contextlib
import dataclasses
import functools
import math
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from uort._backends import mistakes
from uort._backends.backend import Call
from uort._errors import UortError
from uort._host import resources
from uort._packs.contract import CPU, Candidate, Workload
from uort._sessions.records import TuningRecord
from uort._tuning import changes
from uort._tuning.forms import Forms
from uort._tuning.job import Budget, Job
from uort._tuning.results import Row
from uort._tuning.trials import Trial, TrialFailed
from uort._verify import metrics, timing

Progress = Callable[[str], None]

_BEST_IDEAS = 2
_HOPELESS = 0.7
"""A provider at this share of the leader's speed, after its major changes, gets no more time."""
_TIE = 0.95
"""A major change with this share of the speed may still pay on top of a later one."""
_FINAL_SHARE = 0.1
_CHECK_SHARE = 0.04
"""Of the budget, for one set-up to run every sample."""
_FEWEST_KEPT = 8
_NEAR_MISS = 50
"""A form is refined if its error is under this many times the tolerance."""
_FEWEST_ROUNDS = 3
_NOT_CLEARLY_AHEAD = "its lead was within noise, or did not hold when it was timed again"
_THREADS = "intra_op_num_threads"


@dataclass
class _Lane:
    """One provider's best set-up so far, and the changes still to try on it."""

    best: Trial
    major: list[Candidate]
    """Its best ideas, its devices, its precisions and the model's forms."""
    minor: list[Candidate]
    near_misses: dict[str, Trial] = field(default_factory=dict)
    """By the idea's label. Each gets one more timing among the minor changes."""

    @property
    def speedup(self) -> float:
        return 0 if self.best.row.reason else self.best.row.speedup or 0


class Search:
    """Searches for one job's fastest set-up.

    At most one worker for each provider is alive, beside the baseline, the challenger and the
    winner of an earlier tuning.
    """

    def __init__(self, job: Job, forms: Forms, budget: Budget, progress: Progress) -> None:
        self._job, self._forms, self._progress = job, forms, progress
        self._deadline = time.monotonic() + budget.seconds
        self._for_minor_changes = budget.for_minor_changes
        self._budget = budget.seconds if budget.for_minor_changes is None else budget.seconds / 4
        """The time that the search is expected to take, of which its steps get their shares."""
        self._incumbent: Trial | None = None
        self.baseline = Trial(job, CPU)
        self.trials = [self.baseline]
        self._lanes: list[_Lane] = []
        self._waiting: list[str] = []
        self._misses: list[tuple[Trial, Candidate, _Lane]] = []
        self._slowest_start = 0.0
        self._reduces = job.goal.tolerance is not None
        self.busy = resources.is_busy()
        self.notes: list[str] = []
        self.left_out: dict[str, list[str]] = {}
        """For each obstacle, the forms that it kept from being tried."""

    def rows(self, winner: Trial) -> tuple[Row, ...]:
        """Return the winner, then the others that passed, fastest first, and then the rejected."""
        rows = []
        for row in (trial.row for trial in self.trials if trial is not winner):
            seems_ahead = not row.reason and (row.speedup or 0) > (winner.row.speedup or 0)
            rows.append(dataclasses.replace(row, reason=_NOT_CLEARLY_AHEAD) if seems_ahead else row)
        return winner.row, *sorted(rows, key=lambda row: (bool(row.reason), -(row.speedup or 0)))

    @property
    def untried(self) -> list[Row]:
        """The candidates that the budget had no room for, with the largest decisions first."""
        ideas = [(lane, idea) for lane in self._lanes for idea in lane.major]
        ideas += [(lane, idea) for lane in self._lanes for idea in lane.minor]
        rows = [Row(provider=name, label="defaults") for name in self._waiting]
        return rows + [
            Row(provider=lane.best.provider.name, label=idea.label)
            for lane, idea in ideas
            if idea.label not in lane.near_misses
        ]

    def run(self, providers: Sequence[str], stored: TuningRecord | None = None) -> Trial:
        """Return the winner, with its compile cache filled. `stored` is an earlier winner."""
        try:
            self._start_baseline()
            self._waiting = [name for name in providers if name != CPU]
            if stored and stored.provider in (CPU, *providers):
                self._defend(stored)
            while self._waiting and self._time_left() > 0:
                trial = Trial(self._job, self._waiting.pop(0), (), self.baseline)
                if self._challenge(trial, self.baseline) and not trial.row.reason:
                    self._open_lane(trial)
            while self._time_left() > self._reserve() and (lane := self._next_major()):
                self._try_next(lane)
            if self._for_minor_changes is not None:
                end = time.monotonic() + self._for_minor_changes + self._reserve()
                self._deadline = min(self._deadline, end)
            while self._time_left() > self._reserve() and (lane := self._next_minor()):
                self._try_next(lane)
            return self._final()
        except TrialFailed as rejection:  # Of the baseline: nothing can be compared with it.
            raise _reason_for(rejection, self._job) from None
        finally:
            for trial in self.trials:
                trial.stop()

    @property
    def absent(self) -> list[Row]:
        """The providers and the earlier winner that could not take part for now."""
        needed = (trial for trial in self.trials if trial is self._incumbent or not trial.changes)
        return [trial.row for trial in needed if trial.failed_for_now]

    def _start_baseline(self) -> None:
        job, baseline = self._job, self.baseline
        self._progress(f"{CPU} ({baseline.row.label})")
        baseline.start(job.backends.time_limit, None)
        affordable = max(int(_CHECK_SHARE * self._budget / baseline.time()), _FEWEST_KEPT)
        if affordable < (count := len(job.samples.feeds)):
            job.samples = job.samples.thinned(affordable)
            self.notes.append(f"The budget had room for {affordable} of the {count} samples.")
        with baseline.judged("during a run"):
            for feed in job.samples.feeds:
                want = baseline.answer(Call(job.output_names, feed))
            if (accuracy := job.base.accuracy) and job.base.model.original.facts.random_outputs:
                names = baseline.output_names
                again = baseline.backend.run(names, feed, None)
                errors = metrics.errors(accuracy, names, again, want)
                if any(error.size > error.bound for error in errors):
                    self._reduces = False
                    self.notes.append(
                        "Precision was not reduced, as the model gives random answers."
                    )
        self._open_lane(baseline)

    def _defend(self, stored: TuningRecord) -> None:
        """Enter an earlier winner, so that only a set-up that beats it can replace it."""
        changed = changes.of_record(stored)
        if (stored.accuracy and not self._reduces) or (stored.provider == CPU and not changed):
            return
        self._incumbent = trial = Trial(self._job, stored.provider, changed, self.baseline)
        if not changed:
            self._waiting.remove(stored.provider)
        if self._challenge(trial, self.baseline) and not (trial.row.reason or changed):
            self._open_lane(trial)

    def _open_lane(self, trial: Trial) -> None:
        inputs = self.baseline.description.signature.inputs
        workload = Workload(
            shapes=self._job.samples.shapes,
            dynamic=any(not isinstance(dim, int) or dim < 0 for i in inputs for dim in i.shape),
            cpus=resources.usable_cpus(),
            reduced_precision=self._reduces,
            callers=self._job.goal.callers,
        )
        lane = _Lane(trial, [], [])
        decisive = {*trial.provider.device_options, *trial.provider.precision_options}
        with self._surviving(trial):
            for place, idea in enumerate(trial.candidates(workload)):
                if idea.form and (obstacle := self._forms.obstacle(idea.form)):
                    self.left_out.setdefault(obstacle, []).append(idea.form)
                elif place < _BEST_IDEAS or idea.form or changes.sets_any(idea, decisive):
                    lane.major.append(idea)
                else:
                    lane.minor.append(idea)
            self._lanes.append(lane)

    def _next_major(self) -> _Lane | None:
        """Choose the lane for the next major change. Those that take longest to make go last."""
        for lane in self._lanes:
            if lane.best.row.reason:
                lane.major.clear()
        while self._misses and not any(lane.major for lane in self._lanes):
            self._misses.sort(key=lambda miss: miss[0].row.speedup or 0)
            self._refine(*self._misses.pop())

        def urgency(lane: _Lane) -> tuple[bool, bool, float]:
            form = lane.major[0].form
            return form is None, not Forms.calibrates(form), lane.speedup

        return max((lane for lane in self._lanes if lane.major), key=urgency, default=None)

    def _next_minor(self) -> _Lane | None:
        for lane in self._lanes:
            if lane.speedup < _HOPELESS * self._lead():
                lane.minor.clear()
        minor = [lane for lane in self._lanes if lane.minor]
        return max(minor, key=lambda lane: lane.speedup, default=None)

    def _try_next(self, lane: _Lane) -> None:
        holder, major = lane.best, bool(lane.major)
        idea = (lane.major or lane.minor).pop(0)
        changed = changes.plus(holder.changes, idea)
        trial = Trial(self._job, holder.provider.name, changed, self.baseline)
        if not (gains := self._challenge(trial, holder)):
            return
        won = timing.wins(gains)
        if won and _THREADS in idea.session and self._job.goal.callers < resources.usable_cpus():
            self.busy = self.busy or resources.is_busy()
            if self.busy:
                trial.note(reason="the machine was busy, which favours fewer threads")
        if trial.row.reason:
            self._misses.append((trial, idea, lane))
        elif earlier := lane.near_misses.get(idea.label):
            self.trials.remove(earlier)
        elif not won and statistics.median(gains) > (_TIE if major else timing.LEAST_GAIN):
            lane.near_misses[idea.label] = trial
            lane.minor.insert(0 if major else len(lane.minor), idea)
        lane.best, loser = (trial, holder) if won and not trial.row.reason else (holder, trial)
        if loser not in (self.baseline, self._incumbent):
            loser.stop()

    def _refine(self, missed: Trial, idea: Candidate, lane: _Lane) -> None:
        """Bring back, with fewer layers quantised, a form that would lead but for its error."""
        excess = max(missed.errors.values(), default=math.inf) / (self._job.goal.tolerance or 1)
        if idea.form and excess < _NEAR_MISS and (missed.row.speedup or 0) > 1.05 * self._lead():
            with contextlib.suppress(UortError):
                if refined := self._forms.refined(idea, missed.errors, self._spare_time()):
                    lane.major.append(refined)

    def _challenge(self, trial: Trial, holder: Trial) -> list[float]:
        """Return a set-up's gains over another, by round, or none if either fails on the way."""
        self._progress(f"{trial.provider.name} ({trial.row.label})")
        self.trials.append(trial)
        with self._surviving(trial, holder):
            if self._start(trial):
                gains = timing.race(
                    holder.time,
                    trial.time,
                    timing.CHALLENGE,
                    functools.partial(self._is_lost, trial),
                )
                self._rank(trial, holder, gains)
                return gains
        if not trial.row.reason:
            trial.stop()
            self.trials.remove(trial)
        return []

    def _is_lost(self, trial: Trial, gains: Sequence[float]) -> bool:
        """Say whether a challenge is not worth another round."""
        is_behind = len(gains) >= 5 and statistics.median(gains) < 1
        misses_tolerance = len(gains) > 2 and bool(trial.row.reason)
        is_late = self._time_left() < 0 and trial is not self._incumbent
        return is_behind or misses_tolerance or is_late

    def _start(self, trial: Trial, *, final: bool = False) -> bool:
        """Start a trial. Return False if the model has nothing for its form to change."""
        form = None
        for idea in filter(lambda change: change.form, trial.changes):
            with trial.judged("to quantise the model"):
                if (form := self._forms.make(idea, self._spare_time())) is None:
                    return False
        for other in self.trials:  # Two copies may not fit on a device.
            if other is not trial and other.on_device and trial.on_device:
                other.stop()
        began = time.monotonic()
        limit = max(self._time_limit(), 4 * self._slowest_start * final)
        if trial is self._incumbent:
            limit = self._job.backends.time_limit
        trial.start(limit, form, final=final)
        self._slowest_start = max(self._slowest_start, time.monotonic() - began)
        return True

    def _final(self) -> Trial:
        """Time each provider's best afresh: its first timing may have been lucky, or unlucky."""
        self._progress("the best of each provider")
        end = time.monotonic() + _FINAL_SHARE * self._budget
        contenders = (lane for lane in self._lanes if lane.speedup > _HOPELESS**2 * self._lead())
        finalists = [lane.best for lane in contenders if lane.best is not self.baseline]
        finalists.sort(key=lambda trial: len(trial.changes))
        if (incumbent := self._incumbent) and not incumbent.row.reason:
            finalists = [incumbent, *(trial for trial in finalists if trial is not incumbent)]

        def is_over(gains: Sequence[float]) -> bool:
            return time.monotonic() > end and (len(gains) >= _FEWEST_ROUNDS or not incumbent)

        ranking = [self.baseline]
        for trial in finalists:
            with self._surviving(trial, ranking[-1]):
                gains = timing.race(ranking[-1].time, trial.time, timing.FINAL, is_over)
                if len(gains) >= _FEWEST_ROUNDS:
                    self._rank(trial, ranking[-1], gains)
                gain = (trial.row.speedup or 0) / (ranking[-1].row.speedup or math.inf)
                if gain > (1 if trial is incumbent else timing.LEAST_GAIN):
                    ranking.append(trial)
        return next(filter(self._holds_from_cache, reversed(ranking)))

    def _rank(self, trial: Trial, holder: Trial, gains: Sequence[float]) -> None:
        """Note a trial's speed. Those that were timed against it keep their distance."""
        before, now = trial.row.speedup, (holder.row.speedup or 0) * statistics.median(gains)
        trial.note(speedup=now)
        trial.timed_against = holder
        for other in self.trials:
            if other.timed_against is trial and other.row.speedup and before:
                other.note(speedup=other.row.speedup * now / before)

    def _holds_from_cache(self, trial: Trial) -> bool:
        """Sessions load the winner from the compile cache, so fill that and check it in full."""
        if trial is not self.baseline and not trial.row.reason:
            with self._surviving(trial):
                self._start(trial, final=True)
        return not trial.row.reason

    @contextlib.contextmanager
    def _surviving(self, *trials: Trial) -> Iterator[None]:
        """Carry on if one of these is rejected, unless it is the baseline."""
        try:
            yield
        except TrialFailed as rejection:
            if rejection.trial is self.baseline or rejection.trial not in trials:
                raise

    def _lead(self) -> float:
        return max(lane.speedup for lane in self._lanes)

    def _time_left(self) -> float:
        return self._deadline - time.monotonic()

    def _reserve(self) -> float:
        """Enough to start one more challenger, time the finalists, and start the winner again."""
        return 2 * self._slowest_start + _FINAL_SHARE * self._budget

    def _spare_time(self) -> float:
        return max(self._time_left() - self._reserve(), 1)

    def _time_limit(self) -> float:
        """A candidate that hangs must leave time for the others."""
        ordinary = 10 * ((self.baseline.row.startup or 0) + self.baseline.times[0])
        limit = max(min(self._time_left(), max(self._budget / 4, ordinary)), 2)
        return min(limit, self._job.backends.time_limit)


def _reason_for(rejection: TrialFailed, job: Job) -> UortError:
    if isinstance(rejection.cause, UortError):
        return rejection.cause
    if described := getattr(rejection.trial, "description", None):
        for feed in job.samples.feeds:
            if mistake := mistakes.of_call(described.signature, None, feed):
                return mistake
    return UortError(f"tuning starts from the CPU provider, and {rejection.trial.row.reason}")
