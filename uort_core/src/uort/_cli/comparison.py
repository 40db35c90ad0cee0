"""What `uort compare` and `uort prepare -- PROGRAM` share: their options, and their table."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from rich.table import Table

from uort._cli import output
from uort._cli.parser import Parser
from uort._errors import UsageError
from uort._host import programs
from uort._programs.comparing import Comparison, Figures
from uort._programs.program import Program

DEFAULT_ROUNDS = 3
_MOST_ROUNDS = 1000
_MOST_MODELS = 12


def configure(parser: Parser) -> None:
    """Declare the options. The command receives `outputs`, `check` and `rounds`."""
    parser.repeated(
        "--output",
        dest="outputs",
        type=Path,
        metavar="PATH",
        help="A file or folder that the program writes, to compare beside its standard output.",
    )
    parser.add_argument(
        "--check",
        metavar="COMMAND",
        help="A shell command that judges each run by its exit status, in place of the output. "
        "It gets the program's standard output as its input.",
    )
    parser.add_argument(
        "--rounds",
        type=int,
        default=DEFAULT_ROUNDS,
        metavar="N",
        help="How many times to time the program on either side. Default: %(default)s.",
    )


@contextlib.contextmanager
def opened(argv: list[str], outputs: list[Path], rounds: int) -> Iterator[Program]:
    """Yield the program, with a private folder that goes even if the command is terminated."""
    if not 0 < rounds <= _MOST_ROUNDS:
        raise UsageError(f"--rounds must be 1 to {_MOST_ROUNDS}, not {rounds}")
    scratch = tempfile.TemporaryDirectory(prefix="uort-", ignore_cleanup_errors=True)
    with programs.interruptible(), scratch:
        yield Program(argv, outputs, Path(scratch.name))


def show(result: Comparison) -> None:
    """Print the program's figures, its models' figures, and the conclusion."""
    console = output.console()
    for table in (_program_table(result), _model_table(result)):
        console.print(table)
        console.print()
    console.print(output.text(_about_speed(result), "bold"), soft_wrap=True)
    style = "bold red" if result.objection else ""
    console.print(output.text(_about_output(result), style), soft_wrap=True)


def _program_table(result: Comparison) -> Table:
    columns = {"Stock": Figures.of(result.stock), "UORT": Figures.of(result.ours)}
    if result.first:
        columns["UORT, first run"] = Figures.of([result.first])
    rows: dict[str, Callable[[Figures], str]] = {
        "Whole time": lambda it: output.duration(it.seconds),
        "Spread": _spread,
        "First answer": lambda it: output.duration(it.first_answer) if it.first_answer else "-",
        "Peak memory": lambda it: output.size(it.memory),
    }
    table = Table("", box=None, pad_edge=False, header_style="dim")
    for title in columns:
        table.add_column(title, justify="right", no_wrap=True)
    for title, cell in rows.items():
        table.add_row(title, *map(cell, columns.values()))
    return table


def _spread(figures: Figures) -> str:
    is_one_run = figures.fastest == figures.slowest
    return "-" if is_one_run else f"{figures.fastest:.2f} to {figures.slowest:.2f} s"


def _model_table(result: Comparison) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column("Model", overflow="fold")
    for title in ("Share", "Stock", "UORT"):
        table.add_column(title, justify="right", no_wrap=True)
    table.add_column("Runs on", overflow="fold")
    models = result.models
    for model in models[:_MOST_MODELS]:
        reduced = f", in {model.precision}" if model.precision not in ("", "float32") else ""
        place = model.place.replace("ExecutionProvider", "").replace("tuned: ", "")
        table.add_row(
            output.text(model.name),
            "-" if model.share is None else f"{model.share:.0%}",
            output.duration(model.stock_seconds) if model.stock_seconds else "-",
            output.duration(model.seconds),
            output.text(place + reduced),
        )
    if len(models) > _MOST_MODELS:
        table.add_row(f"and {len(models) - _MOST_MODELS} more")
    return table


def _about_speed(result: Comparison) -> str:
    found = f"With UORT the program is {result.speedup:.2f} times as fast as on stock onnxruntime"
    return f"{found}." if result.is_clear else f"{found}, but its runs vary by more than that."


def _about_output(result: Comparison) -> str:
    judge = result.judge
    if result.objection:
        return f"The result is not the same: {result.objection}"
    if judge.check:
        return "The check passes."
    if judge.is_blind:
        return "It printed nothing, so no output was compared. Use --output or --check."
    if judge.ignores_printed:
        return "The output files are the same. What it prints differs even between stock's runs."
    return "The output is the same."
