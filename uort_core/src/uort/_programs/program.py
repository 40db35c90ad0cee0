"""Running a user's program once, from start to exit, and gathering what it did and wrote."""

import contextlib
import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from uort._errors import UsageError
from uort._host import variables
from uort._programs.trace import SessionReport, Trace

STANDARD_OUTPUT = "standard output"

_SECONDS_TO_END = 5
_LAST_LINES = 10
_LAST_BYTES = 4096


class Way(NamedTuple):
    """How to run a program."""

    variables: Mapping[str, str]
    under_exec: bool = True
    samples: int | None = None
    """How many inputs of each model to record. With any number, sessions give their recipes."""


class Run(NamedTuple):
    """What one run of a program did."""

    way: Way
    status: int
    seconds: float
    first_answer: float | None
    """The seconds from its start until any model had answered."""
    sessions: list[SessionReport]
    trace: Trace
    written: dict[str, Path]
    """Its standard output, and the output files that it wrote. The next run overwrites them."""
    last_words: str
    """The end of its standard error."""

    @property
    def memory(self) -> int:
        """The peak of its largest process that had a session, in bytes."""
        return max((session.memory for session in self.sessions), default=0)


class Program:
    """A command line that can be run again and again, each time with the same standard input.

    Args:
        outputs: The files and folders in which it leaves its results.
        scratch: A private folder, for as long as the runs are needed.
    """

    def __init__(self, argv: Sequence[str], outputs: Sequence[Path], scratch: Path) -> None:
        self.argv, self.outputs, self.scratch = list(argv), list(outputs), scratch
        self._input = scratch / "input"
        self._runs = 0
        if shutil.which(argv[0]) is None:
            is_script = argv[0].endswith(".py")
            fix = "put `python` before it" if is_script else "give its path, or put it on PATH"
            raise UsageError(f"cannot run {argv[0]}: there is no such program", fix)

    @property
    def stock(self) -> Way:
        """The way to run it as if UORT were not installed."""
        # All but the first keep it on the plain CPU provider if it calls `uort.create_session`.
        settings = {
            "UORT_DISABLE": "1",
            "UORT_PROVIDERS": "cpu",
            "UORT_CACHE_DIR": str(self.scratch / "stock"),
            "UORT_CACHE_SIZE": "0",
            "UORT_REQUIRE_PREPARED": "",
        }
        return Way(settings, under_exec=False)

    def run(self, way: Way) -> Run:
        """Run it to its end."""
        self._runs += 1
        trace = Trace(self.scratch / f"run-{self._runs}")
        trace.path.mkdir()
        if way.samples is not None:
            trace.ask_for_recipes(way.samples)
        # The real command, so that its own start is part of the time.
        launcher = [sys.executable, "-P", "-m", "uort", "exec", "--quiet", "--"] * way.under_exec
        environment = environment_of(way) | {variables.TRACE: str(trace.path)}
        printed, complaints = self.scratch / "output", self.scratch / "errors"
        before = self._output_files()
        with (
            self._standard_input() as stdin,
            printed.open("wb") as stdout,
            complaints.open("wb") as stderr,
        ):
            started, began = time.time(), time.perf_counter()
            streams = {"stdin": stdin, "stdout": stdout, "stderr": stderr}
            status = _wait([*launcher, *self.argv], environment, streams)
            seconds = time.perf_counter() - began
        sessions = trace.reports()
        answers = (one.first_answer - started for one in sessions if one.first_answer)
        changed = (file for file, at in self._output_files().items() if at != before.get(file))
        written = {STANDARD_OUTPUT: printed, **{str(file): file for file in sorted(changed)}}
        first_answer, last_words = min(answers, default=None), last_lines(complaints)
        return Run(way, status, seconds, first_answer, sessions, trace, written, last_words)

    def _output_files(self) -> dict[Path, tuple[int, int]]:
        """Return the output files that exist, each with its times of change."""
        paths = (file for path in self.outputs for file in (path, *path.rglob("*")))
        files = ((file, file.stat()) for file in paths if file.is_file())
        return {file: (status.st_mtime_ns, status.st_ctime_ns) for file, status in files}

    @contextlib.contextmanager
    def _standard_input(self) -> Iterator[IO[bytes]]:
        """Pass this command's input on to the first run, and replay it to the later ones.

        It is not read beforehand, as it may be a pipe that never ends and that the program ignores.
        """
        if self._runs == 1 and sys.stdin is not None and not sys.stdin.isatty():
            reading, writing = os.pipe()
            copies = self._input.open("wb", buffering=0), open(writing, "wb")  # noqa: SIM115
            threading.Thread(target=_pass_on, args=copies, daemon=True).start()
            with open(reading, "rb") as pipe:
                yield pipe
        else:
            self._input.touch()
            with self._input.open("rb") as replayed:
                yield replayed


def environment_of(way: Way) -> dict[str, str]:
    """Return all the environment variables of a program that runs in that way."""
    return {**os.environ, "UORT_DISABLE": "", **way.variables}


def last_lines(file: Path) -> str:
    """Return the end of a text file, indented, to quote in a message."""
    with file.open("rb") as content:
        content.seek(max(0, file.stat().st_size - _LAST_BYTES))
        lines = content.read().decode(errors="replace").splitlines()[-_LAST_LINES:]
    return "".join(f"\n  {line}" for line in lines)


def _pass_on(kept: IO[bytes], pipe: IO[bytes]) -> None:
    with contextlib.suppress(OSError), kept, pipe:
        while chunk := os.read(0, 1 << 16):
            kept.write(chunk)
            pipe.write(chunk)
            pipe.flush()


def _wait(argv: list[str], environment: dict[str, str], streams: Mapping[str, IO[bytes]]) -> int:
    """Run a program, and return its status. If this command is interrupted, end the program."""
    with subprocess.Popen(argv, env=environment, **streams) as process:  # type: ignore[call-overload]
        try:
            return int(process.wait())
        except KeyboardInterrupt:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_SECONDS_TO_END)
            process.kill()
            raise
