"""The fallback chain, over the scripted provider."""

import gc
import logging
import warnings

import numpy as np
import onnxruntime as ort
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import uort
from tests.support import graphs
from tests.support.scripted import ALPHA, BETA, GAMMA
from tests.support.sessions import CPU, assert_matches_cpu, on_cpu, outcomes, reason
from uort._backends import compiling, local

MODEL = graphs.dense()
STATIC = graphs.parse("g (float[2] x) => (float[2] y) { y = Neg(x) }")


def test_a_session_steps_down_as_often_as_it_must_and_logs_each_step(script, caplog):
    script.say(alpha={"compile": "error"}, beta={"run": "error"}, gamma={"run": "wrong"})
    with caplog.at_level(logging.INFO, "uort"):
        session = script.env().create_session(MODEL, quiet=True)
        for _ in range(2):
            assert_matches_cpu(session, MODEL, graphs.rows())
    steps = {"alpha": "failed", "beta": "failed", "gamma": "wrong"}
    assert outcomes(session) == steps | {"cpu": "running"}
    logged = [record.attempt for record in caplog.records if hasattr(record, "attempt")]
    assert [attempt["outcome"] for attempt in logged] == list(steps.values())
    places = [r.explanation["provider"] for r in caplog.records if hasattr(r, "explanation")]
    assert places == [BETA, GAMMA, CPU]


def test_the_first_copy_on_a_device_is_freed_before_the_next_is_made(script):
    script.say(alpha={"run": "error"}, beta={"run": "wrong"})
    gc.collect()
    session = script.env().create_session(MODEL, quiet=True)
    for _ in range(2):
        assert_matches_cpu(session, MODEL, graphs.rows())
    assert script.events("compile") == ["alpha 0", "beta 0", "gamma 0"]


def test_a_failed_build_is_made_once_and_remembered(script, monkeypatch):
    monkeypatch.setattr(compiling, "_A_QUICK_FAILURE", -1)
    script.say(alpha={"compile": "error"})
    for _ in range(2):
        session = script.env().create_session(MODEL, quiet=True)
        assert reason(session, ALPHA) == "it failed to load the model: it broke"
    assert [event.split()[0] for event in script.events("compile")].count("alpha") == 1


def test_too_little_memory_to_compile_is_not_remembered(script):
    script.say(alpha={"compile": "memory"})
    assert outcomes(script.env().create_session(MODEL, quiet=True))["alpha"] == "failed"
    script.say()
    assert outcomes(script.env().create_session(MODEL, quiet=True)) == {"alpha": "running"}


def test_out_of_memory_costs_one_call_where_uort_chose(script):
    script.say(alpha={"run": "memory", "only": 9})
    session = script.env().create_session(MODEL)
    with pytest.warns(
        uort.FallbackWarning, match="could not run one call, so the CPU .* no room on the GPU"
    ):
        assert_matches_cpu(session, MODEL, graphs.rows(9))
    assert_matches_cpu(session, MODEL, graphs.rows(3))
    assert (outcomes(session), uort.explain(session).diverted_calls) == ({"alpha": "running"}, 1)


@pytest.mark.parametrize("whole_list", [False, True])
def test_out_of_memory_reaches_a_program_that_wrote_a_list(script, whole_list):
    script.say(alpha={"run": "memory", "only": 9})
    everything = script.install()
    session = ort.InferenceSession(MODEL, providers=everything if whole_list else [ALPHA, CPU])
    with pytest.raises(RuntimeError, match="no room on the GPU"):
        session.run(None, graphs.rows(9))
    assert_matches_cpu(session, MODEL, graphs.rows(4))
    assert outcomes(session) == {"alpha": "running"}


def test_a_lost_device_is_never_called_again_by_any_session(script):
    env = script.env()
    sessions = [env.create_session(MODEL, prefer=["beta", "cpu"], quiet=True) for _ in range(2)]
    script.say(beta={"run": "lost"})
    for session in (*sessions, *sessions):
        assert_matches_cpu(session, MODEL, graphs.rows())
        assert reason(session, BETA) == "the GPU is gone"
    assert script.events("run") == ["beta 3"]
    assert (
        outcomes(env.create_session(MODEL, prefer=["beta", "cpu"], quiet=True))["beta"] == "failed"
    )


def test_a_list_that_starts_with_a_gpu_is_not_left_for_speed_and_warns_if_it_is_left(script):
    script.say(alpha={"seconds": 9})
    session = ort.InferenceSession(MODEL, providers=script.install())
    session.run(None, graphs.rows())
    assert (outcomes(session), uort.explain(session).check) == ({"alpha": "running"}, "right")
    script.say(alpha={"run": "error"}, beta={"seconds": 9})
    with pytest.warns(uort.FallbackWarning, match=f"{ALPHA} is not used: it failed during a run"):
        session.run(None, graphs.rows())
    assert outcomes(session) == {"alpha": "failed", "beta": "running"}


def test_a_provider_that_was_given_options_goes_first_and_shares_its_device(script):
    script.say(beta={"compile": "error"})
    given = {"beta": {"device_id": 1, "limit": 5}}
    session = script.env().create_session(MODEL, provider_options=given, quiet=True)
    assert list(outcomes(session).items()) == [("beta", "failed"), ("alpha", "running")]
    assert session.get_provider_options()[ALPHA] == {"device_id": "1"}


@pytest.mark.parametrize(
    ("model", "leaves", "winner"),
    [(STATIC, False, GAMMA), (STATIC, True, BETA), (MODEL, False, BETA)],
)
def test_a_static_rank_holds_for_a_static_model_that_is_taken_whole(script, model, leaves, winner):
    script.say(alpha={"compile": "error"}, gamma={"leaves": leaves})
    assert script.env().create_session(model, quiet=True).get_providers()[0] == winner
    named = script.env().create_session(model, prefer="gamma", quiet=True)
    assert named.get_providers()[0] == GAMMA


def test_an_address_is_in_no_key_and_reaches_no_worker(script):
    for stream in (1234, 5678):
        given = {"alpha": {"stream": stream}}
        session = script.env().create_session(MODEL, provider_options=given, quiet=True)
        assert session.get_provider_options()[ALPHA] == {"stream": str(stream)}
    assert len(script.events("compile")) == 1
    with pytest.raises(uort.UsageError, match="the option stream cannot be used"):
        script.env(workers=True).create_session(MODEL, provider_options=given, isolate=True)


FAULTS = st.sampled_from([None, None, "error", "memory", "lost", "wrong"])
PARTS = st.fixed_dictionaries(
    {"run": FAULTS, "compile": st.sampled_from([0, 0, 0, "error", "memory"])},
    optional={"seconds": st.just(3), "noise": st.just(1e-6), "only": st.sampled_from([1, 40])},
)
SCRIPTS = st.fixed_dictionaries({"alpha": PARTS, "beta": PARTS, "gamma": PARTS})
CALLS = st.sampled_from([1, 3, 40, "blank", "empty", "misshapen"])


@settings(derandomize=True, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck))
@given(SCRIPTS, st.lists(st.one_of(CALLS, CALLS, SCRIPTS), max_size=12), st.booleans())
def test_any_sequence_of_calls_and_faults_gives_the_cpu_providers_answers(
    script, tmp_path_factory, first, steps, always
):
    local._lost_devices.clear()
    script.say(**first)
    env = script.env(cache_dir=tmp_path_factory.mktemp("cache"))
    session = env.create_session(MODEL, verify="always" if always else None, quiet=True)
    calls, for_good = 0, set()
    for step in steps:
        if isinstance(step, dict):
            # Between its checks, a provider that turns wrong goes unnoticed.
            script.say(**{n: p for n, p in step.items() if always or p["run"] != "wrong"})
            continue
        calls += 1
        if step == "misshapen":
            with pytest.raises(uort.InputError):
                session.run(None, graphs.rows(width=5))
            continue
        rows = {"blank": 2, "empty": 0}.get(step, step)
        feed = {"x": graphs.rows(rows, seed=calls)["x"] * np.float32(step != "blank")}
        with warnings.catch_warnings(action="error"):
            got = session.run(None, feed)
        np.testing.assert_allclose(got, on_cpu(MODEL, feed), atol=1e-5)
        found = outcomes(session)
        assert list(found.values()).count("running") == 1
        assert session.get_providers()[0] == uort.explain(session).attempts[-1].provider
        assert all(found[name] != "running" for name in for_good)
        for_good |= {name for name, outcome in found.items() if outcome in ("wrong", "failed")}
    assert uort.explain(session).calls == calls
