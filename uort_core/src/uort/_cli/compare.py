"""`uort compare`, which shows what UORT does for a program."""

from pathlib import Path

from uort._cli import comparison, output, progress
from uort._cli.exec import declare_prepared_folder, prepared_folder
from uort._cli.parser import Parser
from uort._programs import comparing
from uort._programs.judging import Judge
from uort._programs.program import Way

_RUNS_OF_THE_JUDGE = 2
_RUNS_TO_SETTLE = 2


def configure(parser: Parser) -> None:
    """Declare the command's arguments."""
    parser.program()
    comparison.configure(parser)
    declare_prepared_folder(parser)
    parser.json_flag()


def command(
    program: list[str],
    outputs: list[Path],
    check: str | None,
    rounds: int,
    prepared: Path | None,
    as_json: bool,
) -> int:
    """Run a program on stock onnxruntime and with UORT, and compare time, memory and output.

    The program runs several times. The exit status is 1 if its output differs.
    """
    folder = prepared and prepared_folder(prepared)
    total = _RUNS_OF_THE_JUDGE + (0 if folder else _RUNS_TO_SETTLE) + 2 * rounds
    with comparison.opened(program, outputs, rounds) as runnable:
        output.say(f"This runs the program {total} times, on stock onnxruntime and with UORT.")
        with progress.shown() as show:
            announce = progress.counting_runs(show, total)
            judge = Judge(runnable, check, announce)
            if folder:
                way = Way({"UORT_CACHE_DIR": folder})
                result = comparing.in_turns(runnable, judge, way, rounds, announce)
            else:
                result = comparing.from_first_run(runnable, judge, rounds, announce)
        if as_json:
            output.write_json({"program": program, **result.to_dict()})
        else:
            comparison.show(result)
    return int(result.objection is not None)
