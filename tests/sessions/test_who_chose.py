"""What a provider is held to depends on who chose it, and only `verify=False` leaves it bare."""

import dataclasses

import numpy as np
import onnxruntime as ort
import pytest

import uort
from tests.support import graphs
from tests.support.scripted import ALPHA, BETA, GAMMA
from tests.support.sessions import (
    CPU,
    OPENVINO,
    assert_matches_cpu,
    needs_openvino,
    outcomes,
    reason,
)
from uort._cache.store import Store
from uort._guards.limits import InputGuard
from uort._model import source
from uort._sessions import api, records

MODEL = graphs.dense()
REMAINDER = graphs.parse("g (int64[1] a, int64[1] b) => (int64[1] y) { y = Mod(a, b) }")
DATE = {"a": np.int64([20261225]), "b": np.int64([1000])}


def through_options(choose):
    def create(model):
        choose(options := ort.SessionOptions())
        return ort.InferenceSession(model, options)

    return create


def openvino_device():
    return next(device for device in ort.get_ep_devices() if device.ep_name == OPENVINO)


def pick_openvino(devices, *_):
    return [next(device for device in devices if device.ep_name == OPENVINO)]


WAYS = {
    "prefer": lambda model: uort.create_session(model, prefer="openvino", quiet=True),
    "a list": lambda model: ort.InferenceSession(model, providers=[OPENVINO, CPU]),
    "add_provider": through_options(lambda options: options.add_provider(OPENVINO, {})),
    "a device": through_options(lambda o: o.add_provider_for_devices([openvino_device()], {})),
    "a policy": through_options(lambda o: o.set_provider_selection_policy_delegate(pick_openvino)),
}


@needs_openvino
@pytest.mark.parametrize("way", WAYS)
def test_a_named_provider_is_guarded_and_compared(way):
    session = WAYS[way](REMAINDER)
    assert session.run(None, {"a": np.int64([7]), "b": np.int64([4])})[0] == 3
    assert session.run(None, DATE)[0] == 225
    found = uort.explain(session)
    assert (found.provider, found.check, found.diverted_calls) == (OPENVINO, "right", 1)


@needs_openvino
@pytest.mark.parametrize("way", ["argument", "variable"])
def test_turning_verification_off_gives_the_bare_provider(monkeypatch, way):
    if way == "variable":
        monkeypatch.setenv("UORT_VERIFY", "0")
        session = ort.InferenceSession(REMAINDER, providers=[OPENVINO])
    else:
        session = uort.create_session(REMAINDER, prefer="openvino", verify=False, quiet=True)
    assert (session.run(None, DATE)[0], uort.explain(session).check) == (224, "off")


def test_a_named_provider_that_is_on_record_as_wrong_is_not_used(script):
    script.say(alpha={"run": "wrong"})
    script.env().create_session(MODEL, quiet=True).run(None, graphs.rows())
    script.install()
    with pytest.warns(uort.FallbackWarning, match=f"{ALPHA} is not used: its output"):
        assert ort.InferenceSession(MODEL, providers=[ALPHA]).get_providers() == [CPU]


def test_upstreams_own_provider_is_compared_only_where_uort_chose_it(script, monkeypatch):
    own = tuple(dataclasses.replace(each, upstream=True) for each in script.pack.PROVIDERS)
    monkeypatch.setattr(script.pack, "PROVIDERS", own)
    offered = script.install()
    lists = {"off": [GAMMA], "pending": [name for name in offered if name == GAMMA]}
    for check, providers in lists.items():
        session = ort.InferenceSession(graphs.doubled(), providers=providers)
        assert uort.explain(session).check == check
        session.run(None, {"x": np.int64([2**40])})
        assert uort.explain(session).diverted_calls == 1


@pytest.mark.parametrize(
    ("take", "expected"),
    [
        (lambda names: names, {"alpha": "failed", "beta": "running"}),
        (lambda names: names[:1], {"alpha": "failed", "cpu": "running"}),
        (lambda names: names[1:], {"beta": "running"}),
        (lambda names: [*(n for n in names if n == GAMMA), CPU], {"gamma": "running"}),
    ],
    ids=["all", "the first", "a slice", "a filter"],
)
@pytest.mark.filterwarnings("ignore::uort.FallbackWarning")
def test_uort_chooses_only_among_the_names_that_a_program_took(script, take, expected):
    script.say(alpha={"compile": "error"})
    assert outcomes(ort.InferenceSession(MODEL, providers=take(script.install()))) == expected


@needs_openvino
@pytest.mark.parametrize(("taken", "outcome"), [(True, "slower"), (False, "running")])
def test_a_name_that_was_taken_may_be_left_for_speed_and_one_that_was_written_is_not(
    script, taken, outcome
):
    script.say(openvino={"seconds": 3})
    first = ort.get_available_providers()[0]
    assert first == OPENVINO
    session = ort.InferenceSession(MODEL, providers=[first if taken else OPENVINO])
    session.run(None, graphs.rows())
    assert outcomes(session)["openvino"] == outcome


@pytest.mark.parametrize(
    ("create", "precision"),
    [
        (lambda offered: uort.create_session(MODEL, quiet=True), "float16"),
        (lambda offered: uort.create_session(MODEL, prefer="beta", quiet=True), "float32"),
        (lambda offered: ort.InferenceSession(MODEL, providers=offered), "float32"),
        (lambda offered: ort.InferenceSession(MODEL, providers=[BETA, CPU]), "float32"),
    ],
    ids=["create_session", "prefer", "get_available_providers", "a list"],
)
def test_reduced_precision_reaches_only_a_program_that_asked(script, create, precision):
    offered, accuracy = script.install(), {"": ("max", 0.01)}
    winner = records.TuningRecord(BETA, "float16", {"precision": "float16"}, accuracy=accuracy)
    registry = api.backends_of(None).registry
    records.save(registry, Store(), source.identify(MODEL, Store()), winner, {})
    found = uort.explain(create(offered))
    assert found.precision == precision
    assert (records.FOR_THOSE_WHO_ASK in found.notes) == (precision == "float32")


@needs_openvino
@pytest.mark.parametrize("method", ["add_initializer", "add_external_initializers"])
def test_weights_from_the_options_are_used(tmp_path, method):
    options, zeros = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(np.zeros((64, 64), "f"))
    getattr(options, method)(*(("w1", zeros) if method == "add_initializer" else (["w1"], [zeros])))
    model = graphs.save_with_external_data(tmp_path, MODEL)
    session = uort.create_session(model, options, prefer="openvino", quiet=True)
    assert not session.run(["y"], graphs.rows())[0].any()


@pytest.mark.parametrize(("on_cpu", "outcome"), [(True, "wrong"), (False, "running")])
def test_a_provider_on_the_processor_that_never_agrees_is_left(script, on_cpu, outcome):
    model = graphs.parse("g (float[N] a, float[N] b) => (float[N] y) { y = Sub(a, b) }")
    script.say(alpha={"noise": 0.01})
    given = {"prefer": "alpha,cpu", "provider_options": {"alpha": {"on_cpu": on_cpu}}}
    session = script.env().create_session(model, quiet=True, **given)
    for step in range(3):
        b = np.arange(20, dtype="f") + 20000
        assert_matches_cpu(session, model, {"a": b + np.float32(0.5 + step), "b": b})
    assert outcomes(session)["alpha"] == outcome
    assert not on_cpu or "it differed on each of 3 inputs" in reason(session, ALPHA)


@pytest.mark.parametrize(("listed", "is_upstream"), [(True, True), (True, False), (False, True)])
def test_a_check_raises_the_cpu_providers_error_only_where_stock_would(
    script, monkeypatch, tmp_path, listed, is_upstream
):
    """CUDA answers an index that is out of range, where the CPU provider raises."""
    header = "g (float[2] x, int64[1] i) => (float[1] y)"
    strict = graphs.parse(header + "{ y = Gather(x, i) }")
    (tmp_path / "lenient.onnx").write_bytes(graphs.parse(header + "{ y = ReduceMin(x) }"))
    providers = [dataclasses.replace(each, upstream=is_upstream) for each in script.pack.PROVIDERS]
    monkeypatch.setattr(script.pack, "PROVIDERS", tuple(providers))
    script.say(alpha={"model": str(tmp_path / "lenient.onnx")})
    names, feed = script.install(), {"x": np.float32([1, 2]), "i": np.int64([7])}
    session = ort.InferenceSession(strict, None, names) if listed else uort.create_session(strict)
    if listed and is_upstream:
        assert session.run(None, feed)[0] == 1
        assert uort.explain(session).check == "not checkable"
    else:
        with pytest.raises(Exception, match="out of data bounds"):
            session.run(None, feed)
    assert outcomes(session) == {"alpha": "running"}


def test_a_diverted_call_is_measured_by_its_guard_once(script, monkeypatch):
    measured, real = [], InputGuard.check
    monkeypatch.setattr(InputGuard, "check", lambda *given: measured.append(1) or real(*given))
    session = script.env().create_session(graphs.doubled(), prefer="gamma", quiet=True)
    session.run(None, {"x": np.int64([1, 2])})
    for _ in range(3):
        measured.clear()
        assert session.run(None, {"x": np.int64([1, 2**40])})[0].tolist() == [2, 2**41]
        assert len(measured) == 1
