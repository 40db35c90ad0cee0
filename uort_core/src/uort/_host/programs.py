"""Running another program in this one's place, with its streams, signals and exit status."""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence

_FORWARDED = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGWINCH")


def run(argv: Sequence[str], variables: Mapping[str, str]) -> int:
    """Wait for the program, and return its status: negative if a signal ended it."""
    environment = {**os.environ, **variables}
    if sys.platform == "win32":
        import subprocess

        # The console sends Ctrl-C to the program itself.
        before = {n: signal.signal(n, lambda *_: None) for n in (signal.SIGINT, signal.SIGBREAK)}
        try:
            return subprocess.call(argv, env=environment)
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    watched = {signal.SIGCHLD, *(getattr(signal, name) for name in _FORWARDED)}
    on_child = signal.signal(signal.SIGCHLD, lambda *_: None)  # An ignored signal is never waited.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, watched)
    try:
        ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
        pid = os.posix_spawnp(
            argv[0], list(argv), environment, setsigmask=mask, setsigdef=ignored_by_python
        )
        while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
            if number := _next_to_forward(watched):
                os.kill(pid, number)
        return os.waitstatus_to_exitcode(ended[1])
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        signal.signal(signal.SIGCHLD, on_child)


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """Treat a request to terminate like Ctrl-C, so that clean-up still happens."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    before = {number: signal.signal(number, signal.default_int_handler) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def end_like(status: int) -> int:
    """Die of the signal that ended the program, if one did. Otherwise return the exit status."""
    if status < 0 and sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # The program's core is the one to keep.
        with contextlib.suppress(OSError, ValueError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
        return 128 - status
    return status


def _next_to_forward(watched: set[signal.Signals]) -> int | None:
    """A terminal signals the program itself, which must not get the signal twice."""
    if sys.platform == "linux":
        info = signal.sigtimedwait(watched, 0.5)
        return info.si_signo if info and info.si_pid and info.si_signo != signal.SIGCHLD else None
    if sys.platform == "win32":
        return None
    number = signal.sigwait(watched)
    from_terminal = number in (signal.SIGINT, signal.SIGQUIT, signal.SIGWINCH) and os.isatty(0)
    return None if from_terminal or number == signal.SIGCHLD else number
