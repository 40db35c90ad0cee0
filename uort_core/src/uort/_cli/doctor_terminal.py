"""Lays out the doctor's report for a terminal, in ASCII. Colour never carries meaning alone."""

import re
import textwrap

from rich.console import Console
from rich.text import Text

from uort._cli import doctor_wording as wording
from uort._cli import output
from uort._doctor.report import Report
from uort._host import system

_WIDEST = 100
_STYLES = {
    "working": "green",
    "takes it": "green",
    "available": "red",
    "error": "red",
    "installed": "yellow",
    "refuses": "yellow",
    "warning": "yellow",
    "advice": "cyan",
}


def show(report: Report, console: Console) -> None:
    """Print the report."""
    page = _Page(console)
    page.line(Text(f"UORT {report.uort}", "bold"))
    for label, value in wording.facts(report):
        page.row([(label, 11)], value)

    installed = [status for status in report.providers if status.state != "not installed"]
    width = max([9, *(len(status.short_name) for status in installed)]) + 2
    page.heading("Providers")
    for status in installed:
        page.row([(status.short_name, width), (status.state, 11)], wording.detail(status, report))
        page.fix(wording.own_fix(status, report), width + 11)
    if absent := [status.short_name for status in report.providers if status not in installed]:
        page.row([], f"Not installed: {', '.join(absent)}", "dim")

    if report.model is not None:
        page.heading(f"Model {report.model}")
        for found in report.placements:
            name, verdict, details = wording.placement(found, report)
            page.row([(name, width), (verdict, 11)], details)
        if not report.placements:
            page.row([], "It was not tried, because no provider works.")

    if report.findings:
        page.heading("Findings")
    for finding in report.findings:
        page.row([(finding.severity, 11)], finding.problem)
        page.fix(finding.fix, 11)
    page.heading(wording.summary(report))


class _Page:
    """Prints rows whose last column is wrapped between words, so that paths can be copied whole."""

    def __init__(self, console: Console) -> None:
        self._console = console

    def line(self, text: Text) -> None:
        text.rstrip()
        self._console.print(text, soft_wrap=True)

    def heading(self, title: str) -> None:
        self._console.print()
        self.line(output.text(title, "bold"))

    def row(self, cells: list[tuple[str, int]], prose: str, style: str = "") -> None:
        start = Text("  ")
        for cell, width in cells:
            start += output.text(cell, _STYLES.get(cell, "")) + " " * (width - len(cell))
        room = max(20, min(self._console.width - 1, _WIDEST) - len(start))
        wrapper = textwrap.TextWrapper(room, break_long_words=False, break_on_hyphens=False)
        # A command in backticks counts as one word. No NUL is left in printable text.
        tied = re.sub(
            r"`[^`\n]*`", lambda span: span[0].replace(" ", "\0"), system.printable(prose)
        )
        paragraphs = tied.splitlines()
        for line in [line for text in paragraphs for line in wrapper.wrap(text)] or [""]:
            self.line(start + Text(line.replace("\0", " "), style))
            start = Text(" " * len(start))

    def fix(self, fix: str, indent: int) -> None:
        """Print a fix. Each command stays on one line, however long, so that it can be pasted."""
        for number, step in enumerate(fix.split(" && ") if _is_command(fix) else fix.splitlines()):
            label = "Then: " if number else "Fix: "
            if _is_command(step):
                self.line(Text(" " * (indent + 2) + label) + output.text(step, "bold"))
            else:
                self.row([("", indent)], label + step)


def _is_command(step: str) -> bool:
    """Say whether a step is a command line, and not a sentence that can be wrapped."""
    starts = r"(mv|ren|setx|export|conda|winget) |[^`]*( pip (un)?install |uort install| ensurepip)"
    return bool(re.match(starts, step))
