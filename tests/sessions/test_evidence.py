"""What settles a check or a timing, and what is checked afterwards."""

import json
import logging
from pathlib import Path

import numpy as np
import onnxruntime as ort
import pytest

import uort
from tests.support import graphs
from tests.support.scripted import ALPHA
from tests.support.sessions import CPU, assert_matches_cpu, on_cpu, outcomes, python, reason
from uort._backends.description import Argument, Signature
from uort._backends.stopwatch import Burst
from uort._cache.verdicts import Evidence
from uort._host import resources
from uort._verify import timing
from uort._verify.evidence import Generated
from uort._verify.schedule import Schedule, Tally

MODEL = graphs.dense()
NO_EVIDENCE = {
    "blank": {"x": np.zeros((3, 64), "f")},
    "blank too": {"x": np.full((3, 64), 0.5, "f").tolist()},
    "empty": graphs.rows(0),
    "generated": Generated(graphs.rows()),
}


@pytest.fixture(autouse=True)
def alpha_alone(monkeypatch):
    monkeypatch.setenv("UORT_PROVIDERS", "alpha")


@pytest.fixture
def chosen(monkeypatch):
    """A provider that is named is not timed."""
    monkeypatch.delenv("UORT_PROVIDERS")


@pytest.mark.parametrize("kind", NO_EVIDENCE)
def test_an_input_that_proves_nothing_settles_nothing(script, chosen, kind):
    script.say(alpha={"seconds": 9})
    session = script.env().create_session(MODEL, quiet=True)
    for _ in range(10):
        session.run(None, NO_EVIDENCE[kind])
    found = uort.explain(session)
    assert (found.check, found.checked_calls, script.events("time")) == ("pending", 0, [])
    assert found.notes[0].startswith(f"Not checked yet: the input was {kind.split()[0]}")
    script.say(alpha={"run": "wrong"})
    for later in (session, script.env().create_session(MODEL, quiet=True)):
        assert_matches_cpu(later, MODEL, graphs.rows())
        assert outcomes(later)["alpha"] == "wrong"


def test_a_mismatch_on_a_blank_input_is_corrected_each_time_and_bans_nobody(script):
    script.say(alpha={"run": "wrong", "only": 3})
    session = script.env().create_session(MODEL, quiet=True)
    for _ in range(5):
        assert_matches_cpu(session, MODEL, NO_EVIDENCE["blank"])
    assert outcomes(session) == {"alpha": "running"}


@pytest.mark.parametrize("new_process", [False, True])
def test_a_new_shape_is_checked_and_a_mismatch_warns_of_earlier_answers(script, new_process):
    script.say(alpha={"run": "wrong", "only": 4})
    session = script.env().create_session(MODEL)
    for _ in range(5):
        session.run(None, graphs.rows(3))
    session = script.env().create_session(MODEL) if new_process else session
    assert uort.explain(session).check == "right"
    with pytest.warns(uort.FallbackWarning, match="earlier answers were not all checked"):
        assert_matches_cpu(session, MODEL, graphs.rows(4))
    assert outcomes(session) == {"alpha": "wrong", "cpu": "running"}


def test_a_provider_that_turns_wrong_on_a_known_shape_is_caught(script):
    session = script.env().create_session(MODEL, quiet=True)
    session.run(None, feed := graphs.rows())
    script.say(alpha={"run": "wrong"})
    assert any(session.run(None, feed) and session.get_providers() == [CPU] for _ in range(10**6))
    found = uort.explain(session)
    assert found.checked_calls == 2 <= found.calls


def simulate(rows, call=1e-3, check=0.1):
    """Which of these calls are checked, and the share of the running time that takes when warm."""
    signature = Signature([Argument("x", "tensor(float)", ["N"])], [], [], None)
    tally, checked, spent = Tally(), [], 0
    schedule = Schedule(signature, Evidence(), tally, warm=False)
    for at, count in enumerate(rows):
        kind = schedule.kind(feed := {"x": np.broadcast_to(0, count)})
        tally.calls += 1
        if schedule.due(feed, None):
            checked.append(at)
            spent += check * (routine := schedule.is_routine(kind))
            schedule.add(kind)
            schedule.charge(check, routine=routine)
        else:
            tally.seconds += call
    return checked, spent / tally.seconds


def test_checks_grow_rarer_and_keep_to_two_percent():
    checked, share = simulate([8] * 100_000)
    assert len(checked) >= 5
    assert (np.diff(checked, 2) >= 0).all()
    assert share <= 0.02
    checked, share = simulate([*np.random.default_rng(0).integers(1000, 3000, 50_000), 20_000])
    assert checked[:4] == list(range(4))
    assert checked[-1] == 50_000  # A size far from the others is always checked.
    assert 0.015 < share < 0.023


@pytest.mark.parametrize(
    ("ratio", "share", "outcome", "rounds"),
    [(0.5, 1, "faster", 1), (2, 1, "slower", 1), (1.2, 1, "slower", 2), (1.02, 1, "faster", 5)],
)
def test_a_timing_stops_as_soon_as_it_is_clear(ratio, share, outcome, rounds):
    found = timing.against_cpu(lambda _: Burst(ratio, ratio, 1), lambda _: Burst(1, 1, share), 0)
    assert (found.outcome, len(found.ratios)) == (outcome, rounds)


def test_a_decoder_whose_shapes_are_always_new_is_checked_seldom():
    checked, _ = simulate(range(20, 276), call=0.02, check=0.03)
    assert len(checked) < 12


@pytest.mark.parametrize("seconds", [0.5, 3])
def test_a_timing_that_others_may_have_starved_of_threads_is_no_evidence(
    script, chosen, monkeypatch, seconds
):
    script.say(on_cpu=True, delta={"seconds": seconds})
    with monkeypatch.context() as patch:
        patch.setattr(resources, "is_busy", lambda: True)
        script.env().create_session(MODEL, quiet=True).run(None, graphs.rows())
    timed = len(script.events("time"))
    script.env().create_session(MODEL, quiet=True).run(None, graphs.rows())
    assert len(script.events("time")) == 2 * timed > 0


def test_one_lucky_round_does_not_keep_a_slower_provider():
    times = iter([0.77, 1.15, 1.16, 1.14, 1.2])
    found = timing.against_cpu(lambda _: Burst(t := next(times), t, 1), lambda _: Burst(1, 1, 1), 0)
    assert (found.outcome, found.ratio) == ("slower", 1.15)


@pytest.mark.parametrize(("ratio", "outcome", "rounds"), [(0.9, "close", 1), (1.1, "slower", 2)])
def test_with_no_time_for_more_rounds_a_losing_provider_goes(monkeypatch, ratio, outcome, rounds):
    monkeypatch.setattr(timing, "_BUDGET", -1)
    found = timing.against_cpu(lambda _: Burst(ratio, ratio, 1), lambda _: Burst(1, 1, 1), 0)
    assert (found.outcome, len(found.ratios)) == (outcome, rounds)


def test_a_busy_machine_decides_nothing_and_those_that_start_together_agree(script, chosen):
    script.say(alpha={"seconds": 1.4}, busy=True)
    first, second = (script.env().create_session(MODEL, quiet=True) for _ in range(2))
    first.run(None, graphs.rows())
    script.say(alpha={"seconds": 1.4})
    second.run(None, graphs.rows())
    assert outcomes(first) == outcomes(second) == {"alpha": "running"}
    later = script.env().create_session(MODEL, quiet=True)
    later.run(None, graphs.rows())
    assert outcomes(later)["alpha"] == "slower"


def test_a_failed_rematch_reaches_the_logger(script, chosen, caplog, cache_dir):
    script.say(**{name: {"seconds": 2} for name in ("alpha", "beta", "gamma")})
    session = script.env().create_session(MODEL, quiet=True)
    session.run(None, graphs.rows(1))

    for engine in cache_dir.glob("compiled/*/engine"):
        engine.write_text("damaged")
    script.say(alpha={"compile": "error"})
    with caplog.at_level(logging.INFO, "uort"):
        assert_matches_cpu(session, MODEL, graphs.rows(9))
    assert outcomes(session) == {"alpha": "failed", "beta": "running"}
    assert f"{ALPHA} is not used: it failed to load the model" in caplog.text
    assert "the compiled model in the cache was set aside: its files are damaged" in caplog.text


def test_a_random_operator_excuses_only_the_outputs_that_it_feeds(script):
    text = "g (float[N] x) => (float[N] y, float[N] r) { y = Neg(x) r = RandomUniformLike(x) }"
    script.say(alpha={"run": "wrong"})
    session = script.env().create_session(graphs.parse(text), quiet=True)
    assert session.run(["y"], {"x": np.float32([1, 2])})[0].tolist() == [-1, -2]
    assert "its output 'y'" in reason(session, ALPHA)


def test_uorts_own_runs_use_up_no_random_numbers_and_stay_out_of_the_profile(
    script, chosen, tmp_path
):
    model = graphs.parse("g (float[N] x) => (float[N] y) { y = RandomUniformLike<seed = 3.0>(x) }")
    options, feed = ort.SessionOptions(), {"x": np.float32([1, 2])}
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    session, stock = script.env().create_session(model, options), ort.InferenceSession(model)
    for _ in range(3):
        assert (session.run(None, feed)[0] == stock.run(None, feed)[0]).all()
    assert script.events("time") == ["alpha", "cpu"]
    events = json.loads(Path(session.end_profiling()).read_text())
    assert sum(event["name"] == "model_run" for event in events) == 3
    assert len(list(tmp_path.glob("profile*"))) == 1


def test_a_death_during_the_cpu_providers_work_is_not_held_against_the_provider(script):
    code = """
        import os, sys, uort
        from tests.support import graphs
        from uort._verify.reference import Reference
        session = uort.Environment(packs=["scripted_pack"]).create_session(graphs.dense())
        Reference.get = lambda _: os.kill(os.getpid(), 15)
        session.run(None, graphs.rows())
    """
    assert python(code, check=False).returncode != 0
    assert outcomes(script.env().create_session(MODEL, quiet=True)) == {"alpha": "running"}


def test_a_short_time_limit_is_not_held_against_the_provider(script):
    hasty = script.env(workers=True, time_limit=0.001).create_session(MODEL, quiet=True)
    assert outcomes(hasty)["alpha"] == "failed"
    patient = script.env(workers=True).create_session(MODEL, quiet=True)
    assert outcomes(patient) == {"alpha": "running"}


@pytest.mark.parametrize("how", ["allocated", "address", "value"])
def test_a_binding_with_host_inputs_is_checked_and_outlives_its_provider(script, how):
    script.say(alpha={"run": "wrong"})
    session = script.env().create_session(MODEL, quiet=True)
    binding, y = session.io_binding(), np.zeros((3, 64), "f")
    if how == "value":
        binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_numpy(y))
    else:
        given = ("cpu", 0, np.float32, y.shape, y.ctypes.data) if how == "address" else ()
        binding.bind_output("y", *given)
    for seed in range(2):
        x = graphs.rows(seed=seed)["x"]
        if how == "address":
            binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
        else:
            binding.bind_cpu_input("x", x)
        session.run_with_iobinding(binding)
        want = on_cpu(MODEL, {"x": x})[0]
        assert (binding.copy_outputs_to_cpu()[0] == want).all()
        assert how == "allocated" or (y == want).all()
    assert outcomes(session)["alpha"] == "wrong"
