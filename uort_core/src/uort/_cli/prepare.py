"""`uort prepare`, for a whole program or for model files."""

import dataclasses
from pathlib import Path
from typing import Any

from uort._cli import comparison, goal, output, prepare_models, progress
from uort._cli.parser import Parser
from uort._cli.tune import goal_of
from uort._errors import UsageError
from uort._host import system
from uort._programs.judging import Judge
from uort._programs.ladders import LOSSY_TOLERANCE
from uort._programs.preparing import Narrator, Preparation
from uort._tuning import preparing
from uort._tuning.job import Goal


def configure(parser: Parser) -> None:
    """Declare the command's arguments."""
    parser.usage = (
        "%(prog)s --out DIR [OPTIONS] -- PROGRAM...\n"
        "       %(prog)s --out DIR [OPTIONS] --input FILE MODEL..."
    )
    parser.add_argument(
        "subject",
        nargs="+",
        metavar="PROGRAM | MODEL",
        help="The program and its arguments, or with --input the models' files.",
    )
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="The folder to fill."
    )
    parser.flag("--tune", "Search for each model's fastest set-up first.")
    parser.flag(
        "--lossy", "Also try bfloat16 and int8, and keep them if the program's output is the same."
    )
    goal.configure(parser, f"{goal.BUDGET_OF_A_PROGRAM} With --input: for each model, 60.")
    comparison.configure(parser)
    parser.repeated(
        "--input",
        "-i",
        dest="inputs",
        metavar="FILE",
        help="A real input, as for `uort run`. It goes to each model that it fits.",
    )
    parser.add_argument(
        "--threads", type=int, metavar="N", help="With --input: time for this many threads a call."
    )
    parser.json_flag()


def command(
    subject: list[str],
    out: Path,
    tune: bool,
    lossy: bool,
    budget: float | None,
    outputs: list[Path],
    check: str | None,
    rounds: int,
    inputs: list[str],
    threads: int | None,
    as_json: bool,
    **aim: Any,
) -> None:
    """Choose, check and compile a program's models once, into a folder to deploy.

    The program runs several times, and only set-ups on which it does the same as on stock are kept.
    """
    goal.require_tuning(tune, budget, **aim)
    if lossy and not tune:
        raise UsageError("--lossy is for tuning", "add --tune")
    if inputs or Path(subject[0]).suffix.lower() in (".onnx", ".ort"):
        if lossy or outputs or check:
            fix = "give the program after `--`, in place of the models, or use --tolerance"
            raise UsageError("--lossy, --output and --check judge a program's output", fix)
        models, wanted = list(map(Path, subject)), goal_of(**aim)
        prepare_models.prepare(models, inputs, out, wanted, tune, budget, threads, as_json)
        return
    if threads is not None:
        raise UsageError("--threads is for model files, as a program sets its own threads")
    aim_of_program = _goal_of_program(goal_of(**aim), lossy=lossy) if tune else None
    _prepare_program(subject, out, aim_of_program, budget, outputs, check, rounds, as_json)


def _goal_of_program(asked: Goal, *, lossy: bool) -> Goal:
    if lossy and asked.tolerance is None:
        return dataclasses.replace(asked, tolerance=LOSSY_TOLERANCE, lossy=True)
    return dataclasses.replace(asked, shared=True)


def _prepare_program(
    argv: list[str],
    out: Path,
    wanted: Goal | None,
    budget: float | None,
    outputs: list[Path],
    check: str | None,
    rounds: int,
    as_json: bool,
) -> None:
    preparing.require_usable(out)
    remarks: list[str] = []

    def remark(text: str) -> None:
        remarks.append(text)
        output.say(text)

    with comparison.opened(argv, outputs, rounds) as program:
        output.say(f"This runs the program {4 + 2 * rounds} times or more, on stock and with UORT.")
        with progress.shown() as show:
            announce = progress.counting_runs(show)
            judge = Judge(program, check, announce)
            if wanted and wanted.lossy and judge.is_blind:
                raise UsageError(
                    "--lossy goes by the program's output, and it printed nothing",
                    "name the files that it writes with --output PATH, or give --check COMMAND",
                )
            preparation = Preparation(program, judge, out, Narrator(announce, show, remark))
            result = preparation.run(wanted, budget, rounds)
        if as_json:
            report = {"folder": out.absolute(), "program": argv, "notes": remarks}
            output.write_json(report | result.to_dict())
            return
        comparison.show(result)
    use = system.command("uort", "exec", "--prepared", out, "--", *argv)
    closing = f"That is proved only for the inputs of this run.\nTo use the folder: {use}"
    output.console().print(output.text(closing), soft_wrap=True)
