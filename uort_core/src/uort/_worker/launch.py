"""Starts a worker's process, and relays its output."""

import collections
import contextlib
import json
import os
import subprocess
import sys
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from pathlib import Path

import numpy

from uort._host import ipc, system
from uort._worker import FROZEN_MARKER, SETUP_VARIABLE, child
from uort._worker.errors import WorkerDied

# The path travels in a variable of our own: an embedded Python ignores PYTHONPATH.
_PATH_VARIABLE = "UORT_WORKER_PATH"
_BOOTSTRAP = (
    f"import os, sys; sys.path[:] = os.environ.pop('{_PATH_VARIABLE}').split(chr(10)); "
    "from uort._worker import child; child.main()"
)
# A worker does no algebra with numpy, which would start a thread for every processor.
_DEFAULTS = {"OPENBLAS_NUM_THREADS": "1"}
_FLAGS = {
    "-I": "isolated",
    "-E": "ignore_environment",
    "-s": "no_user_site",
    "-S": "no_site",
    "-B": "dont_write_bytecode",
}


def command() -> tuple[list[str], dict[str, str]]:
    """Return the command line that starts a worker, and the variables that it needs."""
    if getattr(sys, "frozen", False):
        if not child.hooked:  # The app would run again, and start a worker of its own, and so on.
            raise WorkerDied("this frozen app cannot start a worker", "freeze it with PyInstaller")
        return [sys.executable, FROZEN_MARKER], {"PYINSTALLER_RESET_ENVIRONMENT": "0"}
    python, variables = ipc.interpreter(_python())
    flags = [flag for flag, name in _FLAGS.items() if getattr(sys.flags, name)]
    variables[_PATH_VARIABLE] = "\n".join(search_path())
    return [python, "-P", *flags, "-c", _BOOTSTRAP], variables


def _python() -> str:
    """Find Python's program. Where it is embedded, as in uWSGI, `sys.executable` is the host."""
    if os.path.basename(sys.executable or "").lower().startswith("python"):
        return sys.executable
    for prefix in (sys.exec_prefix, sys.base_exec_prefix):
        for name in ipc.PYTHON_NAMES:
            if os.path.isfile(python := os.path.join(prefix, name)):
                return python
    if sys.executable and sys.orig_argv:  # It was started as a Python, whatever its name.
        return sys.executable
    raise WorkerDied(f"a worker could not start: there is no Python program in {sys.exec_prefix}")


def search_path() -> list[str]:
    """Return `sys.path` for a worker, less the working folder unless UORT is installed there."""
    uort = Path(__file__).absolute().parents[1]
    homes = [uort.parent, Path(numpy.__file__).parents[1], Path(sys.base_prefix)]
    homes += [folder.parent for folder in uort.parents if folder.name == "onnxruntime"]  # A bundle.
    try:
        here = os.path.realpath(os.getcwd())
    except OSError:  # It has been deleted, so relative entries lead nowhere.
        here = ""
    entries = [e for e in sys.path if isinstance(e, str) and (here or os.path.isabs(e))]
    if here not in map(os.path.realpath, homes):
        entries = [entry for entry in entries if os.path.realpath(entry) != here]
    return list(dict.fromkeys(map(os.path.abspath, [*entries, str(uort.parent)])))


class ChildProcess:
    """A running worker, and the thread that starts it, relays its output and reaps it.

    Linux ties a child's life to the thread that started it, so that must be this one.
    """

    def __init__(
        self,
        link: ipc.Link,
        far: ipc.Link,
        setup: Mapping[str, object],
        env: Mapping[str, str],
        quiet: bool,
    ) -> None:
        argv, variables = command()
        variables[SETUP_VARIABLE] = json.dumps({**setup, "handles": far.handles()})
        environment = {**_DEFAULTS, **os.environ, **env, **variables}
        started: Future[subprocess.Popen[bytes]] = Future()
        self._tail: collections.deque[int] = collections.deque(maxlen=2000)

        def run() -> None:
            try:
                process = link.spawn(
                    far,
                    argv,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    bufsize=0,
                )
            except BaseException as error:
                started.set_exception(error)
                return
            started.set_result(process)
            with process:
                self._relay(process, quiet)

        self._thread = threading.Thread(target=run, name="uort-worker", daemon=True)
        self._thread.start()
        self.process = started.result()

    def wait(self, timeout: float) -> bool:
        """Wait up to that many seconds, and say whether the process has ended."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(timeout)
        return self.process.returncode is not None

    def last_output(self) -> str:
        """Return the last few lines that the ended process wrote."""
        self._thread.join(0.5)
        lines = bytes(self._tail.copy()).decode(errors="replace").strip().splitlines()
        return system.printable("\n".join(lines[-5:]))

    def _relay(self, process: "subprocess.Popen[bytes]", quiet: bool) -> None:
        assert process.stdout is not None
        # In a program started with no standard error, descriptor 2 is some file that it opened.
        quiet = quiet or sys.__stderr__ is None
        while output := process.stdout.read(65536):
            self._tail.extend(output[-2000:])
            with contextlib.suppress(OSError):
                while output and not quiet:
                    output = output[os.write(2, output) :]
