import json
import os
from concurrent.futures import ThreadPoolExecutor

import onnxruntime as ort
import pytest

import uort
from tests.support import graphs
from tests.support.scripted import ALPHA
from tests.support.sessions import CPU, OPENVINO, assert_matches_cpu, needs_openvino
from uort._backends.description import Signature
from uort._cache.store import Store
from uort._model import source
from uort._packs.registry import Registry
from uort._sessions import records
from uort._sessions.api import backends_of

pytestmark = needs_openvino


@pytest.fixture
def model(tmp_path):
    return graphs.save(tmp_path, graphs.dense())


def record(model, provider, **changes):
    """Store a winner, as a search would that had timed it so."""
    signature = Signature.of(ort.InferenceSession(model)).to_dict()
    winner = records.TuningRecord(provider, "best", signature=signature, checked=True, **changes)
    records.save(Registry(), Store(), source.identify(model, Store()), winner, {})


def tuned(session):
    return uort.explain(session).provider, uort.explain(session).tuned


def streams(session):
    config = session.get_provider_options()[OPENVINO]["load_config"]
    return json.loads(config)["CPU"]["NUM_STREAMS"]


def test_who_uses_a_record(model):
    record(model, CPU, session={"intra_op_num_threads": 1})
    assert tuned(uort.create_session(model)) == (CPU, "best")
    assert tuned(uort.create_session(model.read_bytes())) == (CPU, "best")
    assert tuned(ort.InferenceSession(model, providers=ort.get_available_providers())) == (
        CPU,
        "best",
    )
    assert tuned(ort.InferenceSession(model, providers=[OPENVINO, CPU])) == (OPENVINO, None)
    assert tuned(ort.InferenceSession(model, providers=[CPU])) == (CPU, None)
    assert tuned(ort.InferenceSession(model, providers=[OPENVINO])) == (OPENVINO, None)
    assert tuned(uort.create_session(model, prefer="openvino")) == (OPENVINO, None)
    explicit = [(OPENVINO, {"device_type": "CPU"}), CPU]
    assert tuned(ort.InferenceSession(model, providers=explicit)) == (OPENVINO, None)


def test_the_callers_options_win(model):
    record(model, OPENVINO, options={"num_streams": 2})
    assert streams(uort.create_session(model)) == "2"
    own = uort.create_session(model, provider_options={"openvino": {"num_streams": 1}})
    assert (streams(own), uort.explain(own).check) == ("1", "pending")


@pytest.mark.parametrize(
    ("provider", "isolate"), [(CPU, False), (OPENVINO, False), (OPENVINO, True)]
)
def test_a_fixed_shape_winner_serves_every_other_shape(model, provider, isolate):
    record(model, provider, shapes=({"x": (3, 64)}, {"x": (5, 64)}))
    session = uort.create_session(model, isolate=isolate)
    assert session.get_inputs()[0].shape == session.get_outputs()[0].shape == ["N", 64]
    for rows in (3, 5, 1, 7, 3):
        assert_matches_cpu(session, model, graphs.rows(rows))
    as_lists = {"x": graphs.rows(3)["x"].tolist()}
    assert (session.run(None, as_lists)[0] == session.run(None, graphs.rows(3))[0]).all()
    assert tuned(session) == (provider, "best")
    if not isolate:
        binding = session.io_binding()
        binding.bind_cpu_input("x", graphs.rows(9)["x"])
        binding.bind_output("y")
        session.run_with_iobinding(binding)
        assert binding.get_outputs()[0].shape() == [9, 64]


def test_a_record_is_set_aside_with_the_reason(model, monkeypatch):
    record(model, CPU)
    other_packs = uort.Environment(packs=[]).create_session(model)
    assert "libraries" in uort.explain(other_packs).notes[0]
    if os.cpu_count() > 1:
        with monkeypatch.context() as patch:
            patch.setenv("OMP_NUM_THREADS", "1")
            assert "other hardware" in uort.explain(uort.create_session(model)).notes[0]
    model.write_bytes(graphs.dense(seed=1))
    explanation = uort.explain(uort.create_session(model))
    assert explanation.tuned is None
    assert "set aside: the model has changed since" in explanation.notes[0]


def test_options_that_serve_a_range_of_shapes_are_left_out_beyond_it(script, model):
    env, bounds = script.env(), ({"x": (2, 64)}, {"x": (8, 64)})
    settings = {
        "options": {"precision": "tf32"},
        "bounds": bounds,
        "bounded_options": ["precision"],
    }
    winner = records.TuningRecord(ALPHA, "one profile", checked=True, **settings)
    records.save(backends_of(env).registry, Store(), source.identify(model, Store()), winner, {})
    script.say(tf32={"run": "error", "only": 9})
    session = env.create_session(model, quiet=True)
    for rows, builds in ((2, 1), (5, 1), (9, 2), (8, 2)):
        assert_matches_cpu(session, model, graphs.rows(rows))
        assert (tuned(session), len(script.events("compile"))) == ((ALPHA, "one profile"), builds)


def test_callers_are_inside_a_tuned_session_at_once(script, model):
    env = script.env()
    backends, winner = backends_of(env), records.TuningRecord(ALPHA, "streams", callers=4)
    records.save(backends.registry, backends.store, source.identify(model, Store()), winner, {})
    session = env.create_session(model, quiet=True)
    session.run(None, graphs.rows())
    script.say(alpha={"run": "meet"})
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: session.run(None, graphs.rows()), range(4)))
    assert (tuned(session), script.pack.meeting.broken) == (
        (ALPHA, "streams, for 4 callers"),
        False,
    )
