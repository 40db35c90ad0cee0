"""The differential sweep: a provider against the CPU provider, on edge values."""

import dataclasses
import random
import tempfile
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from uort._cache.store import Store
from uort._errors import ProviderError, UsageError
from uort._guards import guards
from uort._model import samples, source
from uort._packs.contract import Provider
from uort._packs.registry import Registry
from uort.testing import _cases, _formulas
from uort.testing._cases import Feed
from uort.testing._trials import CRASHED, RAISED, Child

_TOLERANCE = {"float16": 2e-2, "float32": 4e-3, "float64": 1e-13}
"""Of each value, plus a quarter as much of 1. That of float32 leaves room for TF32."""


@dataclass
class SweepReport:
    """What `sweep` found. A case is one input to one model."""

    provider: str
    models: int = 0
    """Those that both providers took."""
    cases: int = 0
    plain_wrong: int = 0
    """Cases that the provider, with no safeguard, answered wrongly and in silence."""
    plain_crashed: int = 0
    kept_off: int = 0
    """Cases that its table of weaknesses sends to the CPU provider."""
    missed: list[str] = field(default_factory=list)
    """Cases that it got wrong or crashed on, and that the table lets through."""
    wrong: list[str] = field(default_factory=list)
    """Cases that went wrong even with `verify=True`."""

    @property
    def passed(self) -> bool:
        """Whether the table covers everything, and no checked session went wrong."""
        return not (self.missed or self.wrong)

    def to_dict(self) -> dict[str, Any]:
        """The same as plain data, ready for JSON."""
        return {"version": 1, **dataclasses.asdict(self), "passed": self.passed}

    def __str__(self) -> str:
        lines = [
            *(f"not in the table: {case}" for case in self.missed),
            *(f"wrong with verify=True: {case}" for case in self.wrong),
            f"{self.provider}: {self.cases} cases in {self.models} models",
            f"  with no safeguard: {self.plain_wrong} wrong, {self.plain_crashed} crashed",
            f"  its table keeps {self.kept_off} cases off it, and misses {len(self.missed)}",
            f"  with verify=True: {len(self.wrong)} wrong",
        ]
        return "\n".join(lines)


def sweep(
    provider: str, *, sample: int | None = None, match: str = "", seed: int = 0
) -> SweepReport:
    """Compare an installed provider with the CPU provider, over operators, types and edge values.

    Args:
        provider: Its short or full name. Raises ProviderError if it cannot run here.
        sample: How many of the models to try; by default, all.
        match: Try only the models whose description holds this, such as `Gather(` or `in uint8`.
        seed: Decides the sample, and the ordinary values round each edge value.
    """
    registry = Registry()
    name = registry.resolve(provider)
    registry.require(name)
    subjects = [each for each in _cases.SUBJECTS if match in " in ".join(each)]
    if not subjects or (sample is not None and sample < 1):
        raise UsageError("that leaves the sweep no model to try")
    if sample is not None:
        subjects = random.Random(seed).sample(subjects, min(sample, len(subjects)))
    record = registry.provider(name)
    with Child(record) as plain, Child(record) as safe, tempfile.TemporaryDirectory() as folder:
        if plain.open("plain", samples.convolution()):
            raise ProviderError(f"{name} cannot run a convolution", "run `uort doctor`")
        run = _Run(record, SweepReport(name), plain, safe, Store(folder))
        for formula, kind in subjects:
            run.try_model(formula, kind, seed)
    return run.report


@dataclass
class _Run:
    provider: Provider
    report: SweepReport
    plain: Child
    """Has a process of its own, as a wrong answer may come with corrupted memory."""
    safe: Child
    store: Store

    def try_model(self, formula: str, kind: str, seed: int) -> None:
        model, report = _formulas.model(formula, kind), self.report
        if self.safe.open("cpu", model) or self.plain.open("plain", model) == RAISED:
            return
        refusal, guard = guards.screen(
            self.provider, source.identify(model, self.store), self.store
        )
        passed: list[tuple[str, Feed, Any]] = []
        kept_off: list[tuple[str, Feed, Any]] = []
        for label, feed in _cases.feeds(formula, kind, seed):
            want = self.safe.answer("cpu", model, feed)
            if want is CRASHED:
                continue
            case = f"{formula} in {kind}, with {label}"
            got = self.safe.answer("checked", model, feed)
            if problem := self.problem(model, feed, got, want):
                report.wrong.append(f"{case}: {problem}")
            (kept_off if refusal or (guard and guard(feed)) else passed).append((case, feed, want))
        report.models += 1
        report.cases += len(passed + kept_off)
        report.kept_off += len(kept_off)

        for at, (case, feed, want) in enumerate(passed):
            if self.plainly(model, feed, want):
                # An earlier model may have done the damage, so start afresh.
                self.plain.stop()
                for _, earlier, _ in passed[:at]:
                    self.plain.answer("plain", model, earlier)
                if problem := self.plainly(model, feed, want):
                    report.missed.append(f"{case}: {problem}")
                    self.count(problem)
        for _, feed, want in kept_off:
            self.count(self.plainly(model, feed, want))

    def plainly(self, model: bytes, feed: Feed, want: Any) -> str | None:
        """An error is not silent, and a session recovers from it."""
        got = self.plain.answer("plain", model, feed)
        return None if got is RAISED else self.problem(model, feed, got, want)

    def count(self, problem: str | None) -> None:
        self.report.plain_crashed += problem == CRASHED
        self.report.plain_wrong += problem not in (None, CRASHED)

    def problem(self, model: bytes, feed: Feed, got: Any, want: Any) -> str | None:
        """How an answer differs from the CPU provider's, by more than rounding explains."""
        if got is CRASHED:
            return CRASHED
        if got is RAISED or want is RAISED:
            return None if got is want else f"{_form(got)} for {_form(want)}"
        if _form(got) != _form(want):
            return f"{_form(got)} for {_form(want)}"
        tolerance = _TOLERANCE.get(want.dtype.name)
        same = np.isclose(got, want, tolerance, tolerance / 4, True) if tolerance else got == want
        if same.all() or _gap(got[~same], want[~same]) <= 4 * self.leeway(model, feed, want):
            return None
        return f"{got[~same][0]} for {want[~same][0]}"

    def leeway(self, model: bytes, feed: Feed, want: Any) -> float:
        """How far the CPU provider's own answer moves when the floats move by a rounding step."""
        if not any(array.dtype.kind == "f" for array in feed.values()):
            return -1
        answers = (self.safe.answer("cpu", model, _nudged(feed, way)) for way in range(4))
        alike = (answer for answer in answers if _form(answer) == _form(want))
        gaps = (_gap(answer, want, ignored=0) for answer in alike)
        return max(gaps, default=0) or -1


def _form(answer: Any) -> str:
    return answer if isinstance(answer, str) else f"{answer.dtype}{list(answer.shape)}"


def _gap(a: Any, b: Any, ignored: float = np.inf) -> float:
    """The largest difference. A pair with a NaN or an infinity counts as `ignored`."""
    with np.errstate(all="ignore"):
        gaps = np.abs(np.subtract(a, b, dtype=np.float64))
    return float(np.where(np.isfinite(gaps), gaps, ignored).max(initial=0))


def _nudged(feed: Feed, way: int) -> Feed:
    """Each float one step up or down: all alike for ways 0 and 1, and in turn for 2 and 3."""
    moved = dict(feed)
    for name, array in feed.items():
        if array.dtype.kind == "f":
            down = (np.arange(array.size).reshape(array.shape) * (way // 2) + way) % 2
            step = np.finfo(array.dtype).eps * (1 - 2 * down)
            moved[name] = np.array(array * (1 + step), array.dtype)
    return moved
