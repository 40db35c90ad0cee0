"""By default UORT spends on a provider on the processor only what the model's running time repays.

Each call counts as one second here, whatever it really took.
"""

import os
import threading

import onnxruntime as ort
import pytest

import uort
from tests.sessions.test_background import until
from tests.support import graphs
from tests.support.sessions import assert_matches_cpu, needs_openvino, outcomes, reason
from tests.support.spending import (
    DELTA,
    MODEL,
    WORTH_PREPARING,
    background_threads,
    calls_take,
    program,
    settled,
)
from uort._backends import faults
from uort._backends.remote import Remote
from uort._sessions import ladder
from uort._sessions.rehearsal import Rehearsal

pytestmark = pytest.mark.usefixtures("by_default", "priorities")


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
