"""Finds each component's licence files, and summarises what they ask of a redistributor."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from uort._install.components import Component
from uort._packs.supply import suppliers

SUMMARY = "LICENSES.md"
FOLDER = "licenses"

_VENDORED = (
    "UORT changed one thing in the packages under `_uort/_uort_vendor`: they import themselves\n"
    "by that name.\n"
)
_NOTICE = re.compile(
    r"\.dist-info/licenses/|(^|/)(licen[cs]e|copying|notice|eula|third.?party|acknowledge?ments)"
    r"[\w-]*(\.(txt|md|rst|apache|bsd))?$",
    re.IGNORECASE,
)


class Terms(NamedTuple):
    """What a licence asks of whoever redistributes."""

    text: str
    limited: bool = False
    """Whether it asks for more than keeping the notices."""


_OPEN = Terms("May be passed on with its licence and notices.")
_UNKNOWN = Terms("Read its licence before you pass it on.", limited=True)
_OPEN_LICENCE = re.compile(r"(MIT|BSD|Apache|ISC|PSF|Zlib|0BSD)\b[\w .,-]*", re.IGNORECASE)

MSVC = Terms(suppliers.MSVC_TERMS, limited=True)


class LicenceRow(NamedTuple):
    """One row of the summary."""

    name: str
    version: str
    licence: str
    terms: Terms


def is_notice(name: str) -> bool:
    """Say whether a distribution's file is a licence or a notice."""
    return bool(_NOTICE.search(name))


def row(component: Component) -> LicenceRow:
    """Read a component's licence from its metadata, and work out the terms that follow."""
    licence = _declared(component)
    subject = f"{component.name} {licence}"
    limited = suppliers.LIMITED_TERMS.items()
    limits = (Terms(text, True) for key, text in limited if re.search(key, subject))
    parts = re.split(r" (?:AND|OR) ", licence)
    default = _OPEN if all(_OPEN_LICENCE.fullmatch(part) for part in parts) else _UNKNOWN
    return LicenceRow(component.name, component.version, licence, next(limits, default))


def summary(entries: Iterable[LicenceRow], *, vendored: bool = True) -> str:
    """Return the text of LICENSES.md."""
    lines = [
        "# Licences",
        "",
        f"Each component's licence and notice files are in `{FOLDER}/`, under its name. This table",
        "is a guide to them, and they prevail. Components with limited terms come first.",
        "",
        *[_VENDORED] * vendored,
        "| Component | Version | Licence | Redistribution |",
        "|---|---|---|---|",
    ]
    for name, version, licence, terms in sorted(entries, key=lambda e: (not e.terms.limited, e)):
        text = f"**Limited.** {terms.text}" if terms.limited else terms.text
        licence = re.sub(r"([\\|<\[`])", r"\\\1", licence)
        lines.append(f"| {name} | {version} | {licence} | {text} |")
    return "\n".join(lines) + "\n"


def _declared(component: Component) -> str:
    fields = component.metadata
    classifiers = [c for c in fields.get_all("Classifier") or () if c.startswith("License ::")]
    offered = [
        *(fields.get_all("License-Expression") or ()),
        *(fields.get_all("License") or ()),
        " AND ".join(classifier.rpartition(":: ")[2] for classifier in classifiers),
    ]
    # Older wheels paste the whole text into `License`.
    short = (text.strip() for text in offered if "\n" not in text.strip())
    return next(filter(None, short), "not declared")
