"""`uort doctor`: what works here, what does not, and the command that fixes it."""

import contextlib
import dataclasses
import difflib
from pathlib import Path

from uort._cli import doctor_markdown, doctor_terminal, output
from uort._cli.parser import Parser
from uort._doctor.diagnosis import diagnose
from uort._doctor.report import ProviderStatus, Report
from uort._errors import UsageError
from uort._packs import catalog


def configure(parser: Parser) -> None:
    """Declare the command's arguments."""
    parser.add_argument(
        "model",
        nargs="?",
        type=Path,
        metavar="MODEL",
        help="Also show which providers can run this model, "
        "and which nodes stay on the CPU provider.",
    )
    parser.repeated(
        "--require",
        metavar="PROVIDER",
        help="Exit with 0 if this provider works, and can run MODEL if given; else with 1. "
        "Repeatable.",
    )
    parser.flag("--markdown", "Write Markdown for a bug report, with the home folder masked.")
    parser.json_flag()


def command(model: Path | None, require: list[str], markdown: bool, as_json: bool) -> int:
    """Show what works here, what does not, and the command that fixes it."""
    if as_json and markdown:
        raise UsageError("--json and --markdown cannot be used together")
    if model is not None and not model.exists():
        raise UsageError(f"{model} does not exist")
    progress = output.console(stderr=True)
    with (
        progress.status("Checking", spinner="line")
        if progress.is_terminal
        else contextlib.nullcontext()
    ):
        report = diagnose(model)

    names = [name for listed in require for name in listed.split(",")]
    unmet = list(filter(None, (_shortfall(report, _find(report, name)) for name in names)))
    ok = not unmet if names else report.ok
    if as_json:
        output.write_json({"ok": ok, **dataclasses.asdict(report)})
    elif markdown:
        print(doctor_markdown.render(report))
    else:
        doctor_terminal.show(report, output.console())
    for line in unmet:
        progress.print(output.text(f"uort: {line}", "red"), soft_wrap=True)
    return 0 if ok else 1


def _find(report: Report, name: str) -> ProviderStatus:
    """Find a provider by its short or full name in the report, since the runtime may be broken."""
    known = {
        spelling.lower(): status
        for status in report.providers
        for spelling in (
            status.name,
            status.name.removesuffix("ExecutionProvider"),
            status.short_name,
        )
    }
    wanted = name.strip().lower()
    if status := known.get(catalog.ALIASES.get(wanted, wanted)):
        return status
    short_names = [status.short_name for status in report.providers]
    guesses = difflib.get_close_matches(wanted, short_names, n=1)
    hint = f"did you mean {guesses[0]!r}?" if guesses else f"use one of: {', '.join(short_names)}"
    raise UsageError(f"there is no provider named {name!r}", hint)


def _shortfall(report: Report, status: ProviderStatus) -> str | None:
    if status.state != "working":
        return f"{status.short_name} is required, and does not work: {status.reason}"
    for placement in report.placements:
        if placement.provider == status.name and not placement.accepted:
            return f"{status.short_name} is required, and refuses the model: {placement.reason}"
    return None
