"""Background work gives way to the program, until it is overdue and a first call waits for it."""

import contextlib
import types

import psutil
import pytest

import uort
from tests.sessions.test_background import until
from tests.support import graphs
from tests.support.sessions import assert_matches_cpu, outcomes, reason
from tests.support.spending import (
    DELTA,
    MODEL,
    WORTH_PREPARING,
    program,
    settled,
)
from uort._cache import digests, locks
from uort._cache.store import Store
from uort._host import resources
from uort._sessions import background, usage

pytestmark = pytest.mark.usefixtures("by_default", "priorities")


def cut_short_three_times(script, calls=WORTH_PREPARING):
    """Run a program that ends while its provider compiles, until the work is overdue."""
    script.say(on_cpu=True, delta={"compile": 600})
    before = set(psutil.Process().children())
    for attempt in (1, 2, 3):
        session = program(script, calls, workers=True)
        until(lambda n=attempt: len(script.events("compile")) == n)
        (worker,) = set(psutil.Process().children()) - before
        session._uort.chain.ladder.usage.save()  # The calls since the last milestone.
        uort.close(session)
        assert not worker.is_running()
    script.say(on_cpu=True)


def test_a_program_that_always_ends_before_the_work_does_arrives_all_the_same(script, priorities):
    cut_short_three_times(script)
    session = program(script, 0, workers=True)
    assert "the first call will wait for it" in reason(session, DELTA)
    assert_matches_cpu(session, MODEL, graphs.rows())
    assert outcomes(session) == {"delta": "running"}
    assert priorities == ["idle", "idle", "low", "low", "normal"]  # The first is the probe's.
    assert script.events("compile", here=True) == script.events("time", here=True) == []
    assert outcomes(program(script, 0, workers=True)) == {"delta": "running"}


def test_overdue_work_is_not_void_on_a_busy_machine(script, monkeypatch):
    cut_short_three_times(script)
    monkeypatch.setattr(resources, "is_busy", lambda: True)
    program(script, 1, workers=True)
    assert outcomes(program(script, 0, workers=True)) == {"delta": "running"}


def test_a_blank_first_call_waits_only_for_overdue_compiling(script):
    cut_short_three_times(script)
    session = program(script, 0, workers=True)
    session.run(None, {"x": 0 * graphs.rows()["x"]})
    assert (len(script.events("compile")), outcomes(session)["delta"]) == (4, "pending")
    session.run(None, graphs.rows())
    assert settled(session) == {"delta": "running"}


def test_overdue_work_is_not_waited_for_while_another_process_has_the_turn(script, priorities):
    cut_short_three_times(script)
    with locks.if_free(Store(), "running", digests.of_value("rehearsal")):
        session = program(script, 1, workers=True)
        assert outcomes(session)["delta"] == "pending"
    assert (settled(session), priorities[-1]) == ({"delta": "running"}, "low")


def test_runs_too_short_to_finish_a_step_at_low_priority_give_only_idle_time(
    script, monkeypatch, priorities
):
    monkeypatch.setattr(usage, "load_seconds", lambda _: 2)
    cut_short_three_times(script, calls=19)
    assert set(priorities) == {"idle"}


def test_work_gets_only_idle_time_until_that_has_proved_too_little(script, monkeypatch, priorities):
    deadlines = []

    @contextlib.contextmanager
    def meanwhile(seconds, action, *, repeat):
        deadlines.append(action)
        yield

    own = types.SimpleNamespace(meanwhile=meanwhile, try_thread=background.timers.try_thread)
    monkeypatch.setattr(background, "timers", own)
    script.say(on_cpu=True, delta={"compile": 600})
    session = program(script, WORTH_PREPARING, workers=True)
    until(lambda: script.events("compile"))
    script.say(on_cpu=True)
    deadlines[0]()
    assert settled(session) == {"delta": "running"}
    assert (priorities, len(deadlines)) == (["idle", "idle", "low"], 1)


def test_work_that_the_program_asked_for_gets_more_than_idle_time(script, monkeypatch, priorities):
    monkeypatch.setenv("UORT_BACKGROUND", "1")
    assert settled(program(script, 1, workers=True)) == {"delta": "running"}
    assert set(priorities) == {"low"}
