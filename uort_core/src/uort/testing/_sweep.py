"""The sweep: compares a provider with the CPU provider on many small models and extreme values."""

import collections
import contextlib
import dataclasses
import functools
import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from uort._errors import ProviderError, UsageError
from uort._guards import guards, proofs, screening
from uort._guards.limits import InputGuard
from uort._model import graph, samples
from uort._packs.contract import Provider
from uort._packs.registry import Registry
from uort.testing import _comparison, _feeds, _node_cases, _seeds, _variants
from uort.testing._feeds import Case
from uort.testing._specimens import Specimen
from uort.testing._trials import CRASHED, RAISED, UNTRIED, Child, Way
from uort.testing._variants import Loads


@dataclass
class SweepReport:
    """What `sweep` found. A case is one input to one model."""

    provider: str
    """ONNX Runtime's name for the provider."""
    models: int = 0
    """How many models both providers loaded."""
    cases: int = 0
    """How many cases were tried."""
    plain_wrong: int = 0
    """How many cases the provider silently got wrong, with no guard or check."""
    plain_crashed: int = 0
    """How many cases it crashed on, with no guard or check."""
    kept_off: int = 0
    """How many cases its proved operators and weaknesses leave to the CPU provider."""
    missed: list[str] = field(default_factory=list)
    """The cases that it got wrong or crashed on, and that those did not keep from it."""
    wrong: list[str] = field(default_factory=list)
    """The cases that went wrong in a session that prefers the provider."""

    @property
    def passed(self) -> bool:
        """Whether nothing wrong got through, with or without comparison."""
        return not (self.missed or self.wrong)

    def to_dict(self) -> dict[str, Any]:
        """Return the report as plain data, ready for JSON."""
        return {"version": 1, **dataclasses.asdict(self), "passed": self.passed}

    def __str__(self) -> str:
        lines = [
            *(f"let through: {case}" for case in self.missed),
            *(f"wrong in a session: {case}" for case in self.wrong),
            f"{self.provider}: {self.cases} cases in {self.models} models",
            f"  with no safeguard: {self.plain_wrong} wrong, {self.plain_crashed} crashed",
            f"  its pack keeps {self.kept_off} cases off it, and misses {len(self.missed)}",
            f"  in a session that prefers it: {len(self.wrong)} wrong",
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
    with Bench.open(provider, seed) as bench:
        chosen = [each for each in seeds() if match in each.name]
        if not chosen or (sample is not None and sample < 1):
            raise UsageError(
                "the sweep has no model to try", "match more models, or sample 1 or more"
            )
        listed = bench.provider.proved
        proved = proofs.parse(listed.read_bytes()) if listed else None
        report = SweepReport(bench.provider.name)
        loads = bench.safe.loads
        tried = models(chosen, loads) if sample is None else _sample(chosen, sample, seed, loads)
        for specimen in tried:
            _try_model(bench, specimen, proved, report)
    return report


def seeds() -> list[Specimen]:
    """List the models to grow variants from: the formulas, and ONNX's cases if it is installed."""
    found = _seeds.formulas()
    with contextlib.suppress(ImportError):
        found += _node_cases.seeds()
    return found


def models(chosen: Iterable[Specimen], loads: Loads) -> Iterator[Specimen]:
    """Yield the models that grow from these seeds: operator by operator, and then the chains."""
    by_operator = collections.defaultdict(list)
    chains: dict[object, Specimen] = {}
    for seed in chosen:
        if not seed.is_chain:
            by_operator[seed.node.operator].append(seed)
        else:  # ONNX expands one function for many cases, into the same operators.
            chains.setdefault(seed.name if seed.dims else frozenset(n.op for n in seed.nodes), seed)
    for operator in sorted(by_operator):
        yield from _variants.of_operator(by_operator[operator], loads)
    yield from filter(None, (_variants.loadable(chain, loads) for chain in chains.values()))


def _sample(chosen: list[Specimen], count: int, seed: int, loads: Loads) -> Iterator[Specimen]:
    """Yield one variant each of some of the seeds."""
    rng = random.Random(seed)
    for picked in rng.sample(chosen, min(count, len(chosen))):
        if valid := _variants.loadable(picked, loads):
            variants = _variants.any_of(valid)
            rng.shuffle(variants)
            yield next(filter(loads, variants))


class CaseResult(NamedTuple):
    """What came of one case on the provider."""

    name: str
    problem: str | None
    answered: bool
    """Whether it gave outputs, rather than an error."""


@dataclass
class Bench:
    """The two child processes in which a provider is compared with the CPU provider."""

    provider: Provider
    seed: int
    plain: Child
    """Has a process of its own, as a wrong answer may come with corrupted memory."""
    safe: Child

    @classmethod
    @contextlib.contextmanager
    def open(cls, provider: str, seed: int) -> Iterator["Bench"]:
        """Start the child processes. Raises ProviderError if the provider cannot run here."""
        registry = Registry()
        name = registry.resolve(provider)
        registry.require(name)
        record = registry.provider(name)
        with Child(record) as plain, Child(record) as safe:
            if plain.open("plain", samples.convolution()):
                raise ProviderError(f"{name} cannot run a convolution", "run `uort doctor`")
            yield cls(record, seed, plain, safe)

    def screened(
        self, specimen: Specimen, proved: proofs.Proofs | None
    ) -> tuple[list[Case], list[Case]]:
        """Split a model's cases into those that the guards let through and those they keep off."""
        table = guards.weaknesses(self.provider)
        limits = screening.limits(table, proved, graph.read(specimen.model), "")
        guard = InputGuard(limits).check
        passed: list[Case] = []
        kept_off: list[Case] = []
        for case in _feeds.cases(specimen, self.seed):
            (kept_off if limits.refusal or limits.cut or guard(case[1]) else passed).append(case)
        return passed, kept_off

    def compare(self, way: Way, specimen: Specimen, cases: list[Case]) -> list[CaseResult]:
        """Run the cases in order on one session, and compare each with the CPU provider.

        Cases that crash the CPU provider are left out.
        """
        on_cpu = functools.partial(self.safe.answers, "cpu", specimen.model)
        wanted = zip(cases, on_cpu([feed for _, feed in cases]), strict=True)
        valid = [(label, feed, want) for (label, feed), want in wanted if want not in _NO_ANSWER]
        child = self.plain if way == "plain" else self.safe
        answers = child.answers(way, specimen.model, [feed for _, feed, _ in valid])
        trials = []
        for (label, feed, want), got in zip(valid, answers, strict=True):
            # The bare provider's error is not silent, and a session recovers from it.
            excused = got == UNTRIED or (got == RAISED and way == "plain")
            problem = None if excused else _comparison.problem(specimen, feed, got, want, on_cpu)
            trials.append(
                CaseResult(f"{specimen.name}, with {label}", problem, isinstance(got, list))
            )
        return trials


_NO_ANSWER = (CRASHED, UNTRIED)


def _try_model(
    bench: Bench, specimen: Specimen, proved: proofs.Proofs | None, report: SweepReport
) -> None:
    model = specimen.model
    if bench.safe.open("cpu", model) or bench.plain.open("plain", model) == RAISED:
        return
    passed, kept_off = bench.screened(specimen, proved)
    in_session = bench.compare("checked", specimen, list(_feeds.cases(specimen, bench.seed)))
    report.wrong += faults(in_session)
    report.models += 1
    report.cases += len(in_session)
    report.kept_off += len(kept_off)

    trials = bench.compare("plain", specimen, passed)
    if faults(trials):  # A case that was kept off an earlier model may have done the damage.
        bench.plain.stop()
        trials = bench.compare("plain", specimen, passed)
    report.missed += faults(trials)
    for trial in trials + bench.compare("plain", specimen, kept_off):
        report.plain_crashed += trial.problem == CRASHED
        report.plain_wrong += trial.problem not in (None, CRASHED)


def faults(trials: Iterable[CaseResult]) -> list[str]:
    """Return a line for each case that went wrong."""
    return [f"{trial.name}: {trial.problem}" for trial in trials if trial.problem]
