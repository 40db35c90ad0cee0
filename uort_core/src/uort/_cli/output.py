"""Helpers for a command's output: reports go to standard output, and the rest to standard error."""

import io
import json
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING

from uort._host import system

if TYPE_CHECKING:  # It is slow to import, and `uort exec` must start its program at once.
    from rich.console import Console
    from rich.text import Text

JSON_FORMAT = 1


def console(*, stderr: bool = False) -> "Console":
    """Return a console that reads no markup, so that names and paths are shown as they are."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def text(value: object, style: str = "") -> "Text":
    """Make a value from outside, such as a file name, safe to show on a terminal."""
    from rich.text import Text

    return Text(system.printable(value), style=style)


def say(message: object) -> None:
    """Write one line of progress or advice to standard error."""
    print(system.printable(f"uort: {message}"), file=sys.stderr, flush=True)


def write_json(report: Mapping[str, object]) -> None:
    """Write a command's report for programs to read."""
    print(json.dumps({"format": JSON_FORMAT, **report}, indent=2, default=str))


def size(count: float) -> str:
    """Format a number of bytes, such as `12 MB`."""
    for unit in ("B", "kB", "MB"):
        if count < 1000:
            return f"{count:.0f} {unit}"
        count /= 1000
    return f"{count:.1f} GB"


def duration(seconds: float) -> str:
    """Format a length of time, such as `3.5 ms`."""
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else "1.00 s"


def tolerate_any_encoding() -> None:
    """Have the standard streams escape what a legacy code page cannot show, rather than fail."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
