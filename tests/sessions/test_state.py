"""The transitions of a session's state, with no runtime, and then under interleaved threads."""

import ast
import dataclasses
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import uort
from tests.support import graphs
from tests.support.scripted import ALPHA, BETA
from tests.support.sessions import CPU, on_cpu, outcomes
from uort._sessions import state as events
from uort._sessions.active import ActiveProvider
from uort._sessions.explanation import Attempt
from uort._sessions.ladder import Ladder
from uort._sessions.state import State, transition
from uort._verify.monitor import Monitor


def provider(index, **fields):
    return ActiveProvider(index, "spec", "verdict", "backend", "description", **fields)


def passed_over(index, outcome, retime_at=0):
    return events.PassedOver(index, Attempt(f"provider {index}", outcome), retime_at)


def left(active, outcome, **fields):
    return events.Left(active, Attempt(f"provider {active.index}", outcome), **fields)


FIRST, SECOND, LAST = map(provider, range(3))
IN_WORKER = provider(0, quarantined=True)
MINE, YOURS = "my token", "your token"
READY, PENDING = events.Ready(FIRST), [passed_over(0, "pending"), events.Ready(LAST)]
CLAIM = events.Claimed(FIRST, MINE)
PASSED = [READY, CLAIM, events.Released(MINE, settled=True)]

TABLE = {
    "a provider opens": ([READY], "on trial", FIRST, {}),
    "it passes its check": (PASSED, "running", FIRST, {"claim": None}),
    "a check that settles nothing": ([READY, CLAIM, events.Released(MINE)], "on trial", FIRST, {}),
    "the second to claim loses": (
        [READY, CLAIM, events.Claimed(FIRST, YOURS), events.Released(YOURS, settled=True)],
        "on trial",
        FIRST,
        {"claim": MINE},
    ),
    "it is wrong": ([*PASSED, left(FIRST, "wrong")], "between", FIRST, {"next_index": 1}),
    "the next takes over": (
        [READY, left(FIRST, "failed"), events.Ready(SECOND)],
        "on trial",
        SECOND,
        {},
    ),
    "a second thread reports the same failure": (
        [READY, left(FIRST, "failed"), events.Ready(SECOND), left(FIRST, "failed")],
        "on trial",
        SECOND,
        {},
    ),
    "a check of a provider that was left meanwhile settles no other": (
        [
            READY,
            CLAIM,
            left(FIRST, "failed"),
            events.Ready(SECOND),
            events.Released(MINE, True, True),
        ],
        "on trial",
        SECOND,
        {"checked_calls": 1},
    ),
    "a claim on a provider that was left": (
        [READY, left(FIRST, "failed"), events.Ready(SECOND), CLAIM],
        "on trial",
        SECOND,
        {"claim": None},
    ),
    "one that failed carries on if no other opens": (
        [READY, left(FIRST, "failed"), READY],
        "on trial",
        FIRST,
        {"attempts": {}},
    ),
    "one that was wrong never does": (
        [READY, left(FIRST, "wrong"), passed_over(0, "pending"), READY],
        "between",
        FIRST,
        {"pending": []},
    ),
    "the CPU provider stands in": (PENDING, "on trial", LAST, {"pending": [0]}),
    "a promotion": ([*PENDING, READY], "on trial", FIRST, {"pending": []}),
    "a worse provider comes too late": ([READY, events.Ready(LAST)], "on trial", FIRST, {}),
    "a better one that has failed since": (
        [*PENDING, passed_over(0, "failed"), READY],
        "on trial",
        LAST,
        {"pending": []},
    ),
    "late news of the provider in use": (
        [READY, passed_over(0, "failed")],
        "on trial",
        FIRST,
        {"attempts": {}},
    ),
    "a slower one waits for a larger input": (
        [READY, left(FIRST, "slower", retime_at=40), events.Ready(LAST)],
        "on trial",
        LAST,
        {"retime_sizes": {0: 40}},
    ),
    "and comes back": (
        [READY, left(FIRST, "slower", retime_at=40), events.Ready(LAST), events.Outgrown(7), READY],
        "on trial",
        FIRST,
        {"retime_sizes": {}, "timed_since": 7},
    ),
    "quarantine": ([events.Ready(IN_WORKER)], "quarantined", IN_WORKER, {}),
    "its end": (
        [events.Ready(IN_WORKER), events.Cleared(IN_WORKER)],
        "between",
        IN_WORKER,
        {"next_index": 0},
    ),
    "a fork frees the claim": ([READY, CLAIM, events.Forked()], "on trial", FIRST, {"claim": None}),
    "a diversion moves nothing": (
        [*PASSED, events.Diverted("why")],
        "running",
        FIRST,
        {"diverted_calls": 1},
    ),
}


@pytest.mark.parametrize("row", TABLE)
def test_transitions(row):
    happened, phase, active, fields = TABLE[row]
    state = State()
    for event in happened:
        state = transition(state, event)
    assert (state.phase, state.active) == (phase, active)
    assert {name: getattr(state, name) for name in fields} == fields


def test_leaving_a_device_frees_its_session():
    state = transition(transition(State(), READY), left(FIRST, "failed", frees_device=True))
    assert (state.active.index, state.active.has_session) == (0, False)


@pytest.mark.parametrize("seed", range(20))
def test_in_any_order_of_events_a_wrong_provider_is_never_in_use_again(seed):
    rng, state, wrong = random.Random(seed), State(), set()
    for _ in range(300):
        active = rng.choice([FIRST, IN_WORKER, SECOND, LAST])
        outcome = rng.choice(["failed", "slower", "pending", "failed", "slower", "wrong"])
        token = rng.choice([MINE, YOURS])
        event = rng.choice(
            [
                events.Ready(active),
                passed_over(active.index, outcome, 5),
                left(active, outcome),
                events.Claimed(active, token),
                events.Released(token, settled=True),
                events.Cleared(active),
            ]
        )
        before, state = state, transition(state, event)
        wrong |= {index for index, found in state.attempts.items() if found.outcome == "wrong"}
        if state.phase == "between":
            assert state.claim is None
        else:
            assert state.active.index not in wrong | state.attempts.keys()
            assert before.phase == "between" or state.active.index <= before.active.index


def test_one_file_writes_the_state():
    with pytest.raises(dataclasses.FrozenInstanceError):
        State().phase = "running"
    writers = {
        path.name
        for path in Path(uort.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Attribute)
        and node.attr == "current"
        and type(node.ctx) is ast.Store
    }
    assert writers == {"state.py"}


MODEL = graphs.dense()


def hold(monkeypatch, owner, method, when=lambda *_: True):
    """Make the first call of a method wait. Gives the events "it has come" and "it may go on"."""
    reached, release, real = threading.Event(), threading.Event(), getattr(owner, method)

    def held(*args, **kwargs):
        if when(*args) and not reached.is_set():
            reached.set()
            assert release.wait(60)
        return real(*args, **kwargs)

    monkeypatch.setattr(owner, method, held)
    return reached, release


@pytest.mark.parametrize("has_verdict", [False, True])
def test_one_thread_makes_a_due_check_and_no_other_waits(script, monkeypatch, has_verdict):
    session = script.env().create_session(MODEL, prefer="alpha", verify=True, quiet=True)
    if has_verdict:
        session.run(None, graphs.rows(1))
    reached, release = hold(monkeypatch, Monitor, "check")
    with ThreadPoolExecutor(1) as pool:
        checked = pool.submit(session.run, None, graphs.rows(2))
        assert reached.wait(60)
        for rows in (3, 4):
            session.run(None, graphs.rows(rows))
        release.set()
        checked.result()
    found = uort.explain(session)
    if has_verdict:
        assert (found.checked_calls, found.diverted_calls, len(script.events("run"))) == (2, 0, 4)
    else:
        assert (found.checked_calls, found.diverted_calls, len(script.events("run"))) == (1, 2, 1)


def test_an_interrupted_check_is_made_by_the_next_call(script, monkeypatch):
    session = script.env().create_session(MODEL, quiet=True)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setitem(script.pack.strike.__globals__, "strike", lambda _: signal_interrupt())
        session.run(None, graphs.rows())
    session.run(None, graphs.rows())
    assert (outcomes(session), uort.explain(session).check) == ({"alpha": "running"}, "right")


def signal_interrupt():
    raise KeyboardInterrupt


def test_set_providers_outlasts_a_promotion_that_is_under_way(script, monkeypatch):
    earlier = set(threading.enumerate())
    session = script.env().create_session(MODEL, prefer="alpha,cpu", background=True, quiet=True)
    old = session._uort.chain
    reached, release = hold(monkeypatch, events.SessionState, "apply", is_promotion)
    session.run(None, graphs.rows())
    assert reached.wait(60)
    (background,) = (t for t in {*threading.enumerate()} - earlier if t.name == "uort-background")
    session.set_providers([CPU])
    release.set()
    background.join(60)
    assert old.active.spec.provider == ALPHA
    assert (session.get_providers(), outcomes(session)) == ([CPU], {"cpu": "running"})


def is_promotion(_state, event):
    return isinstance(event, events.Ready)


@pytest.mark.parametrize("seed", range(6))
def test_calls_promotions_failures_and_set_providers_in_any_interleaving(script, monkeypatch, seed):
    rng, real = random.Random(seed), Ladder.open

    def open_late(*args, **kwargs):
        threading.Event().wait(rng.random() / 100)
        return real(*args, **kwargs)

    monkeypatch.setattr(Ladder, "open", open_late)
    session = script.env().create_session(MODEL, verify="always", background=True, quiet=True)
    feeds = [graphs.rows(rows, seed=rows) for rows in (1, 3, 40)]
    answers, listed, stop = [on_cpu(MODEL, feed) for feed in feeds], None, threading.Event()

    def keep_calling(routed):
        """Upstream's session is of no use during `set_providers`, so this holds UORT's part."""
        while not stop.is_set():
            for feed, want in zip(feeds, answers, strict=True):
                np.testing.assert_allclose(routed.run(None, feed), want, atol=1e-5)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(3) as pool:
        callers = [pool.submit(keep_calling, session._uort) for _ in range(3)]
        try:
            for _ in range(12):
                faults = [None, None, "error", "wrong", "memory"]
                script.say(**{n: {"run": rng.choice(faults)} for n in ("alpha", "beta", "gamma")})
                np.testing.assert_allclose(session.run(None, feeds[0]), answers[0], atol=1e-5)
                if rng.random() < 0.15:
                    script.say()
                    session.set_providers(listed := rng.choice([[CPU], [BETA, CPU]]))
                    break
        finally:
            stop.set()
            sys.setswitchinterval(interval)
        for caller in callers:
            caller.result()
    assert listed is None or session.get_providers()[0] in listed
    assert list(outcomes(session).values()).count("running") == 1
