"""One set-up in a worker of its own: started, checked against the CPU provider, then timed."""

import contextlib
import dataclasses
import math
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from uort._backends import error_mapping
from uort._backends.backend import Call, Feed
from uort._backends.description import Description
from uort._backends.factory import Backends
from uort._backends.spec import SessionSpec
from uort._backends.workers import Launcher
from uort._cache.verdicts import Verdict
from uort._packs.contract import Candidate, Shapes, Workload
from uort._sessions import activation, plan
from uort._tuning.changes import Changes, combined
from uort._tuning.results import Row
from uort._verify import admission, guards
from uort._verify.admission import Rejection
from uort._verify.schedule import Schedule

_BURST = 0.04
_MOST_FIXED_SHAPES = 4


@dataclass(frozen=True)
class Job:
    """What is being tuned."""

    backends: Backends
    base: SessionSpec
    samples: Sequence[Feed]
    tolerance: float | None

    @property
    def shapes(self) -> tuple[Shapes, ...]:
        """The first few distinct shapes; none if some input is no tensor."""
        found: list[Shapes] = []
        for feed in self.samples:
            if not all(isinstance(value, np.ndarray) for value in feed.values()):
                return ()
            shapes = {name: feed[name].shape for name in sorted(feed)}
            if shapes not in found and (not found or shapes.keys() == found[0].keys()):
                found.append(shapes)
        return tuple(found[:_MOST_FIXED_SHAPES])


class TrialFailed(Exception):
    """A trial has failed, and its row says why."""

    def __init__(self, trial: "Trial", cause: Exception) -> None:
        super().__init__(trial.row.reason)
        self.trial, self.cause = trial, cause


class Trial:
    """Every method raises TrialFailed if the set-up crashes, hangs, fails or is wrong."""

    description: Description
    backend: Any

    def __init__(
        self, job: Job, provider: str, changes: Changes, baseline: "Trial | None", time_limit: float
    ) -> None:
        self._job, self.changes, self._baseline = job, changes, baseline
        signature = baseline.description.signature.to_dict() if baseline else None
        self.record = combined(provider, changes, job.shapes, signature)
        self.provider = job.backends.registry.provider(provider)
        self.row = Row(provider=provider, label=self.record.label)
        self.times: list[float] = []
        self.won = False
        self.timed_against: Trial | None = None
        limit = job.backends.time_limit if self.provider.slow_build else time_limit
        self._backends = job.backends.using(Launcher(), limit)

    @property
    def on_device(self) -> bool:
        """Whether it may hold a copy of the model on a GPU or an NPU."""
        chooses_one = not self.record.options.keys().isdisjoint(self.provider.device_options)
        return chooses_one or not self.provider.on_cpu

    def start(self, *, final: bool = False) -> None:
        """Create the session and check its answers. A final start fills the cache with both."""
        job, name = self._job, self.provider.name
        companions = plan.companions(job.backends.registry, name, {})
        spec = job.base._replace(provider=name, companions=companions, cached=final)
        spec = self.record.applied_to(spec, self.provider)
        with self._judged("to load the model"):
            screening = guards.screen(self.provider, spec.model.original, job.backends.store)
            if screening.refusal:
                raise Rejection("wrong", screening.refusal)
            self.backend = self._backends.open(spec, isolate=True, tries=1, quiet=True)
            self.description = self.backend.description
            admission.require_nodes(self.provider, self.description)
        with self._judged("during a run"):
            if self._baseline is None:
                for feed in job.samples:
                    self.backend.run(None, feed, None)
                self.note(error=0.0, speedup=1.0)
            else:
                if self.description.precision in ("float16", "bfloat16"):
                    self.record = self.record._replace(tolerance=job.tolerance)
                spec = spec._replace(tolerance=self.record.tolerance)
                unstored = Verdict(job.backends.store, None)
                verdict = activation.verdict_for(spec, job.backends) if final else unstored
                self._check(spec, verdict, screening.guard, self._baseline)
            self.backend.settle()
            startup, memory = self.backend.ask("cost")
            self.note(startup=startup, memory=memory)

    def time(self) -> float:
        """Seconds for one call: the mean over the samples, from a short burst of calls on each."""
        samples = self._job.samples
        if self._backends.launcher.closed and not self.row.reason:  # It made room on its device.
            return statistics.median(self.times)
        with self._judged("during a run"):
            bursts = [
                self.backend.time(Call(None, feed), _BURST / len(samples)) for feed in samples
            ]
        self.times.append(sum(burst.median for burst in bursts) / len(bursts))
        return self.times[-1]

    def candidates(self, workload: Workload) -> list[Candidate]:
        """What its pack proposes."""
        with self._judged("to propose candidates"):
            found = self.backend.ask("candidates", self.provider.name, dataclasses.asdict(workload))
        proposed = [Candidate(**fields) for fields in found]
        return [one for one in proposed if workload.shapes or not one.fixed_shapes]

    def note(self, **figures: Any) -> None:
        """Add to its row of the result."""
        self.row = dataclasses.replace(self.row, **figures)

    def stop(self) -> None:
        """End its worker."""
        self._backends.launcher.close()

    def _check(
        self, spec: SessionSpec, verdict: Verdict, guard: guards.Guard | None, baseline: "Trial"
    ) -> None:
        errors, real = [], False
        schedule = Schedule(self.description.signature, verdict.known, warm=False)
        for feed in self._job.samples:
            if guard and (reason := guard(feed)):  # Sessions would not run it here.
                raise Rejection("wrong", reason)
            began, call = time.perf_counter(), Call(None, feed)
            found = admission.admit(
                spec, self.backend, lambda: baseline.backend, verdict, call, measures=True
            )
            result, reason = found.judgement
            errors.append(found.error if result in ("right", "wrong") else None)
            known = [error for error in errors if error is not None and math.isfinite(error)]
            self.note(error=max(known) if len(known) == len(errors) else None)
            if result == "wrong":
                raise Rejection("wrong", reason)
            real |= not found.lack
            if result != "unclear" and not found.lack:
                verdict.note_check(result, reason, schedule.kind(feed), time.perf_counter() - began)
        self.record = self.record._replace(checked=real)

    @contextlib.contextmanager
    def _judged(self, doing: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.stop()
            failure = error_mapping.of_provider(
                self._backends.registry, self.provider.name, error, doing
            )
            self.note(reason=failure.reason, speedup=None)
            raise TrialFailed(self, error) from error
