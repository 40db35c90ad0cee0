"""The runtime's red log stays off the terminal where UORT handles the failure, and only there."""

import sys

import numpy as np
import onnxruntime
import pytest

import uort
from tests.cli.support import uort as command
from tests.cli.test_exec import execute
from tests.support import graphs
from tests.support.sessions import CPU, OPENVINO, needs_openvino, reason

pytestmark = [needs_openvino, pytest.mark.filterwarnings("ignore::uort.FallbackWarning")]

LOG = "[E:onnxruntime:"
FEED = {"x": np.arange(8, dtype="f").reshape(1, 2, 2, 2)}
# OpenVINO cannot compile the first, and takes the second's input of unknown rank for a scalar.
BROKEN = {
    "to load": "g (float[A, B, C, D] x) => (float[] y) { a = Squeeze(x) y = Softmax(a) }",
    "during a run": "g (float[] x) => (float[] y) { a = GlobalAveragePool(x) y = Relu(a) }",
}
WAYS = {
    "chosen": uort.create_session,
    "preferred": lambda model: uort.create_session(model, prefer="openvino"),
    "worker": lambda model: uort.create_session(model, prefer="openvino", isolate=True),
    "named": lambda model: named(model),
    "errors only": lambda model: named(model, level=3),
    "listed": lambda model: onnxruntime.InferenceSession(
        model, providers=onnxruntime.get_available_providers()
    ),
}
each_failure = pytest.mark.parametrize("when", BROKEN)


def named(model, level=-1, provider=OPENVINO):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = level
    return onnxruntime.InferenceSession(model, options, providers=[provider])


@pytest.fixture
def default_level():
    yield onnxruntime.set_default_logger_severity
    onnxruntime.set_default_logger_severity(2)


@each_failure
@pytest.mark.parametrize("way", WAYS)
def test_a_handled_failure_is_not_logged(capfd, way, when):
    session = WAYS[way](graphs.parse(BROKEN[when]))
    session.run(None, FEED)
    assert f"it failed {when}" in reason(session)
    assert LOG not in "".join(capfd.readouterr())


@each_failure
@pytest.mark.parametrize("whole_process", [False, True])
def test_a_program_that_asked_for_the_log_gets_it(capfd, default_level, when, whole_process):
    default_level(1 if whole_process else 2)
    named(graphs.parse(BROKEN[when]), level=-1 if whole_process else 1).run(None, FEED)
    assert "ov_" in capfd.readouterr().err.partition(LOG)[2]


@pytest.mark.parametrize(("process", "session"), [(2, -1), (4, -1), (2, 4), (4, 3)])
def test_the_programs_own_error_is_logged_as_on_stock(capfd, default_level, process, session):
    text = "g (float[N, K] x) => (float[N, 4] y) { y = MatMul(x, w) }"
    model, logged = graphs.parse(text, w=np.eye(4, dtype="f")), {}
    default_level(process)
    for provider in (CPU, OPENVINO):
        with pytest.raises(Exception, match="dimension mismatch"):
            named(model, session, provider).run(None, graphs.rows(3, 5))
        lines = capfd.readouterr().err.splitlines()
        logged[provider] = [
            line.partition("] ")[2].removesuffix("\x1b[m") for line in lines if LOG in line
        ]
    assert logged[OPENVINO] == logged[CPU]


@pytest.mark.slow
@each_failure
def test_nor_by_a_command_or_in_the_background(capfd, tmp_path, when):
    model = graphs.save(tmp_path, graphs.parse(BROKEN[when]))
    np.savez(tmp_path / "x.npz", **FEED)
    for name, *options in (["run", "--runs=1", "-p", "openvino"], ["tune", "--budget=2"]):
        assert LOG not in "".join(command(capfd, name, model, "-i", tmp_path / "x.npz", *options))
    program = """if True:
        import sys, numpy, onnxruntime, uort
        session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
        while not any(attempt.outcome == "failed" for attempt in uort.explain(session).attempts):
            session.run(None, dict(numpy.load(sys.argv[2])))
    """
    command(capfd, "cache", "clear")
    done = execute("--background", "--", sys.executable, "-c", program, model, tmp_path / "x.npz")
    assert (done.returncode, LOG in done.stderr) == (0, False), done.stderr
