"""Lays out the doctor's report as Markdown for a bug report, with the home folder masked."""

import dataclasses
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar
from urllib.parse import quote

from uort._cli import doctor_wording as wording
from uort._doctor.report import Report
from uort._host import system

_T = TypeVar("_T")


def render(report: Report) -> str:
    """Return the whole report as Markdown."""
    return "\n".join(_lines(_masked(report)))


def mask_home(text: str, home: str) -> str:
    """Replace the home folder in a text by `~`, whatever its slashes, case and URL quoting."""
    if not (parts := [part for part in re.split(r"[\\/]", home) if part]):
        return text
    spellings = (f"(?:{re.escape(part)}|{re.escape(quote(part, safe=':'))})" for part in parts)
    start = r"[\\/]" if home[0] in "\\/" else ""
    pattern = r"(?<!\w)" + start + r"[\\/]+".join(spellings) + r"(?![\w-]|\.\w)"
    return re.sub(pattern, "~", text, flags=re.IGNORECASE)


def _masked(value: _T) -> _T:
    masked: Any = value
    if isinstance(value, str):
        home = os.path.expanduser("~")
        masked = mask_home(mask_home(value, os.path.realpath(home)), home)
    elif isinstance(value, list):
        masked = [_masked(item) for item in value]
    elif isinstance(value, dict):
        masked = {key: _masked(item) for key, item in value.items()}
    elif dataclasses.is_dataclass(value):
        masked = dataclasses.replace(masked, **_masked(vars(value)))
    return masked  # type: ignore[no-any-return]


def _lines(report: Report) -> Iterator[str]:
    yield f"### uort doctor {report.uort}\n\n{_escape(wording.summary(report))}"
    versions = report.packages | report.stand_ins
    packages = ", ".join(f"{name} {version}" for name, version in versions.items())
    yield from _table(("Part", "Found"), [*wording.facts(report), ("Packages", packages)])
    installed = (status for status in report.providers if status.state != "not installed")
    rows = (
        (
            status.short_name,
            status.state,
            wording.detail(status, report),
            wording.own_fix(status, report),
        )
        for status in installed
    )
    yield from _table(("Provider", "State", "Devices and reason", "Fix"), rows)
    if report.placements:
        yield f"\nModel: {_escape(report.model or '')}"
        verdicts = (wording.placement(found, report) for found in report.placements)
        yield from _table(("Provider", "Verdict", "Details"), verdicts)
    for finding in report.findings:
        fix = system.printable(finding.fix)
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", fix))])
        yield f"\n**{finding.severity}** ({_escape(finding.code)}): {_escape(finding.problem)}"
        yield f"\n{fence}\n{fix}\n{fence}"


def _table(headings: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> Iterator[str]:
    yield f"\n| {' | '.join(headings)} |\n{'|---' * len(headings)}|"
    for row in rows:
        yield f"| {' | '.join(map(_escape, row))} |"


def _escape(text: str) -> str:
    """Escape a text so that Markdown reads no emphasis, link, tag or end of a cell in it."""
    special = r"[\\`*\[\]<>|&$]|~(?=.*~)|(?<![^\W_])_|_(?![^\W_])"
    escaped = re.sub(special, r"\\\g<0>", system.printable(text), flags=re.DOTALL)
    return escaped.replace("\n", "<br>")
