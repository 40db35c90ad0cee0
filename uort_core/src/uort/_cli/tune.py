"""`uort tune`, which searches for one model's fastest set-up."""

import functools
import time
from pathlib import Path
from typing import Any

from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from uort._backends.options import Options
from uort._cli import feeds, goal, output
from uort._cli.parser import Parser
from uort._sessions.api import backends_of
from uort._tuning import api, export
from uort._tuning.job import Goal, Job
from uort._tuning.results import Result

_BAR = 12


def configure(parser: Parser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("model", type=Path, metavar="MODEL", help="The model's file.")
    feeds.configure(parser)
    goal.configure(parser, "About how many seconds to take. Default: 60.")
    parser.repeated(
        "--provider",
        "-p",
        dest="providers",
        metavar="PROVIDER",
        help="Try only this provider and the CPU provider. Repeatable.",
    )
    parser.add_argument(
        "--output",
        "-o",
        dest="destination",
        type=Path,
        metavar="FILE",
        help="Save the winning model here, and its settings as JSON beside it.",
    )
    parser.json_flag()


def command(
    model: Path,
    inputs: list[str],
    shapes: list[str],
    budget: float | None,
    providers: list[str],
    destination: Path | None,
    as_json: bool,
    **aim: Any,
) -> None:
    """Find and remember the fastest correct set-up for a model.

    Give --input a folder of samples, or give --input or --shape several times.
    """
    samples = functools.partial(feeds.samples, files=inputs, shapes=shapes)
    job = api.job_for(model, samples, goal_of(**aim), Options(), backends_of(None))
    original, hooks = job.base.reference.original, []
    if destination:
        export.check(destination, original, map(Path, inputs))
        hooks.append(functools.partial(export.save, destination, original))
    result = with_progress(job, budget, ",".join(providers), *hooks)
    if as_json:
        output.write_json({"model": model, **result.to_dict()})
        return
    console = output.console()
    console.print(_table(result, "#" if console.options.ascii_only else "\N{FULL BLOCK}"))
    saved = [f"Saved {destination}, and its settings beside it."] * bool(destination)
    for line in (*_remarks(result, generated=not inputs), *saved):
        console.print(output.text(line), soft_wrap=True)


def goal_of(tolerance: float | None, metrics: list[str], callers: int) -> Goal:
    """Return the goal that the options of `goal.configure` ask for. Raises UsageError."""
    by_output = dict(text.rpartition("=")[::2] for text in metrics)
    metric = by_output if by_output.keys() - {""} else by_output.get("", "max")
    api.check(found := Goal(tolerance=tolerance, metric=metric, callers=callers))
    return found


def with_progress(job: Job, seconds: float | None, providers: str | None, *hooks: Any) -> Result:
    """Tune with a bar on a terminal, or else with a line for each candidate."""
    budget = api.DEFAULT_BUDGET if seconds is None else seconds
    console, began, trying = output.console(stderr=True), time.monotonic(), [""]

    def bar() -> Table:
        spent, line = time.monotonic() - began, Table.grid(padding=(0, 1))
        progress = ProgressBar(total=budget, completed=spent, width=20)
        line.add_row(progress, f"{spent:3.0f} s", output.text(trying[-1]))
        return line

    if not console.is_terminal:
        return api.run(job, budget, providers, lambda what: output.say(f"trying {what}"), *hooks)
    with Live(console=console, get_renderable=bar, refresh_per_second=1, transient=True):
        return api.run(job, budget, providers, trying.append, *hooks)


def _table(result: Result, block: str) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column("Set-up", overflow="fold")
    table.add_column("", no_wrap=True)
    crowded = result.callers > 1
    for title in ("Speed", "Error", *["Median", "95%"] * crowded, "Start", "Memory"):
        table.add_column(title, justify="right", no_wrap=True)
    timed = [row for row in result.rows if row.speedup]
    fastest = max(row.speedup or 1 for row in timed)
    for row in timed:
        mark = "*" if row == result.winner else "!" if row.reason else " "
        table.add_row(
            output.text(f"{mark} {row.name}"),
            block * max(1, round(_BAR * (row.speedup or 0) / fastest)),
            f"{row.speedup:.2f}x",
            "?" if row.error is None else f"{row.error:.2g}",
            *(output.duration(wait or 0) for wait in [row.latency, row.latency_p95] * crowded),
            output.duration(row.startup or 0),
            output.size(row.memory or 0),
            style={"*": "bold green", "!": "dim"}.get(mark, ""),
        )
    return table


def _remarks(result: Result, *, generated: bool) -> list[str]:
    winner = result.winner
    lines = [f"Rejected {row.name}: {row.reason}" for row in result.rows if row.reason]
    seconds = result.baseline / (winner.speedup or 1), result.baseline
    if result.callers > 1:
        ours, default = (f"{1 / one:,.{0 if one < 0.1 else 1}f}" for one in seconds)
        gain = f"{ours} calls a second from {result.callers} callers"
    else:
        ours, default = map(output.duration, seconds)
        gain = f"{ours} a call"
    lines += [f"\nChose {winner.name}: {gain}, against {default} by default.", *result.notes]
    if generated:
        lines.append(
            "The inputs were generated, so each session will check the set-up again on its first "
            "real input. To tune on real ones, give --input."
        )
    unsaved = "No record was saved. If no note above says why, `uort doctor` does."
    return [*lines, f"Sessions will use it: {result.record}" if result.record else unsaved]
