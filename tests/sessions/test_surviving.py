import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import psutil
import pytest

import uort
from tests.support import graphs
from tests.support.sessions import (
    CPU,
    OPENVINO,
    assert_matches_cpu,
    evaluate,
    needs_openvino,
    outcomes,
    python,
    reason,
)

pytestmark = needs_openvino

START = """
import uort
from tests.support import graphs
env = uort.Environment(packs=["faulty_pack"])
session = env.create_session(
    graphs.dense(), prefer="openvino", provider_options={"openvino": {"fault": "crash"}}, quiet=True
)
pid_at_first = uort.explain(session).worker_pid
session.run(None, graphs.rows())
result = [str(uort.explain(session)), bool(pid_at_first), bool(uort.explain(session).worker_pid)]
"""


# OpenVINO compiles this, and then fails on the tensor's having no elements.
EMPTY = graphs.parse("empty (float[2, 0] x) => (float[2, 0] y) { y = LogSoftmax(x) }")
NOTHING = {"x": np.ones((2, 0), "f")}


def test_a_failure_during_a_run_steps_down_once_for_all_threads():
    session = onnxruntime.InferenceSession(EMPTY, providers=[OPENVINO, CPU])
    assert session.get_providers() == [OPENVINO, CPU]
    start = threading.Barrier(8)

    def call(_):
        start.wait()
        return [session.run(None, NOTHING)[0].shape for _ in range(20)]

    with pytest.warns(uort.FallbackWarning, match="failed during a run") as caught:
        shapes = list(ThreadPoolExecutor(8).map(call, range(8)))
    assert (len(caught), shapes) == (1, [[(2, 0)] * 20] * 8)
    assert session.get_providers() == [CPU]


def test_a_session_with_fallback_disabled_raises():
    session = onnxruntime.InferenceSession(EMPTY, providers=[OPENVINO, CPU])
    session.disable_fallback()
    with pytest.raises(Exception, match="OpenVINO"):
        session.run(None, NOTHING)
    assert session.get_providers() == [OPENVINO, CPU]


@pytest.mark.parametrize(("fault", "why"), [("crash", "worker process"), ("hang", "time limit")])
def test_a_provider_is_proved_in_a_child_before_this_process_touches_it(
    faulty, monkeypatch, tmp_path, fault, why
):
    monkeypatch.setenv("FAULT", fault)
    monkeypatch.setenv("FAULT_LOG", str(tmp_path / "log"))
    for _ in range(2):
        session = faulty(time_limit=3).create_session(graphs.dense(), quiet=True)
        assert outcomes(session) == {"openvino": "failed", "cpu": "running"}
        assert why in reason(session)
    (only,) = (tmp_path / "log").read_text().split()
    assert int(only) != os.getpid()


def test_after_a_death_one_start_keeps_away_and_the_next_tries_in_a_worker():
    assert python(START, check=False).returncode != 0
    explanation, *_ = evaluate(START)
    assert "an earlier process died while it was compiling this model" in explanation
    explanation, *in_worker = evaluate(START, env={"FAULT_CURED": "1"})
    assert explanation.startswith(f"Runs on {OPENVINO}")
    assert in_worker == [True, False]


def test_a_provider_that_keeps_crashing_takes_down_only_the_first_process():
    assert python(START, check=False).returncode != 0
    for _ in range(3):
        assert evaluate(START)[0].startswith(f"Runs on {CPU}")


def test_a_killed_worker_is_replaced_on_the_same_provider():
    session = uort.create_session(graphs.dense(), prefer="openvino", isolate=True)
    pids = []
    for _ in range(2):
        pids.append(uort.explain(session).worker_pid)
        psutil.Process(pids[-1]).kill()
        assert_matches_cpu(session, graphs.dense(), graphs.rows())
    assert len({*pids, uort.explain(session).worker_pid, os.getpid()}) == 4
    assert outcomes(session) == {"openvino": "running"}


@pytest.mark.parametrize("fault", ["crash", "hang"])
def test_an_isolated_session_tries_twice_and_then_the_next_provider(faulty, fault):
    with pytest.warns(uort.FallbackWarning, match="worker process"):
        session = faulty(time_limit=3 if fault == "hang" else 60).create_session(
            graphs.dense(), provider_options={"openvino": {"fault": fault}}, isolate=True
        )
    assert outcomes(session) == {"openvino": "crashed", "cpu": "running"}
    assert_matches_cpu(session, graphs.dense(), graphs.rows())
