"""`uort exec`. What it imports before the program starts adds to that program's time."""

import argparse
import collections
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from uort._cli import goal, output
from uort._cli.parser import Parser
from uort._errors import UsageError
from uort._host import programs, variables
from uort._programs import trace as traces
from uort._programs.trace import SessionReport, Trace

_LONGEST_SUMMARY = 12


def configure(parser: Parser) -> None:
    """Declare the command's arguments."""
    parser.program()
    declare_prepared_folder(parser)
    parser.flag("--tune", "Record real inputs, and tune for them once the program has ended.")
    goal.configure(parser, goal.BUDGET_OF_A_PROGRAM)
    parser.add_argument(
        "--background",
        action=argparse.BooleanOptionalAction,
        help="Compile providers in the background from the start, or wait for each before the "
        "first call. Default: in the background, once a model has run long enough to repay it.",
    )
    parser.flag("--quiet", "Leave out the summary.")


def command(
    program: list[str],
    prepared: Path | None,
    tune: bool,
    budget: float | None,
    background: bool | None,
    quiet: bool,
    **aim: Any,
) -> int:
    """Run an unmodified program with UORT choosing the providers."""
    goal.require_tuning(tune, budget, **aim)
    settings = {variables.EXEC: "1"}
    if background is not None:
        settings["UORT_BACKGROUND"] = str(int(background))
    if prepared:
        if tune:
            fix = "tune it with `uort prepare --tune`"
            raise UsageError("a prepared folder is only read, so --tune could store nothing", fix)
        settings["UORT_CACHE_DIR"] = prepared_folder(prepared)
    if quiet and not tune:
        return programs.end_like(_run(program, settings))
    import tempfile

    with tempfile.TemporaryDirectory(prefix="uort-exec-", ignore_cleanup_errors=True) as folder:
        trace = Trace(folder)
        if tune:
            from uort._cli import exec_tuning

            wanted = exec_tuning.begin(trace, **aim)
        status = _run(program, settings | {variables.TRACE: str(trace.path)})
        if not quiet:
            _summarise(trace.reports())
        if tune:
            with programs.interruptible():
                exec_tuning.tune(trace, wanted, budget, quiet=quiet)
    return programs.end_like(status)


def declare_prepared_folder(parser: Parser) -> None:
    """Declare `--prepared`."""
    help = "Use this folder from `uort prepare`."
    parser.add_argument("--prepared", type=Path, metavar="DIR", help=help)


def prepared_folder(folder: Path) -> str:
    """Return a prepared folder's absolute path. Raises UsageError if it is no such folder."""
    if not any(folder.glob("prepared/*.json")):
        fix = "make one with `uort prepare --out DIR -- PROGRAM`"
        raise UsageError(f"{folder} is not a folder that `uort prepare` has filled", fix)
    return os.path.abspath(folder)


def _run(program: list[str], settings: dict[str, str]) -> int:
    try:
        return programs.run(program, settings)
    except OSError as error:
        output.say(f"cannot run {program[0]}: {error.strerror}")
        status = 127 if isinstance(error, FileNotFoundError) else 126  # As in a shell.
        raise SystemExit(status) from None


def _summarise(reports: Sequence[SessionReport]) -> None:
    names = traces.short_names(reports)
    lines = collections.Counter(
        "; ".join([f"{names[report.model]} ran on {report.place}", *report.passed_over])
        for report in reports
    )
    for line, count in list(lines.items())[:_LONGEST_SUMMARY]:
        output.say(f"{line} ({count} sessions)" if count > 1 else line)
    if len(lines) > _LONGEST_SUMMARY:
        output.say(f"and {len(lines) - _LONGEST_SUMMARY} more")
    if not lines:
        output.say(traces.NO_SESSION)
