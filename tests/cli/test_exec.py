import json
import os
import signal
import subprocess
import sys

import pytest

from tests.cli.support import report
from tests.support import graphs
from tests.support.sessions import OPENVINO, needs_openvino

EXEC = [sys.executable, "-m", "uort", "exec"]
posix = pytest.mark.skipif(os.name != "posix", reason="Windows has no such signals")

PROGRAM = """
import sys, numpy, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
print(session.get_providers()[0])
for rows in (1, 1, 2):
    session.run(None, {"x": numpy.eye(rows, 64).tolist()})  # Lists, as Magika passes.
"""


def execute(*arguments, **options):
    command = [*EXEC, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=180, **options)


def test_arguments_streams_and_the_status_pass_through():
    code = "import sys; print(sys.argv[1:], input()); sys.exit(42)"
    done = execute("--", sys.executable, "-c", code, "--tune", "a b", "$X", "--", input="typed")
    assert (done.returncode, done.stdout) == (42, "['--tune', 'a b', '$X', '--'] typed\n")
    assert "no session was seen" in done.stderr
    assert "that a program carries itself" in done.stderr
    missing = execute("--", "no-such-program")
    assert (missing.returncode, "cannot run no-such-program" in missing.stderr) == (127, True)


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGHUP"])
def test_a_signal_reaches_the_program_and_ends_both_alike(name):
    code = f"import signal as s; s.signal(s.{name}, s.SIG_DFL); print(flush=True); s.pause()"
    with subprocess.Popen(
        [*EXEC, "--", sys.executable, "-c", code], stdout=subprocess.PIPE
    ) as both:
        both.stdout.readline()
        both.send_signal(getattr(signal, name))
        assert both.wait(60) == -getattr(signal, name)
        assert both.stdout.read() == b""


@needs_openvino
def test_uort_chooses_for_a_child_that_hard_codes_cpu_and_tunes_for_its_inputs(tmp_path, capfd):
    model, private = graphs.save(tmp_path, graphs.dense()), tmp_path / "tmp"
    private.mkdir()
    parent = "import subprocess, sys; subprocess.run([sys.executable, '-c', *sys.argv[1:]])"
    program = ["--", sys.executable, "-c", parent, PROGRAM, model]
    done = execute("--tune", "--budget", "2", *program, env={**os.environ, "TMPDIR": str(private)})
    assert (done.returncode, done.stdout) == (0, f"{OPENVINO}\n")
    assert "uort: model.onnx ran on " in done.stderr
    assert "uort: model.onnx is tuned: " in done.stderr
    assert not list(private.iterdir())
    assert len(report(capfd, "cache", "--only", "tuning")["items"]) == 1
    assert "(tuned: " in execute(*program).stderr


def test_a_tolerance_gathers_enough_inputs_to_calibrate_and_to_judge(tmp_path, cache_dir):
    model = graphs.save(tmp_path, graphs.dense())
    calls = "for n in range(40): session.run(None, {'x': numpy.eye(2, 64, n).tolist()})"
    program = ["--", sys.executable, "-c", PROGRAM + calls, model]
    goal = ["--tolerance=0.01", "--metric=cosine", "--metric=of_another_model=top1"]
    done = execute("--tune", "--budget=4", *goal, *program)
    (record,) = cache_dir.glob("tuning/*.json")
    found = json.loads(record.read_text())["report"]
    assert (done.returncode, found["tolerance"], found["metric"][:6]) == (0, 0.01, "cosine")
    assert not [note for note in found["notes"] if "sample" in note or "real" in note]
    assert "add --tune" in execute(*goal, *program).stderr
