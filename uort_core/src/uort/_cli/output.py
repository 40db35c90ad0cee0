"""How commands write: reports to standard output, progress and errors to standard error."""

import io
import json
import sys
from collections.abc import Mapping

from rich.console import Console
from rich.text import Text

from uort._host import system

JSON_FORMAT = 1


def console(*, stderr: bool = False) -> Console:
    """A console that reads no markup, so that names and paths are shown as they are."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def text(value: object, style: str = "") -> Text:
    """Something that came from outside, such as a file name, made safe to show."""
    return Text(system.printable(value), style=style)


def write_json(report: Mapping[str, object]) -> None:
    """Write a command's report for programs to read."""
    print(json.dumps({"format": JSON_FORMAT, **report}, indent=2, default=str))


def size(count: float) -> str:
    """A number of bytes, for people."""
    for unit in ("B", "kB", "MB"):
        if count < 1000:
            return f"{count:.0f} {unit}"
        count /= 1000
    return f"{count:.1f} GB"


def duration(seconds: float) -> str:
    """A length of time, for people."""
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else "1.00 s"


def tolerate_any_encoding() -> None:
    """Escape what a legacy code page cannot show, rather than fail on it."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
