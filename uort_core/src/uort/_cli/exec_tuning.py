"""The tuning that follows a program's run under `uort exec --tune`."""

import contextlib
import dataclasses
from typing import Any

from uort._cli import output, progress
from uort._cli.tune import goal_of
from uort._programs import searching
from uort._programs.trace import Trace
from uort._sessions.api import backends_of
from uort._tuning import api
from uort._tuning.job import Goal


def begin(trace: Trace, **aim: Any) -> Goal:
    """Have the program record its inputs, and return the goal that the options ask for."""
    goal = dataclasses.replace(goal_of(**aim), shared=True)
    trace.ask_for_recipes(searching.samples_for(goal))
    return goal


def tune(trace: Trace, goal: Goal, budget: float | None, *, quiet: bool) -> None:
    """Tune the recorded models, and store each winner in the cache."""
    with contextlib.ExitStack() as kept, progress.shown() as show:
        for model in searching.search(trace, goal, budget, backends_of(None), show, kept):
            if model.job and model.findings:
                winner = api.store(model.job, model.findings).winner
                if quiet:
                    continue
                cost = f", with an error of {winner.error:.2g}" if winner.error else ""
                gain = f"{winner.speedup:.2f}x on {winner.provider} ({winner.label})"
                output.say(f"{model.name} is tuned: {gain}{cost if goal.tolerance else ''}")
            for remark in model.remarks:
                output.say(remark)
