"""Scripted programs for the tests of what UORT spends. Each call counts as one second."""

import gc
import itertools
import threading

import pytest

import uort
from tests.sessions.test_background import until
from tests.support import graphs
from tests.support.sessions import assert_matches_cpu, outcomes
from uort._sessions import routed, router, routes
from uort._worker import process
from uort._worker.launch import ChildProcess

MODEL, DELTA = graphs.dense(), "DeltaExecutionProvider"
WORTH_PREPARING = 4
"""The calls after which the model has run twice as long as preparing it is expected to take."""


@pytest.fixture
def by_default(monkeypatch, script):
    """Has UORT spend as it does by default, on a scripted provider on the processor."""
    monkeypatch.delenv("UORT_BACKGROUND")
    calls_take(monkeypatch, 1)
    script.say(on_cpu=True)
    yield
    gc.collect()
    until(lambda: not background_threads())


@pytest.fixture
def priorities(monkeypatch):
    """The priority asked for each worker. All get the normal one, so that none can starve."""
    asked = []

    def start(link, far, setup, *rest):
        asked.append(setup["priority"])
        return ChildProcess(link, far, setup | {"priority": "normal"}, *rest)

    monkeypatch.setattr(process, "ChildProcess", start)
    monkeypatch.setattr(process, "_IDLE_GRACE", 2)
    return asked


def calls_take(monkeypatch, seconds):
    monkeypatch.setattr(routes, "perf_counter", lambda: 0)
    monkeypatch.setattr(router, "perf_counter", lambda: seconds)
    monkeypatch.setattr(routed, "perf_counter", itertools.cycle([0, seconds]).__next__)


def background_threads():
    return [thread for thread in threading.enumerate() if thread.name == "uort-background"]


def program(script, calls, *, workers=False, rows=3, model=MODEL):
    session = script.env(workers=workers).create_session(model, quiet=True)
    for seed in range(calls):
        assert_matches_cpu(session, model, graphs.rows(rows, seed=seed))
    return session


def settled(session):
    until(lambda: not uort.explain(session).pending)
    return outcomes(session)
