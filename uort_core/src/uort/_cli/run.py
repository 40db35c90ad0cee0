"""`uort run`: run a model once or a few times, and show where it ran and how fast."""

import statistics
import time
from pathlib import Path
from typing import Any

from rich.table import Table

from uort._backends import faults
from uort._backends.description import Signature
from uort._cli import feeds, output, saving
from uort._cli.parser import Parser
from uort._errors import InputError, UortError, UsageError
from uort._model import samples
from uort._sessions import api
from uort._sessions.explanation import Explanation

_TIMED_SECONDS = 0.5


def configure(parser: Parser) -> None:
    """Declare the command's arguments."""
    parser.add_argument(
        "model",
        nargs="?",
        type=Path,
        metavar="MODEL",
        help="The model's file. Default: a built-in sample.",
    )
    feeds.configure(parser)
    parser.add_argument(
        "--output",
        "-o",
        dest="save",
        type=Path,
        metavar="FILE",
        help="Save the outputs in this .npz, .npy or .json file.",
    )
    parser.repeated(
        "--prefer",
        "--provider",
        "-p",
        metavar="PROVIDER",
        help="A provider to try first, such as cuda. Repeatable.",
    )
    parser.repeated(
        "--option",
        dest="options",
        metavar="KEY=VALUE",
        help="A provider option for the first --prefer. Repeatable.",
    )
    parser.add_argument(
        "--runs", type=int, help="How many runs to time. Default: as many as fit in half a second."
    )
    parser.flag("--strict", "Fail rather than fall back to another provider.")
    parser.flag("--verify", "Compare even a --prefer provider's answers with the CPU provider's.")
    parser.flag("--isolate", "Run the model in a separate process, to survive a crash.")
    parser.json_flag()


def command(
    model: Path | None,
    inputs: list[str],
    shapes: list[str],
    save: Path | None,
    prefer: list[str],
    options: list[str],
    runs: int | None,
    strict: bool,
    verify: bool,
    isolate: bool,
    as_json: bool,
) -> None:
    """Run a model, and show where it ran and how fast."""
    if runs is not None and runs < 1:
        raise UsageError(f"--runs must be 1 or more, not {runs}")
    if save is not None:
        saving.check(save)
    names = [name for entry in prefer for name in entry.split(",")]
    session = api.create_session(
        samples.convolution() if model is None else model,
        # The sample is there to show the best provider at work, and is too small to win a timing.
        prefer=names or (None if model else api.backends_of(None).registry.choosable()),
        provider_options=_provider_options(names, options),
        quiet=True,
        strict=strict,
        verify=verify or model is None or None,
        isolate=isolate,
        background=False,
    )
    feed, *more = feeds.samples(Signature.of(session).inputs, inputs, shapes)
    if more:
        raise InputError("an input is given twice, and `uort run` takes one sample")
    feed = feed if model else dict(feed)  # The sample has no input more real than this one.
    results = _first_run(session, feed)
    times = _times(session, feed, runs)
    if save is not None:
        saving.save(save, results)

    explanation = api.explain(session)
    report = {
        "model": model,
        **explanation.to_dict(),
        "inputs": {name: _form(value) for name, value in feed.items()},
        "outputs": {name: _form(value) for name, value in results.items()},
        "latency": {"median": statistics.median(times), "least": min(times), "runs": len(times)},
        "saved": save,
    }
    if as_json:
        output.write_json(report)
    else:
        output.console().print(_table(report, explanation))


def _provider_options(names: list[str], options: list[str]) -> dict[str, dict[str, str]] | None:
    if options and not names:
        raise UsageError("--option needs a provider to apply to", "add --prefer")
    if not all("=" in option for option in options):
        raise UsageError("--option takes KEY=VALUE")
    return {names[0]: dict(option.split("=", 1) for option in options)} if options else None


def _first_run(session: Any, feed: dict[str, Any]) -> dict[str, Any]:
    try:
        results = session.run(None, feed)
    except UortError:
        raise
    except Exception as error:
        given = ", ".join(f"{name} {list(value.shape)}" for name, value in feed.items())
        reason = f"the model rejects its input ({given}): {faults.summary(error)}"
        raise InputError(reason, "give real inputs with --input, or sizes with --shape") from error
    return dict(zip([meta.name for meta in session.get_outputs()], results, strict=True))


def _times(session: Any, feed: dict[str, Any], runs: int | None) -> list[float]:
    times: list[float] = []
    end = time.perf_counter() + _TIMED_SECONDS
    while len(times) < (runs or 1) or (runs is None and time.perf_counter() < end):
        start = time.perf_counter()
        session.run(None, feed)
        times.append(time.perf_counter() - start)
    return times


def _form(value: Any) -> dict[str, Any]:
    if hasattr(value, "dtype"):
        return {"type": "string" if value.dtype.hasobject else value.dtype.name} | {
            "shape": list(value.shape)
        }
    return {"type": type(value).__name__, "shape": [len(value)] if value is not None else []}


def _table(report: dict[str, Any], explanation: Explanation) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim")
    table.add_column(overflow="fold")

    def row(title: str, *lines: object, style: str = "") -> None:
        if lines:
            table.add_row(title, output.text("\n".join(map(str, lines)), style))

    def forms(part: str) -> list[str]:
        return [f"{name}: {form['type']} {form['shape']}" for name, form in report[part].items()]

    latency = report["latency"]
    row("Model", report["model"] or "the built-in sample")
    row("Provider", explanation.place, style="bold green")
    row("Nodes", *(f"{count} on {name}" for name, count in explanation.nodes.items()))
    row("Not used", *(attempt for attempt in explanation.attempts[:-1]), style="yellow")
    row("Check", *([] if explanation.check == "off" else [explanation.check]))
    row("Notes", *explanation.notes)
    row("Inputs", *forms("inputs"))
    row("Outputs", *forms("outputs"))
    row("Latency", f"{output.duration(latency['median'])}, the median of {latency['runs']} runs")
    row("Saved", *filter(None, [report["saved"]]))
    return table
