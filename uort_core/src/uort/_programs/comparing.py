"""Running a program on stock and with UORT, in turns, and summing up how the two compare."""

import statistics
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from uort._errors import UortError
from uort._programs import trace
from uort._programs.judging import Judge
from uort._programs.program import Program, Run, Way

Announce = Callable[[str], None]


class Figures(NamedTuple):
    """Medians over some runs of a program."""

    seconds: float
    fastest: float
    slowest: float
    first_answer: float | None
    memory: int

    @classmethod
    def of(cls, runs: Sequence[Run]) -> "Figures":
        """Sum up at least one run."""
        seconds = [run.seconds for run in runs]
        answers = [run.first_answer for run in runs if run.first_answer is not None]
        first_answer = statistics.median(answers) if answers else None
        memory = statistics.median_high(run.memory for run in runs)
        return cls(statistics.median(seconds), min(seconds), max(seconds), first_answer, memory)


class ModelFigures(NamedTuple):
    """One model's part in a comparison. Its times include loading it."""

    model: str
    name: str
    """As much of its path as tells it from the program's other models."""
    share: float | None
    """Its time on stock, over the program's. Threads and child processes can take it past 1."""
    stock_seconds: float | None
    seconds: float
    calls: int
    provider: str
    place: str
    precision: str


class Comparison(NamedTuple):
    """A program's runs on stock and with UORT. Those at the same index were taken side by side."""

    stock: list[Run]
    ours: list[Run]
    judge: Judge
    objection: str | None
    """What was wrong with the first of UORT's runs that did not do as on stock."""
    first: Run | None = None
    """UORT's first run, if it is shown apart."""

    @property
    def speedup(self) -> float:
        """The program's speed with UORT, as a multiple of its speed on stock."""
        pairs = zip(self.stock, self.ours, strict=True)
        return statistics.median(stock.seconds / ours.seconds for stock, ours in pairs)

    @property
    def is_clear(self) -> bool:
        """Whether every run of one side was faster than every run of the other."""
        stock, ours = Figures.of(self.stock), Figures.of(self.ours)
        return ours.slowest < stock.fastest or stock.slowest < ours.fastest

    @property
    def models(self) -> list[ModelFigures]:
        """The models of UORT's last run, with the one that took longest on stock first."""
        sessions, whole = self.ours[-1].sessions, Figures.of(self.stock).seconds
        names, found = trace.short_names(sessions), []
        for use in trace.by_model(sessions):
            on_stock, busiest = _seconds_of(use.name, self.stock), use.sessions[0]
            figures = ModelFigures(
                model=use.name,
                name=names[use.name],
                share=on_stock and on_stock / whole,
                stock_seconds=on_stock,
                seconds=_seconds_of(use.name, self.ours) or 0,
                calls=sum(session.calls for session in use.sessions),
                provider=busiest.provider,
                place=busiest.place,
                precision=busiest.precision,
            )
            found.append(figures)
        return sorted(found, key=lambda figures: -(figures.stock_seconds or 0))

    def to_dict(self) -> dict[str, Any]:
        """Return the figures as plain data, ready for JSON."""
        return {
            "rounds": len(self.ours),
            "speedup": self.speedup,
            "same_output": self.objection is None,
            "difference": self.objection,
            "judged_by": self.judge.basis,
            "stock": Figures.of(self.stock)._asdict(),
            "uort": Figures.of(self.ours)._asdict(),
            "first_run": self.first and Figures.of([self.first])._asdict(),
            "models": [figures._asdict() for figures in self.models],
        }


def from_first_run(program: Program, judge: Judge, rounds: int, announce: Announce) -> Comparison:
    """Compare as `uort exec` would run the program: its first run, and then the settled ones."""
    announce("with UORT, as it would run now")
    first = program.run(Way({}))
    objection = judge.objection(first)
    if first.status:
        raise UortError(f"with UORT, {objection}")
    announce("with UORT, letting it compile and check every model first")
    program.run(Way({"UORT_BACKGROUND": "0"}))
    settled = in_turns(program, judge, Way({}), rounds, announce)
    return settled._replace(first=first, objection=objection or settled.objection)


def in_turns(
    program: Program,
    judge: Judge,
    way: Way,
    rounds: int,
    announce: Announce,
    must_pass: bool = False,
) -> Comparison:
    """Compare one way with stock. Stock goes last, so that the files that remain are its own.

    The rounds end early if the program fails, or with `must_pass` if its output differs.
    """
    stock, ours, objection = [], [], None
    for number in range(1, rounds + 1):
        announce(f"with UORT, round {number} of {rounds}")
        ours.append(program.run(way))
        objection = objection or judge.objection(ours[-1])
        announce(f"on stock, round {number} of {rounds}")
        stock.append(judge.run_on_stock())
        if ours[-1].status or (objection and must_pass):
            break
    return Comparison(stock, ours, judge, objection)


def _seconds_of(model: str, runs: Sequence[Run]) -> float | None:
    """Return the median time of a model over the runs that used it, if any did."""
    uses = (use for run in runs for use in trace.by_model(run.sessions) if use.name == model)
    seconds = [use.whole_seconds for use in uses]
    return statistics.median(seconds) if seconds else None
