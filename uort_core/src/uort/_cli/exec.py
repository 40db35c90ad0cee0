"""`uort exec`."""

import argparse
import collections
import dataclasses
import os
import tempfile
from typing import Any

from uort._cli import goal, output
from uort._cli.parser import Parser
from uort._dropin import EXEC_VARIABLE
from uort._errors import UortError, UsageError
from uort._host import programs
from uort._tuning.watch import Folder

_LONGEST_SUMMARY = 12


def configure(parser: Parser) -> None:
    parser.intermixed = False
    parser.usage = "%(prog)s [OPTIONS] -- COMMAND..."
    parser.add_argument(
        "program", nargs="+", metavar="-- COMMAND...", help="The program and its arguments."
    )
    parser.flag("--tune", "Record real inputs, and tune for them afterwards.")
    goal.configure(parser)
    parser.add_argument(
        "--background",
        action=argparse.BooleanOptionalAction,
        help="Prepare every provider in the background at once, or wait for every one.",
    )
    parser.flag("--quiet", "Leave out the summary.")


def command(
    program: list[str], tune: bool, budget: float, background: bool | None, quiet: bool, **aim: Any
) -> int:
    """Run an unmodified program with UORT choosing the providers."""
    if not 0 < budget < float("inf"):
        raise UsageError(f"the budget must be a positive number, not {budget!r}")
    goal.require_tuning(tune, **aim)
    with tempfile.TemporaryDirectory(prefix="uort-exec-", ignore_cleanup_errors=True) as path:
        folder = Folder(path)
        if tune:
            from uort._cli.tune import goal_of

            wanted = dataclasses.replace(goal_of(**aim), shared=True)
            folder.ask_for_samples(many=wanted.tolerance is not None)
        variables = {EXEC_VARIABLE: path}
        if background is not None:
            variables["UORT_BACKGROUND"] = str(int(background))
        try:
            status = programs.run(program, variables)
        except OSError as error:  # The statuses are a shell's.
            _say(f"cannot run {program[0]}: {error.strerror}")
            return 127 if isinstance(error, FileNotFoundError) else 126
        reports = list(folder.reports())
        if not quiet:
            _summarise(reports)
        if tune:
            with programs.interruptible():
                for report in {report["digest"]: report for report in reports}.values():
                    _tune(folder, report, wanted, budget, quiet)
    return programs.end_like(status)


def _summarise(reports: list[dict[str, Any]]) -> None:
    lines = collections.Counter(
        "; ".join([f"{os.path.basename(r['model'])} ran on {r['place']}", *r["left"]])
        for r in reports
    )
    for line, count in list(lines.items())[:_LONGEST_SUMMARY]:
        _say(f"{line} ({count} sessions)" if count > 1 else line)
    if len(lines) > _LONGEST_SUMMARY:
        _say(f"and {len(lines) - _LONGEST_SUMMARY} more")
    if not lines:
        _say(
            "no session was seen: the program created none with this environment's onnxruntime "
            "package. UORT cannot reach a copy of ONNX Runtime that a program carries itself"
        )


def _tune(folder: Folder, report: dict[str, Any], wanted: Any, budget: float, quiet: bool) -> None:
    from uort._backends.options import Options
    from uort._cli import tune
    from uort._sessions.api import backends_of
    from uort._tuning import api, arrays

    name, kept = os.path.basename(report["model"]), folder.model(report["digest"])
    samples = [arrays.read_npz(file) for file in folder.samples(report["digest"])]
    if not samples:
        _say(f"{name} was not tuned: no real input of it could be recorded")
        return
    try:
        model = kept.read_bytes() if kept.exists() else report["model"]
        job = api.job_for(
            model, lambda _: samples, wanted, Options(*report["options"]), backends_of(None)
        )
        result = tune.with_progress(job, budget, None)
    except UortError as error:
        _say(f"{name} was not tuned: {error}")
        return
    winner = result.winner
    cost = f", with an error of {winner.error:.2g}" if wanted.tolerance and winner.error else ""
    gain = f"is tuned: {winner.speedup:.2f}x on {winner.provider} ({winner.label}){cost}"
    for line in () if quiet else (f"{name} {gain}", *result.notes):
        _say(line)


def _say(message: str) -> None:
    output.console(stderr=True).print(output.text(f"uort: {message}"), soft_wrap=True)
