"""No call waits for a model to load on another thread, nor fails for want of that thread."""

import threading

import numpy as np
import pytest

import uort
from tests.sessions.test_background import until
from tests.support import graphs
from tests.support.sessions import CPU, assert_matches_cpu
from tests.support.spending import (
    MODEL,
    WORTH_PREPARING,
    program,
    settled,
)
from uort._sessions import ladder
from uort._verify.reference import Reference

pytestmark = pytest.mark.usefixtures("by_default", "priorities")


@pytest.fixture
def loads(monkeypatch):
    """Makes every model slow to load, and lists the threads on which the CPU session is."""
    monkeypatch.setattr(ladder, "load_seconds", lambda _: 9)
    threads, real = [], Reference._create

    def create(self, **how):
        threads.append(threading.current_thread().name)
        return real(self, **how)

    monkeypatch.setattr(Reference, "_create", create)
    return threads


def test_no_check_waits_for_the_cpu_session_to_load(script, loads):
    settled(program(script, WORTH_PREPARING))
    session = program(script, 0)
    loads.clear()
    until(lambda: session.run(None, graphs.rows(500)) and uort.explain(session).checked_calls)
    assert set(loads) == {"uort-reference"}


def test_the_cpu_session_is_ready_before_a_call_is_diverted(script, loads):
    def named():
        return script.env().create_session(graphs.doubled(), prefer="delta", quiet=True)

    named().run(None, {"x": np.int64([1, 2])})
    session = named()
    loads.clear()
    until(lambda: session.run(None, {"x": np.int64([1, 2])}) and loads)
    assert session.run(None, {"x": np.int64([1, 2**40])})[0].tolist() == [2, 2**41]
    assert loads == ["uort-reference"]


def test_no_call_waits_for_the_next_provider_while_the_cpu_session_can_answer(
    script, loads, monkeypatch
):
    script.say(on_cpu=True, delta={"run": "wrong"})
    session, release = (
        script.env().create_session(MODEL, prefer="delta", quiet=True),
        threading.Event(),
    )
    real = ladder.Ladder.open
    monkeypatch.setattr(ladder.Ladder, "open", lambda *given: release.wait(60) and real(*given))
    for seed in range(3):
        assert_matches_cpu(session, MODEL, graphs.rows(seed=seed))
    assert len(script.events("run")) == 1
    release.set()
    until(lambda: session.get_providers() == [CPU])


@pytest.mark.parametrize("asked", [{}, {"prefer": "delta"}])
def test_calls_are_answered_where_no_thread_can_be_started(script, monkeypatch, asked):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    script.say(on_cpu=True, delta={"run": "wrong"})
    monkeypatch.setattr(threading.Thread, "start", refuse)
    monkeypatch.setattr(ladder, "load_seconds", lambda _: 9)
    session = script.env().create_session(MODEL, quiet=True, **asked)
    for seed in range(WORTH_PREPARING + 1):
        assert_matches_cpu(session, MODEL, graphs.rows(seed=seed))
