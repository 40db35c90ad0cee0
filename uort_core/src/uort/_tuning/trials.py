"""One set-up in a worker of its own: started, checked against the CPU provider, then timed."""

import contextlib
import dataclasses
import math
import statistics
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from uort._backends import faults, serialization
from uort._backends.backend import Call, Feed
from uort._backends.description import Description
from uort._backends.spec import ALL_OUTPUTS, SessionSpec
from uort._backends.workers import Launcher
from uort._cache.verdicts import Verdict
from uort._errors import UortError, UsageError
from uort._guards import guards
from uort._model.handle import ModelHandle
from uort._packs.contract import Candidate, Workload
from uort._sessions import history, plan
from uort._tuning.changes import Changes, combined
from uort._tuning.forms import Errors
from uort._tuning.job import Job
from uort._tuning.results import Row
from uort._verify import admission, metrics
from uort._verify.rejection import Rejection
from uort._verify.schedule import Schedule, Tally

_SERVED = "uort._tuning.served:ServedTrial"
_BURST = 0.04
_BURST_OF_CALLERS = 0.15
_ANSWERS_KEPT = 2**30


class TrialFailed(Exception):
    """A trial has failed, and its row says why."""

    def __init__(self, trial: "Trial", cause: Exception) -> None:
        super().__init__(trial.row.reason)
        self.trial, self.cause = trial, cause


class Trial:
    """Starts, checks and times one set-up.

    Every method raises TrialFailed if the set-up crashes, hangs, fails or is wrong. One that
    only misses the tolerance has a reason too, but can still be timed.
    """

    description: Description
    backend: Any

    def __init__(
        self, job: Job, provider: str, changes: Changes = (), baseline: "Trial | None" = None
    ) -> None:
        self._job, self.changes, self._baseline = job, changes, baseline
        signature = baseline.description.signature.to_dict() if baseline else None
        self.record = combined(provider, changes, job.samples.shapes, signature)
        self.provider = job.backends.registry.provider(provider)
        self.row = Row(provider=provider, label=self.record.label)
        self.failed_for_now = False
        """Whether it failed for the moment's sake, as on a GPU that is full or busy."""
        self.times: list[float] = []
        self.errors: Errors = {}
        self.timed_against: Trial | None = None
        self._latencies: list[float] = []
        self._answers: dict[int, Any] = {}
        self._room = _ANSWERS_KEPT * bool(job.base.reference.original.facts.nodes)
        self._backends = job.backends.using(Launcher(target=_SERVED), job.backends.time_limit)

    @property
    def on_device(self) -> bool:
        """Whether it may hold a copy of the model on a GPU or an NPU."""
        chooses_one = not self.record.options.keys().isdisjoint(self.provider.device_options)
        return chooses_one or not self.provider.on_cpu

    @property
    def output_names(self) -> list[str]:
        """The outputs that it is checked on."""
        every_output = [output.name for output in self.description.signature.outputs]
        return self._job.output_names or every_output

    def start(self, time_limit: float, form: ModelHandle | None, *, final: bool = False) -> None:
        """Create the session and check its answers. A final start fills the cache with both."""
        job, name = self._job, self.provider.name
        self.stop()
        limit = job.backends.time_limit if self.provider.slow_build else time_limit
        self._backends = job.backends.using(Launcher(target=_SERVED), limit)
        self.record = self.record._replace(model=form)
        companions = plan.companions(job.backends.registry, name, {})
        spec = job.base._replace(provider=name, companions=companions, cached=final)
        spec = self.record.applied_to(spec, self.provider)
        with self.judged("to load the model"):
            screening = guards.screen(self.provider, spec.model.original, job.backends.store)
            if screening.refusal:
                raise Rejection("wrong", screening.refusal)
            spec = spec._replace(cut=screening.cut)
            self.backend = self._backends.open(spec, isolate=True, tries=1, quiet=True)
            self.description = self.backend.description
            admission.require_nodes(self.provider, self.description)
        self.record = self.record._replace(
            precision=spec.lowest_precision(self.description.precision)
        )
        with self.judged("during a run"):
            if self._baseline is None:
                self.answer(Call(job.output_names, job.samples.feeds[0]))
                self.note(error=0.0, speedup=1.0)
            else:
                unstored = Verdict(job.backends.store, None)
                verdict = history.verdict_for(spec, job.backends) if final else unstored
                spec = spec._replace(accuracy=job.base.accuracy)
                self._check(spec, verdict, screening.guard, self._baseline, final=final)
            self.backend.settle()
            if not final:
                startup, memory = self.backend.ask("cost")
                self.note(startup=startup, memory=memory)

    def answer(self, call: Call) -> Any:
        """Return the job's outputs. Those of the samples are remembered, while there is room."""
        feed = call.feed
        if (outputs := self._answers.get(id(feed))) is None:
            outputs = self.backend.run(self.output_names, feed, None)
            if self._room > 0 and any(feed is sample for sample in self._job.samples.feeds):
                self._room -= sum(getattr(output, "nbytes", 0) for output in outputs)
                self._answers[id(feed)] = outputs
        return outputs

    def time(self) -> float:
        """Return the seconds for a call, averaged over the samples, from a short burst of calls."""
        if self._backends.launcher.closed and not self.row.reason:  # It made room on its device.
            return statistics.median(self.times)
        with self.judged("during a run"):
            timed = self._job.samples.timed
            self.times.append(sum(share * self._burst(feed, share) for feed, share in timed))
        if self._latencies:
            median, slow = map(float, np.percentile(self._latencies, [50, 95]))
            self.note(latency=median, latency_p95=slow)
        return self.times[-1]

    def candidates(self, workload: Workload) -> list[Candidate]:
        """Return what its pack proposes, less what the samples rule out."""
        with self.judged("to propose candidates"):
            found = self.backend.ask("candidates", self.provider.name, dataclasses.asdict(workload))
        proposed = [Candidate(**fields) for fields in found]
        if not self.provider.on_cpu and not any(one.form for one in proposed):
            proposed.append(Candidate(label="float16 model", form="float16 model"))
        fixable = workload.shapes and self._job.samples.recur
        return [
            one
            for one in proposed
            if (fixable or not one.fixed_shapes) and (workload.reduced_precision or not one.form)
        ]

    def note(self, **figures: Any) -> None:
        """Add to its row of the result."""
        self.row = dataclasses.replace(self.row, **figures)

    def stop(self) -> None:
        """End its worker."""
        self._backends.launcher.close()

    @contextlib.contextmanager
    def judged(self, doing: str) -> Iterator[None]:
        """Turn any failure into its row's reason."""
        try:
            yield
        except Exception as error:
            self.stop()
            if isinstance(error, metrics.MetricFailed):
                raise UsageError(error.reason) from error.__cause__
            failure = faults.describe(error, doing)
            self.note(reason=failure.reason, speedup=None)
            self.failed_for_now = failure.kind != "error"
            raise TrialFailed(self, error) from error

    def _burst(self, feed: Feed, share: float) -> float:
        call = Call(self._job.output_names, feed)
        if (callers := self._job.goal.callers) == 1:
            return float(self.backend.time(call, _BURST * share).median)
        packed = serialization.pack_call(call)
        seconds, latencies = self.backend.ask("load", packed, callers, _BURST_OF_CALLERS * share)
        self._latencies += latencies
        return float(seconds)

    def _lacks_headroom(self) -> bool:
        """Say whether other inputs may well miss the tolerance, as errors have a long tail."""
        worst, usual = max(self.errors.values()), statistics.median(self.errors.values())
        return worst + 2 * (worst - usual) > 1.5 * (self._job.goal.tolerance or 0)

    def _check(
        self,
        spec: SessionSpec,
        verdict: Verdict,
        guard: guards.Guard | None,
        baseline: "Trial",
        *,
        final: bool,
    ) -> None:
        reduced = spec.accuracy is not None and admission.is_reduced(spec, self.description)
        accuracy = spec.accuracy or {ALL_OUTPUTS: ("max", math.inf)}
        stored = {name: limit for name, limit in accuracy.items() if not callable(limit[0])}
        schedule = Schedule(self.description.signature, verdict.known, Tally(), warm=False)
        names = self.output_names
        unasked = {output.name for output in self.description.signature.outputs} - set(names)
        self.errors, worst, real = {}, 0.0, False
        end = time.monotonic() + self._backends.time_limit
        for feed in self._job.samples.feeds if reduced or final else self._job.samples.few:
            if reduced and not final and time.monotonic() > end:
                raise UortError("it is too slow to run every sample within the budget")
            if guard and (reason := guard(feed)):  # Sessions would not run it here.
                raise Rejection("wrong", reason)
            began, call = time.perf_counter(), Call(names, feed)
            with verdict.first_run(in_worker=True):
                got = self.backend.run(*call)
            found = admission.admit(spec, self.description, call, got, baseline.answer)
            result, reason = found.judgement
            if found.want and result in ("right", "wrong"):
                errors = metrics.errors(accuracy, names, got, found.want)
                self.errors[id(feed)] = max(error.size for error in errors)
                worst = max(self.errors.values())
                self.note(error=worst if worst < math.inf else None)
                for name, limit in metrics.stand_ins(accuracy, names, got, found.want).items():
                    stored[name] = max(limit, stored.get(name, limit))
            if reduced and result != "right":
                if self.errors.get(id(feed), worst) == worst:
                    self.note(reason=reason)
            elif result == "wrong":
                raise Rejection("wrong", reason)
            real |= not found.uninformative
            if result != "unclear" and not (found.uninformative or self.row.reason):
                # A later check will not find the CPU provider's answer waiting.
                seconds = time.perf_counter() - began + min(baseline.times, default=0)
                verdict.note_check(result, reason, schedule.kind(feed), seconds, unasked)
        if spec.form and worst and not self.row.reason and self._lacks_headroom():
            self.note(reason="its error varies too much for other inputs to keep to the tolerance")
        self.record = self.record._replace(checked=real)
        if reduced and (tolerance := self._job.goal.tolerance) and not self.record.accuracy:
            self.record = self.record._replace(
                tolerance=tolerance, accuracy={ALL_OUTPUTS: ("max", tolerance), **stored}
            )
