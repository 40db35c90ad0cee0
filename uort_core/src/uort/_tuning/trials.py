"""One set-up in a worker of its own: started, checked against the CPU provider, then timed."""

import contextlib
import dataclasses
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from uort._errors import UortError
from uort._packs.contract import Candidate, Shapes, Workload
from uort._sessions import check, compare, crossing, mistakes, remote, tensors
from uort._sessions.description import Description
from uort._sessions.environment import Environment
from uort._sessions.recipe import Recipe, Variation
from uort._tuning.results import Row
from uort._tuning.setups import SetUp
from uort._verify import guards
from uort._worker.process import Worker

_BURST = 0.04
_MOST_FIXED_SHAPES = 4


@dataclass(frozen=True)
class Job:
    """What is being tuned."""

    env: Environment
    base: Recipe
    samples: Sequence[check.Feed]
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


class Rejected(Exception):
    """A trial has failed, and its row says why."""

    def __init__(self, trial: "Trial", cause: Exception) -> None:
        super().__init__(trial.row.reason)
        self.trial, self.cause = trial, cause


class Trial:
    """Every method raises Rejected if the set-up crashes, hangs, fails or is wrong."""

    description: Description
    outputs: list[Any]

    def __init__(self, job: Job, setup: SetUp, baseline: "Trial | None", time_limit: float) -> None:
        self._job, self.setup, self._baseline, self.time_limit = job, setup, baseline, time_limit
        signature = dataclasses.asdict(baseline.description.signature) if baseline else None
        self.variation: Variation = setup.variation(job.shapes, signature)
        self.row = Row(provider=setup.provider, label=setup.label)
        self.times: list[float] = []
        self.won = False
        self.timed_against: Trial | None = None
        self._worker: Worker | None = None

    def start(self, *, cached: bool = False) -> None:
        """Create the session and check its answers."""
        job, provider = self._job, self._job.env._registry.provider(self.setup.provider)
        available = job.env._registry.availability
        recipe = dataclasses.replace(
            job.base,
            provider=provider.name,
            companions={name: {} for name in provider.companions if available(name).available},
            variation=self.variation,
            cached=cached,
        )
        with self._judged("to load the model"):
            if reason := guards.screen(provider, job.base.keeper.original, job.env._store).refusal:
                raise UortError(reason)
            target = "uort._tuning.bench:Bench"
            self._worker = remote.start_worker(job.env, provider.runtime, target, quiet=True)
            idle, began = self._ask("load", tensors.packed(job.samples)), time.perf_counter()
            described = self._ask("open", crossing.pack_recipe(recipe))
            self.note(startup=time.perf_counter() - began)
            self.description = Description.from_dict(described)
            if self.description.operators and provider.name not in self.description.operators:
                raise UortError("it took none of the model's nodes")
        with self._judged("during a run"):
            outputs, peak = self._ask("answers")
            self.note(memory=peak - idle)
            if self._baseline is None:
                self.outputs = outputs
                self.note(error=0.0, speedup=1.0)
            else:
                self._check(outputs, self._baseline)

    def time(self) -> float:
        """Seconds for one call, from a short burst of them."""
        with self._judged("during a run"):
            self.times.append(self._ask("time", _BURST))
        return self.times[-1]

    def candidates(self, workload: Workload) -> list[Candidate]:
        """What its pack proposes."""
        with self._judged("to propose candidates"):
            found = self._ask("candidates", self.setup.provider, dataclasses.asdict(workload))
        proposed = [Candidate(**fields) for fields in found]
        return [one for one in proposed if workload.shapes or not one.fixed_shapes]

    def note(self, **figures: Any) -> None:
        """Add to its row of the result."""
        self.row = dataclasses.replace(self.row, **figures)

    def stop(self) -> None:
        """End its worker."""
        if self._worker is not None:
            self._worker.kill()

    def _check(self, outputs: list[Any], baseline: "Trial") -> None:
        job, facts = self._job, self._job.base.keeper.original.facts
        precision = self.description.precision
        reduced = job.tolerance is not None and precision in ("float16", "bfloat16")
        results, errors = set(), []
        for feed, got, want in zip(job.samples, outputs, baseline.outputs, strict=True):
            errors.append(compare.relative_error(got, want))
            if job.tolerance is not None and errors[-1] <= job.tolerance:
                results.add(check.RIGHT)
                continue
            self.note(error=max(errors) if np.isfinite(max(errors)) else None)
            if reduced:
                raise UortError(f"its error is over the tolerance of {job.tolerance:g}")
            finding = check.judge(
                got,
                want,
                feed,
                names=[output.name for output in baseline.description.signature.outputs],
                facts=facts,
                within=compare.Tolerance.of(precision, facts.nodes),
                reference=lambda other: baseline._ask("run", None, other, None),
            )
            if finding.result == check.WRONG:
                raise UortError(finding.reason)
            results.add(finding.result)
        checked = results == {check.RIGHT}
        self.note(error=max(errors) if checked else None)
        tolerance = job.tolerance if reduced else None
        self.variation = dataclasses.replace(self.variation, checked=checked, tolerance=tolerance)

    def _ask(self, method: str, *args: object) -> Any:
        assert self._worker is not None
        return remote.call(self._worker, method, *args, timeout=self.time_limit)

    @contextlib.contextmanager
    def _judged(self, doing: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.stop()
            self.note(reason=mistakes.as_provider_error(error, doing, "").reason, speedup=None)
            raise Rejected(self, error) from error
