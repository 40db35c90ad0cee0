"""Deciding whether a run of a program did the same as on stock."""

import itertools
import shutil
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from uort._errors import UortError, UsageError
from uort._host import variables
from uort._programs.program import STANDARD_OUTPUT, Program, Run, environment_of, last_lines
from uort._programs.trace import NO_SESSION

_LONGEST_LINE = 1 << 20
_QUOTED = 30
"""A difference is shown with this many bytes on either side."""


class Judge:
    """Holds runs against a program's output on stock, or against the user's own check.

    Creating it runs the program twice on stock. That raises UortError unless the program works
    there, and does the same both times.

    Args:
        check: A shell command that passes if the run was right. It runs as the program did, with
            the program's standard output as its input.
        announce: Is told of each run before it starts.
    """

    def __init__(self, program: Program, check: str | None, announce: Callable[[str], None]):
        self._program, self.check = program, check
        self._wanted: dict[str, Path] = {}
        self.ignores_printed = False
        """Whether only files are compared, as the standard output differs between stock's runs."""
        announce("on stock")
        self._keep(self._run_stock())
        announce("on stock again, to see that it gives the same output")
        again = self._run_stock()
        if program.outputs and not check:
            printed = again.written[STANDARD_OUTPUT]
            self.ignores_printed = self._difference(STANDARD_OUTPUT, printed) is not None
        self._require_pass(again)

    @property
    def basis(self) -> str:
        """What it goes by, in a few words."""
        if self.check:
            return self.check
        printed = [] if self.ignores_printed else [STANDARD_OUTPUT]
        return ", ".join([*printed, *map(str, self._program.outputs)])

    @property
    def is_blind(self) -> bool:
        """Whether there is nothing to go by but the exit status."""
        return not self.check and not any(file.stat().st_size for file in self._wanted.values())

    def run_on_stock(self) -> Run:
        """Run the program on stock once more. Raises UortError if its output has changed."""
        run = self._run_stock()
        if not self.check:
            self._require_pass(run)
        return run

    def objection(self, run: Run) -> str | None:
        """Say what is wrong with the run that has just ended, or return None if nothing is."""
        if run.status:
            return _failure(run)
        if self.check:
            return self._failed_check(run, self.check)
        names = {**self._wanted, **run.written}
        if self.ignores_printed:
            del names[STANDARD_OUTPUT]
        differences = (self._difference(name, run.written.get(name)) for name in names)
        return next(filter(None, differences), None)

    def _run_stock(self) -> Run:
        run = self._program.run(self._program.stock)
        if run.status:
            raise UortError(f"on stock onnxruntime, {_failure(run)}")
        if not run.sessions:
            raise UortError(NO_SESSION)
        return run

    def _keep(self, run: Run) -> None:
        for path in self._program.outputs:
            if not any(file.is_relative_to(path) for file in run.written.values()):
                fix = "name a file or a folder that it writes in every run"
                raise UsageError(f"on stock onnxruntime, the program wrote nothing to {path}", fix)
        for number, (name, file) in enumerate(run.written.items()):
            self._wanted[name] = shutil.copyfile(file, self._program.scratch / f"wanted-{number}")

    def _require_pass(self, run: Run) -> None:
        if not (objection := self.objection(run)):
            return
        if self.check:
            raise UsageError(f"on stock onnxruntime, {objection}")
        raise UsageError(
            f"two runs on stock onnxruntime differ from each other: {objection}",
            "name the files that hold its results with --output PATH, "
            "or give a command that judges a run with --check COMMAND",
        )

    def _difference(self, name: str, got: Path | None) -> str | None:
        wanted = self._wanted.get(name)
        if wanted is None or got is None:
            return f"{name} was written in only one of the runs"
        with wanted.open("rb") as first, got.open("rb") as second:
            line = 1
            for want, have in itertools.zip_longest(_lines(first), _lines(second), fillvalue=b""):
                if want != have:
                    return f"{name}{_contrast(line, want, have)}"
                line += want.endswith(b"\n")
        return None

    def _failed_check(self, run: Run, check: str) -> str | None:
        # A check may be a test suite that runs the models itself, with options of its own.
        environment = environment_of(run.way) | {"UORT_REQUIRE_PREPARED": ""}
        if run.way.under_exec:
            environment[variables.EXEC] = "1"
        said = self._program.scratch / "check"
        with run.written[STANDARD_OUTPUT].open("rb") as printed, said.open("wb") as log:
            status = subprocess.call(
                check, shell=True, env=environment, stdin=printed, stdout=log, stderr=log
            )
        return f"the check ended with status {status}{last_lines(said)}" if status else None


def _failure(run: Run) -> str:
    if run.status < 0:
        return f"the program was killed by signal {-run.status}{run.last_words}"
    return f"the program ended with status {run.status}{run.last_words}"


def _lines(file: IO[bytes]) -> Iterator[bytes]:
    while line := file.readline(_LONGEST_LINE):
        yield line


def _contrast(line: int, want: bytes, have: bytes) -> str:
    """Quote two lines around the place where they part, if they are text."""
    if b"\0" in want + have:
        return " has other bytes"
    pairs = enumerate(itertools.zip_longest(want, have))
    at = next(place for place, (ours, theirs) in pairs if ours != theirs)
    near = slice(max(0, at - _QUOTED), at + _QUOTED)
    stock, other = (text[near].decode(errors="replace").rstrip("\n") for text in (want, have))
    return f", line {line}, has {other!r} in place of {stock!r}"
