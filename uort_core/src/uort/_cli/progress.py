"""Showing what a long command is doing, on standard error."""

import contextlib
import itertools
from collections.abc import Callable, Iterator

from uort._cli import output

Show = Callable[[str], None]


@contextlib.contextmanager
def shown() -> Iterator[Show]:
    """Yield a function that shows a step: in place on a terminal, and elsewhere as a line."""
    console = output.console(stderr=True)
    if not console.is_terminal:
        yield output.say
        return
    # It seldom redraws, as that would disturb the timings.
    with console.status("", refresh_per_second=2) as status:
        yield lambda step: status.update(output.text(step))


def counting_runs(show: Show, total: int | None = None) -> Show:
    """Return a function that shows each run of a program with its number."""
    numbers, of = itertools.count(1), f" of {total}" if total else ""
    return lambda how: show(f"run {next(numbers)}{of}: {how}")
