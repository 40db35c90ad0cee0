"""`uort tune`."""

import functools
import time
from pathlib import Path

from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from uort._backends.options import Options
from uort._cli import feeds, output
from uort._cli.parser import Parser
from uort._sessions.api import backends_of
from uort._tuning import api
from uort._tuning.results import Result, Row
from uort._tuning.trials import Job

_BAR = 12


def configure(parser: Parser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="The model's file.")
    feeds.configure(parser)
    parser.add_argument(
        "--budget",
        type=float,
        default=60,
        help="About how many seconds to take. Default: %(default)s.",
    )
    parser.add_argument(
        "--tolerance",
        type=float,
        help="Allow reduced precision, up to this share of an output's largest value.",
    )
    parser.repeated(
        "--provider", "-p", dest="providers", metavar="PROVIDER", help="Try only these, beside CPU."
    )
    parser.json_flag()


def command(
    model: Path,
    inputs: list[str],
    shapes: list[str],
    budget: float,
    tolerance: float | None,
    providers: list[str],
    as_json: bool,
) -> None:
    """Find and remember the fastest correct set-up for a model.

    Give --input or --shape several times for several samples.
    """
    samples = functools.partial(feeds.samples, files=inputs, shapes=shapes)
    job = api.job_for(model, samples, tolerance, Options(), backends_of(None))
    result = with_progress(job, budget, ",".join(providers))
    if as_json:
        output.write_json({"model": model, **result.to_dict()})
        return
    console = output.console()
    console.print(_table(result, "#" if console.options.ascii_only else "\N{FULL BLOCK}"))
    for line in _remarks(result, generated=not inputs):
        console.print(output.text(line), soft_wrap=True)


def with_progress(job: Job, budget: float, providers: str | None) -> Result:
    """Tune with a bar on a terminal, or else with a line for each candidate."""
    console, began, trying = output.console(stderr=True), time.monotonic(), [""]

    def bar() -> Table:
        spent, line = time.monotonic() - began, Table.grid(padding=(0, 1))
        progress = ProgressBar(total=budget, completed=spent, width=20)
        line.add_row(progress, f"{spent:3.0f} s", output.text(trying[-1]))
        return line

    def note(what: str) -> None:
        trying.append(what)
        if not console.is_terminal:
            console.print(output.text(f"uort: trying {what}"), soft_wrap=True)

    if not console.is_terminal:
        return api.run(job, budget, providers, note)
    with Live(console=console, get_renderable=bar, refresh_per_second=1, transient=True):
        return api.run(job, budget, providers, note)


def _table(result: Result, block: str) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column("Set-up", overflow="fold")
    table.add_column("", no_wrap=True)
    for title in ("Speed", "Error", "Start", "Memory"):
        table.add_column(title, justify="right", no_wrap=True)
    fastest = result.rows[0].speedup or 1
    for row in result.rows:
        if row.speedup is not None:
            table.add_row(
                output.text(f"{'*' if row == result.winner else ' '} {_name(row)}"),
                block * max(1, round(_BAR * row.speedup / fastest)),
                f"{row.speedup:.2f}x",
                "?" if row.error is None else f"{row.error:.0e}" if row.error else "0",
                output.duration(row.startup or 0),
                output.size(row.memory or 0),
                style="bold green" if row == result.winner else "",
            )
    return table


def _remarks(result: Result, *, generated: bool) -> list[str]:
    winner = result.winner
    lines = [
        f"Rejected {_name(row)}: {row.reason}" + (f" (error {row.error:.1e})" if row.error else "")
        for row in result.rows
        if row.reason
    ]
    latency = output.duration(result.baseline / (winner.speedup or 1))
    default = output.duration(result.baseline)
    lines.append(f"\nChose {_name(winner)}: {latency} a call, against {default} by default.")
    if winner != result.rows[0]:
        lines.append("The rows above it are within noise of it, or did not hold their lead.")
    if result.untried:
        lines.append(f"{result.untried} candidates were left untried; a larger --budget has room.")
    if generated:
        lines.append(
            "The inputs were generated. So each session checks and times its first real one."
        )
    unsaved = "The record could not be saved; `uort doctor` says why."
    return [*lines, f"Sessions will use it: {result.record}" if result.record else unsaved]


def _name(row: Row) -> str:
    return f"{row.provider.removesuffix('ExecutionProvider')}: {row.label}"
