"""By default UORT spends on a provider on the processor only what the model's running time repays.

Each call counts as one second here, whatever it really took.
"""

import contextlib
import gc
import itertools
import os
import threading
import types

import numpy as np
import onnxruntime as ort
import psutil
import pytest

import uort
from tests.sessions.test_background import until
from tests.support import graphs
from tests.support.sessions import CPU, assert_matches_cpu, needs_openvino, outcomes, reason
from uort._backends import faults
from uort._backends.remote import Remote
from uort._cache import digests, locks
from uort._cache.store import Store
from uort._host import resources
from uort._sessions import background, ladder, routed, router, routes, usage
from uort._sessions.rehearsal import Rehearsal
from uort._verify.reference import Reference
from uort._worker import process
from uort._worker.launch import ChildProcess

MODEL, DELTA = graphs.dense(), "DeltaExecutionProvider"
WORTH_PREPARING = 4
"""The calls after which the model has run twice as long as preparing it is expected to take."""


@pytest.fixture(autouse=True)
def _by_default(monkeypatch, script):
    monkeypatch.delenv("UORT_BACKGROUND")
    calls_take(monkeypatch, 1)
    script.say(on_cpu=True)
    yield
    gc.collect()
    until(lambda: not background_threads())


@pytest.fixture(autouse=True)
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


def test_a_new_model_costs_no_thread_and_no_compiling_and_says_why(script):
    session = program(script, WORTH_PREPARING - 1, workers=True)
    assert outcomes(session) == {"delta": "pending", "cpu": "running"}
    assert "once this session has run for 3.0 s" in reason(session, DELTA)
    assert (background_threads(), script.events("compile")) == ([], [])


@needs_openvino
def test_a_model_that_a_provider_is_not_proved_on_is_looked_into_only_once():
    model = graphs.parse("g (float[2, 2] x) => (float y) { y = Det(x) }")
    first = uort.create_session(model, quiet=True, background=True)
    assert settled(first) == {"openvino": "failed", "cpu": "running"}
    later = uort.create_session(model, quiet=True)
    assert outcomes(later) == {"openvino": "failed", "cpu": "running"}
    assert "not proved on Det" in reason(later)


def test_a_model_that_runs_long_enough_moves_over_with_no_work_in_the_program(script):
    session = program(script, WORTH_PREPARING, workers=True)
    assert settled(session) == {"delta": "running"}
    assert_matches_cpu(session, MODEL, graphs.rows())
    assert uort.explain(session).check == "right"
    assert script.events("compile", here=True) == script.events("time", here=True) == []
    assert outcomes(program(script, 0, workers=True)) == {"delta": "running"}


def test_the_time_of_all_runs_counts(script):
    for _ in range(WORTH_PREPARING - 1):
        program(script, 1)
    assert script.events("compile") == []
    assert settled(program(script, 1)) == {"delta": "running"}


def test_runs_too_short_to_repay_loading_never_move_however_many_they_are(script, monkeypatch):
    calls_take(monkeypatch, 0.1)
    for _ in range(40):
        program(script, 2)
    assert script.events("compile") == []


def test_a_known_model_whose_runs_have_become_short_loads_its_winner_only_if_one_goes_on(
    script, monkeypatch
):
    assert settled(program(script, WORTH_PREPARING)) == {"delta": "running"}
    for _ in range(5):
        program(script, 0)
    session, timed = program(script, 0), script.events("time")
    assert "it will be loaded in the background once" in reason(session, DELTA)
    session.run(None, graphs.rows())
    assert (settled(session), script.events("time")) == ({"delta": "running"}, timed)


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


def test_a_model_with_long_calls_is_rehearsed_on_a_single_input(script, monkeypatch):
    counts, examine, is_offered_more = [], Rehearsal.examine, threading.Event()

    def count(self, feeds):
        is_offered_more.wait()
        counts.append(len(feeds))
        return examine(self, feeds)

    monkeypatch.setattr(Rehearsal, "examine", count)
    session = program(script, WORTH_PREPARING + 3)
    is_offered_more.set()
    assert (settled(session), counts) == ({"delta": "running"}, [1])


def test_a_session_that_ends_during_the_test_convolution_costs_no_other_its_provider(
    script, monkeypatch
):
    env, run = script.env(workers=True), Remote.run

    def run_after_closing(*arguments):
        monkeypatch.setattr(Remote, "run", run)
        uort.close(first)
        return run(*arguments)

    monkeypatch.setattr(Remote, "run", run_after_closing)
    first, second = (env.create_session(MODEL, quiet=True) for _ in range(2))
    for seed in range(WORTH_PREPARING):
        first.run(None, graphs.rows(seed=seed))
    until(lambda: not background_threads())
    for seed in range(WORTH_PREPARING):
        second.run(None, graphs.rows(seed=seed))
    assert settled(second) == {"delta": "running"}


@pytest.mark.parametrize("seconds", [1.3, 0.96])
def test_a_provider_with_no_clear_gain_is_not_used_and_is_not_tried_again(script, seconds):
    script.say(on_cpu=True, delta={"seconds": seconds})
    assert settled(program(script, WORTH_PREPARING)) == {"delta": "slower", "cpu": "running"}
    timed = script.events("time")
    assert outcomes(program(script, 30)) == {"delta": "slower", "cpu": "running"}
    assert script.events("time") == timed


def test_a_much_larger_input_earns_another_try_once_that_is_repaid_too(script):
    script.say(on_cpu=True, delta={"seconds": 2})
    settled(program(script, WORTH_PREPARING))
    script.say(on_cpu=True)
    timed = script.events("time")
    assert outcomes(program(script, 2, rows=40))["delta"] == "pending"
    assert script.events("time") == timed
    assert settled(program(script, 4 * WORTH_PREPARING, rows=40)) == {"delta": "running"}


def test_a_wrong_provider_never_answers(script):
    script.say(on_cpu=True, delta={"run": "wrong"})
    session = program(script, WORTH_PREPARING, workers=True)
    assert settled(session) == {"delta": "wrong", "cpu": "running"}
    assert script.events("run", here=True) == []


@pytest.mark.parametrize("why", ["blank inputs", "little memory"])
def test_nothing_begins(script, monkeypatch, why):
    monkeypatch.setattr(faults, "memory_is_short", lambda _: why == "little memory")
    session = program(script, 0)
    for _ in range(50):
        session.run(None, {"x": graphs.rows()["x"] * (why != "blank inputs")})
    assert (background_threads(), outcomes(session)["delta"]) == ([], "pending")


def test_a_cache_that_cannot_be_written_does_not_keep_a_session_from_moving(script, cache_dir):
    env = script.env(workers=True, cache_dir=os.devnull)
    session = env.create_session(MODEL, quiet=True)
    for _ in range(WORTH_PREPARING):
        session.run(None, graphs.rows())
    assert settled(session) == {"delta": "running"}
    assert uort.explain(session).check == "right"


@pytest.mark.parametrize(
    "waited_for", [{"prefer": "delta"}, {"background": False}, {"strict": True}]
)
def test_what_the_program_asks_for_is_waited_for(script, waited_for):
    session = script.env().create_session(MODEL, quiet=True, **waited_for)
    assert outcomes(session) == {"delta": "running"}


def test_a_gpu_is_waited_for_but_is_timed_again_in_the_background(script):
    script.say(**{name: {"seconds": 2} for name in ("alpha", "beta", "gamma")})
    session = program(script, 0)
    assert outcomes(session) == {"alpha": "running"}
    session.run(None, graphs.rows(1))
    script.say(alpha={"compile": 0})
    with pytest.MonkeyPatch.context() as patch:
        opened_on = []
        real = ladder.Ladder.open

        def open_and_note(*arguments):
            opened_on.append(threading.current_thread().name)
            return real(*arguments)

        patch.setattr(ladder.Ladder, "open", open_and_note)
        session.run(None, graphs.rows(40))
        assert settled(session) == {"alpha": "running"}
    assert set(opened_on) == {"uort-background"}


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


def test_the_cpu_providers_own_compile_cache_is_filled_only_for_a_model_that_comes_back(
    script, cache_dir
):
    program(script, 1)
    assert not (cache_dir / "compiled").exists()
    program(script, 1)
    assert list(cache_dir.glob("compiled/*.json"))


def test_a_small_known_model_answers_on_the_cpu_provider_while_its_winner_loads(
    script, monkeypatch
):
    calls_take(monkeypatch, 0.05)
    assert settled(program(script, 20 * WORTH_PREPARING)) == {"delta": "running"}
    session, timed = program(script, 0), script.events("time")
    assert "loaded in the background after the next call" in reason(session, DELTA)
    session.run(None, graphs.rows())
    assert (settled(session), script.events("time")) == ({"delta": "running"}, timed)


@pytest.mark.parametrize(("seconds", "runs"), [(1, 0), (0.05, 1)])
def test_only_a_model_with_short_calls_is_warmed_up_beside_the_program(
    script, monkeypatch, seconds, runs
):
    calls_take(monkeypatch, seconds)
    session = program(script, 0, workers=True)
    while not background_threads():
        session.run(None, graphs.rows())
    assert settled(session) == {"delta": "running"}
    assert len(script.events("run", here=True)) == runs


@pytest.mark.parametrize("chosen", [None, "5"])
def test_the_cpu_providers_threads_spin_only_briefly_beside_another_provider(script, chosen):
    options, key = ort.SessionOptions(), "session.intra_op.spin_duration_us"
    if chosen:
        options.add_session_config_entry(key, chosen)
    script.env().create_session(MODEL, prefer="delta", quiet=True)
    session = script.env().create_session(MODEL, options, prefer="cpu", quiet=True)
    used = session._uort.chain.active.backend.stock.get_session_options()
    assert used.get_session_config_entry(key) == (chosen or "1000")
