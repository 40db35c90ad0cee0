import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from uort._worker import channel
from uort._worker.process import Worker

TARGETS = str(Path(__file__).parent / "targets")
sys.path.append(TARGETS)


@pytest.fixture(scope="session", params=["python", "c++"])
def native(request):
    """Runs a test on each channel."""
    if request.param == "c++" and not channel.NATIVE:
        pytest.skip("the core was installed without its C++ module")
    return request.param == "c++"


@pytest.fixture(scope="module")
def shared(native):
    """A worker for the tests that leave it as they found it."""
    with Worker("service:Service", native=native) as worker:
        yield worker


@pytest.fixture
def worker(native):
    with Worker("service:Service", native=native, quiet=True) as worker:
        yield worker


@pytest.fixture
def program(native, tmp_path):
    """Starts a script, with no `__main__` guard, in which `start()` makes a worker."""
    started = []

    def launch(body, **options):
        script = tmp_path / "program.py"
        script.write_text(
            "import functools, os, signal, sys, threading, time\n"
            f"sys.path.append({TARGETS!r})\n"
            "from uort._worker.process import Worker, WorkerDied\n"
            f"start = functools.partial(Worker, 'service:Service', native={native})\n"
            + textwrap.dedent(body)
        )
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(
            [sys.executable, "-u", script],
            cwd=tmp_path,
            text=True,
            start_new_session=os.name != "nt",
            **pipes | options,
        )
        started.append(process)
        return process

    yield launch
    for process in started:
        with process:
            process.kill()
