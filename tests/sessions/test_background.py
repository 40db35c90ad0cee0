"""Answering at once, and moving to a better provider later."""

import gc
import os
import threading
import time

import onnxruntime
import psutil
import pytest

import uort
from tests.support import graphs
from tests.support.scripted import ALPHA, BETA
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

MODEL = graphs.dense()
START = """
import os, sys, time, uort
from tests.sessions.test_background import *
env = uort.Environment(packs=["scripted_pack"])
session = env.create_session(MODEL, prefer="alpha,cpu", verify=True, background=True, quiet=True)
"""


def start(script, prefer="alpha,cpu", **settings):
    env = script.env(workers=True, **settings)
    return env.create_session(MODEL, prefer=prefer, verify=True, background=True, quiet=True)


def until(condition):
    deadline = time.monotonic() + 150
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def serve(session):
    """Call it until nothing is pending."""
    until(
        lambda: (
            assert_matches_cpu(session, MODEL, graphs.rows()) or not uort.explain(session).pending
        )
    )
    return session


def unsealed(cache_dir):
    """Whatever in the cache is neither a record, a lock, nor the folder that a record names."""
    others = (path for path in cache_dir.glob("*/*") if path.suffix not in (".json", ".lock"))
    return [path for path in others if not (path.is_dir() and path.with_suffix(".json").exists())]


def test_threads_lose_no_call_across_the_move_and_the_next_start_needs_none(script):
    script.say(alpha={"compile": 1})
    session, failures = start(script), []
    found = uort.explain(session)
    assert (found.provider, found.pending) == (CPU, (ALPHA,))
    assert f"{ALPHA} is pending" in str(found)
    threading.excepthook, before = failures.append, threading.excepthook
    callers = [threading.Thread(target=serve, args=[session]) for _ in range(4)]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, callers))
    threading.excepthook = before
    found = uort.explain(session)
    assert (failures, found.provider, found.check, found.worker_pid) == ([], ALPHA, "right", None)
    assert session.get_providers()[0] == ALPHA
    assert (script.events("compile", here=False), script.events("compile", here=True)) == (
        ["alpha 0"],
        [],
    )
    assert outcomes(start(script)) == {"alpha": "running"}


def test_another_device_stands_in_for_a_slow_build_until_the_session_is_dropped(script, cache_dir):
    script.say(alpha={"compile": 600})
    before, session = set(psutil.Process().children()), start(script, prefer=None)
    assert_matches_cpu(session, MODEL, graphs.rows())
    assert outcomes(session) == {"alpha": "pending", "beta": "running"}
    until(lambda: script.events("compile", here=False))
    (worker,) = set(psutil.Process().children()) - before
    assert worker.nice() != psutil.Process().nice() or psutil.Process().nice() == 19
    del session
    gc.collect()
    until(lambda: not worker.is_running())
    assert unsealed(cache_dir) == []
    assert outcomes(start(script, prefer=None))["alpha"] == "pending"


@pytest.mark.parametrize(
    ("part", "outcome", "why"),
    [
        ({"compile": "crash"}, "crashed", "worker process"),
        ({"compile": "error"}, "failed", "it broke"),
        ({"run": "wrong"}, "wrong", "where the CPU provider has"),
    ],
)
def test_what_goes_wrong_in_the_background_never_reaches_the_program(script, part, outcome, why):
    script.say(alpha=part)
    session = serve(start(script))
    assert outcomes(session) == {"alpha": outcome, "cpu": "running"}
    assert why in reason(session, ALPHA)
    assert script.events("compile", here=True) == script.events("run", here=True) == []


@pytest.mark.slow
def test_a_hung_compile_ends_at_the_time_limit(script):
    script.say(alpha={"compile": 600})
    assert "time limit" in reason(serve(start(script, time_limit=5)), ALPHA)


def test_a_slower_provider_is_passed_for_the_next(script):
    script.say(alpha={"seconds": 3})
    assert outcomes(serve(start(script, prefer=None))) == {"alpha": "slower", "beta": "running"}


def test_a_timing_that_the_programs_own_calls_disturbed_holds_up_no_call(script):
    script.say(alpha={"seconds": 3}, busy=True)
    session = serve(start(script, prefer=None))
    for _ in range(5):
        assert_matches_cpu(session, MODEL, graphs.rows())
    assert outcomes(session) == {"alpha": "running"}
    assert "alpha" not in script.events("time", here=True)
    assert "Not timed: the machine was busy with other work" in uort.explain(session).notes


def test_a_program_that_exits_early_is_not_held_up_and_leaves_nothing_half_made(script, cache_dir):
    script.say(alpha={"compile": 600})
    code = "session.run(None, graphs.rows()); until(lambda: os.path.exists(sys.argv[1]))"
    assert python(START + code, f"{script.path}.log").stderr == ""
    assert unsealed(cache_dir) == []
    script.say()
    assert outcomes(serve(start(script))) == {"alpha": "running"}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_forked_children_move_over_too_and_compile_once_between_them(script):
    code = """
children = []
for _ in range(2):
    if (child := os.fork()) == 0:
        sys.exit(uort.explain(serve(session)).provider != ALPHA)
    children.append(child)
result = [os.waitpid(child, 0)[1] for child in children], uort.explain(serve(session)).provider
"""
    assert evaluate(START + code) == [[0, 0], ALPHA]
    assert len(script.events("compile")) == 1


def test_a_program_that_binds_memory_gets_its_device_at_once(script):
    session = start(script, prefer="beta,cpu")
    session.io_binding()
    assert outcomes(session) == {"beta": "running"}
    assert session.get_providers()[0] == BETA


@needs_openvino
def test_unmodified_code_moves_to_openvino(monkeypatch):
    monkeypatch.setenv("UORT_BACKGROUND", "1")
    session = onnxruntime.InferenceSession(MODEL, providers=[OPENVINO, CPU])
    assert session.get_providers() == [CPU]
    assert serve(session).get_providers() == [OPENVINO, CPU]


@needs_openvino
def test_a_model_that_only_the_better_provider_can_load_waits_for_it(tmp_path):
    options = onnxruntime.SessionOptions()
    options.add_provider(OPENVINO, {})
    compiler = onnxruntime.ModelCompiler(options, MODEL, embed_compiled_data_into_model=True)
    compiler.compile_to_file(tmp_path / "compiled.onnx")
    session = uort.create_session(tmp_path / "compiled.onnx", background=True, quiet=True)
    assert (outcomes(session), uort.explain(session).pending) == ({"openvino": "running"}, ())
    assert_matches_cpu(session, MODEL, graphs.rows())


def test_a_profiled_session_is_not_split_between_providers(script, tmp_path):
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    session = script.env().create_session(MODEL, options, background=True, quiet=True)
    assert outcomes(session) == {"alpha": "running"}
