"""Preparing a program: finding the fastest set-ups that it passes on, and keeping those.

Each mix of set-ups gets a cache of its own, which the program fills as it runs on them. So the
folder that is kept holds exactly what the program's own sessions ask for, and nothing that failed.
"""

import contextlib
import dataclasses
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from uort._backends import plugin_probe
from uort._backends.factory import Backends
from uort._cache import compiled
from uort._cache.store import Store, remove
from uort._errors import UortError
from uort._host import variables
from uort._programs import comparing, ladders, searching
from uort._programs.comparing import Comparison
from uort._programs.judging import Judge
from uort._programs.ladders import PLAIN, Ladder, Selection
from uort._programs.program import Program, Run, Way
from uort._programs.searching import RecordedModel
from uort._sessions import prepared, records
from uort._tuning import preparing
from uort._tuning.api import Contender
from uort._tuning.job import Goal

_CLEARLY_SLOWER = 0.95
_ROOM_TO_SPARE = 10**7
"""On a disk with less than this left, sessions may have stored nothing, and said nothing."""


class Narrator(NamedTuple):
    """Where a preparation says what it does."""

    run: Callable[[str], None]
    """Is told of each run of the program before it starts."""
    progress: Callable[[str], None]
    remark: Callable[[str], None]
    """Is told what the user should still be able to read at the end."""


class _Filled(NamedTuple):
    """A cache that the program has filled, and the runs that did so."""

    backends: Backends
    runs: list[Run]


class Preparation:
    """Prepares one program for one folder, which is written only once all has passed."""

    def __init__(self, program: Program, judge: Judge, out: Path, narrator: Narrator) -> None:
        self._program, self._judge, self._out, self._narrator = program, judge, out, narrator
        self._models: list[RecordedModel] = []
        self._tried: dict[tuple[int, ...], _Filled | None] = {}
        self._caches = 0
        self._objection = ""

    def run(self, goal: Goal | None, budget: float | None, rounds: int) -> Comparison:
        """Fill the folder, and return how the program does with it. Without a goal, do not tune."""
        with contextlib.ExitStack() as kept:
            self._record(goal, budget, kept)
            steps = [ladders.ladder_for(model) for model in self._models]
            while True:
                selection = ladders.fastest_that_passes(steps, self._passes)
                if selection is None:
                    reason = "nothing is stored, since it does not pass even on the CPU provider"
                    raise UortError(f"{reason}: {self._objection}")
                filled = self._tried[_key(selection)]
                assert filled is not None
                comparison = self._compare(filled, rounds)
                if not self._drop_failures(steps, selection, filled, comparison):
                    break
        self._keep(filled)
        return comparison

    def _record(self, goal: Goal | None, budget: float | None, kept: contextlib.ExitStack) -> None:
        """Run the program to learn its models, and tune them if there is a goal."""
        backends, narrator = self._new_cache(), self._narrator
        narrator.run("with UORT, to record its models")
        samples = searching.samples_for(goal) if goal else 0
        run = self._program.run(Way(_using(backends.store, waits=False), samples=samples))
        if run.status:
            raise UortError(f"with UORT, {self._judge.objection(run)}")
        models = searching.models_of(run.sessions)
        if goal:
            models = []
            searched = searching.search(run.trace, goal, budget, backends, narrator.progress, kept)
            for model in searched:
                models.append(model)
                for remark in model.remarks:
                    narrator.remark(remark)
        self._models = [model for model in models if model.recipe]

    def _passes(self, selection: Selection) -> bool:
        if _key(selection) not in self._tried:
            self._tried[_key(selection)] = self._fill(selection)
        return self._tried[_key(selection)] is not None

    def _fill(self, selection: Selection) -> _Filled | None:
        """Run the program on some set-ups. Return the cache that it filled, if it passed."""
        backends = self._new_cache()
        for model, contender in zip(self._models, selection, strict=True):
            if contender:
                _store_record(backends, model, contender)
        self._narrator.run(f"on {self._described(selection)}")
        run = self._program.run(Way(_using(backends.store, waits=True), samples=0))
        if objection := self._judge.objection(run) or self._left_behind(selection, run):
            self._objection = objection
            self._narrator.remark(f"Rejected {self._described(selection)}: {objection}")
            remove(backends.store.folder)
            return None
        runs = [run]
        if any(one.recipe and one.recipe["lists_others"] for one in run.sessions):
            # Without `uort exec`, such a program's own list may start with another provider.
            self._narrator.run("with the providers that the program itself lists")
            runs.append(self._program.run(run.way._replace(under_exec=False)))
        preparing.require_room(backends.store.folder, _ROOM_TO_SPARE)
        return _Filled(backends, runs)

    def _left_behind(self, selection: Selection, run: Run) -> str | None:
        """Say why a session fell back from its reduced precision, so that it was not judged."""
        for model, contender in zip(self._models, selection, strict=True):
            for session in run.sessions if contender and contender.record.accuracy else ():
                if session.model == model.use.name and session.passed_over:
                    return f"{model.name} ran elsewhere ({session.passed_over[0]})"
        return None

    def _compare(self, filled: _Filled, rounds: int) -> Comparison:
        """Make a filled cache a prepared folder, and time the program on it as it is deployed."""
        _mark_prepared(filled.backends, filled.runs)
        folder = str(filled.backends.store.folder)
        way = Way({"UORT_CACHE_DIR": folder, "UORT_REQUIRE_PREPARED": "1"})
        program, judge, announce = self._program, self._judge, self._narrator.run
        return comparing.in_turns(program, judge, way, rounds, announce, must_pass=True)

    def _drop_failures(
        self, steps: list[Ladder], selection: Selection, filled: _Filled, result: Comparison
    ) -> bool:
        """Take set-ups off their ladders if the timed runs speak against them. Say if any did."""
        if result.objection:
            self._objection, self._tried[_key(selection)] = result.objection, None
            self._narrator.remark(f"Rejected {self._described(selection)}: {result.objection}")
            return True
        by_model, dropped = {figures.model: figures for figures in result.models}, False
        for model, ladder, contender in zip(self._models, steps, selection, strict=True):
            figures = by_model.get(model.use.name)
            if contender is PLAIN or not (figures and figures.stock_seconds):
                continue
            gain, registry = figures.stock_seconds / figures.seconds, filled.backends.registry
            # A GPU stays, as its start may outweigh a short run and still pay in a long one.
            is_on_cpu = (
                registry.has(figures.provider) and registry.provider(figures.provider).on_cpu
            )
            if is_on_cpu and gain < _least_gain(model, contender, result):
                ladder[:] = [step for step in ladder if step is not contender]
                reason = f"in the program it is only {gain:.2f} times as fast as stock"
                self._narrator.remark(f"Rejected {_step_name(model, contender)}: {reason}")
                dropped = True
        return dropped

    def _keep(self, filled: _Filled) -> None:
        """Add a cache to the user's folder. The records that mark it as prepared go last."""
        target = preparing.backends_for(self._out)
        try:
            source, folder = filled.backends.store.folder, target.store.folder
            left_out = shutil.ignore_patterns("prepared", "running")
            shutil.copytree(source, folder, ignore=left_out, dirs_exist_ok=True)
            for form in (folder / "tuning").glob("*.onnx"):
                if not (source / "tuning" / form.name).exists():
                    remove(form)
            compiled.remove_unsealed(target.store)
            _mark_prepared(target, filled.runs)
        finally:
            preparing.publish(target.store)

    def _new_cache(self) -> Backends:
        """Make a cache that has only the tuning records of the user's folder, and the probes."""
        self._caches += 1
        folder = self._program.scratch / f"cache-{self._caches}"
        for source in (self._out / "tuning", self._program.scratch / "cache-1" / "probes"):
            if source.is_dir():
                shutil.copytree(source, folder / source.name)
        store = Store(folder, preparing=True)
        return Backends(plugin_probe.registry(None, store), store)

    def _described(self, selection: Selection) -> str:
        pairs = zip(self._models, selection, strict=True)
        changed = [_step_name(model, step) for model, step in pairs if step is not PLAIN]
        return "; ".join(changed) or "the CPU provider"


def _key(selection: Selection) -> tuple[int, ...]:
    return tuple(map(id, selection))


def _least_gain(model: RecordedModel, contender: Contender | None, result: Comparison) -> float:
    """Return the speed over stock that a model must reach in the program, to keep a set-up."""
    if model.job and model.job.goal.lossy and contender and contender.record.accuracy:
        return ladders.WORTH_THE_RISK
    return _CLEARLY_SLOWER if result.speedup < 1 else 0


def _step_name(model: RecordedModel, contender: Contender | None) -> str:
    return f"{model.name} ({contender.row.name if contender else 'as UORT chooses'})"


def _using(store: Store, *, waits: bool) -> dict[str, str]:
    """Return the variables of a run that fills a cache."""
    return {
        "UORT_CACHE_DIR": str(store.folder),
        "UORT_BACKGROUND": "0" if waits else "",
        "UORT_REQUIRE_PREPARED": "",
        variables.PREPARING: "1",
    }


def _store_record(backends: Backends, model: RecordedModel, contender: Contender) -> None:
    report = model.findings.result.to_dict() if model.findings else {}
    report["winner"] = dataclasses.asdict(dataclasses.replace(contender.row, reason=""))
    records.save(backends.registry, backends.store, model.identity, contender.record, report)


def _mark_prepared(backends: Backends, runs: Sequence[Run]) -> None:
    sessions = [session for run in runs for session in run.sessions if session.recipe]
    for model in searching.models_of(sessions):
        plans = [session.recipe["plan"] for session in model.use.sessions if session.recipe]
        busiest = model.use.sessions[0]
        if not prepared.save(backends, model.identity, plans, busiest.provider, busiest.place):
            raise UortError(f"{backends.store.folder} could not be written", "is the disk full?")
