import gc
import logging

import onnxruntime
import pytest

import uort
from tests.support import graphs, models
from tests.support.sessions import CPU, OPENVINO, assert_matches_cpu, needs_openvino, outcomes

pytestmark = needs_openvino


@pytest.mark.parametrize("name", ["openvino", "OpenVINO", OPENVINO, OPENVINO.lower(), ["openvino"]])
def test_a_provider_goes_by_any_of_its_names(name):
    session = uort.create_session(graphs.dense(), prefer=name, quiet=True)
    assert isinstance(session, onnxruntime.InferenceSession)
    assert session.get_providers() == [OPENVINO, CPU]
    assert uort.explain(session).nodes == {OPENVINO: 4}


@pytest.mark.parametrize(
    ("name", "feed"),
    [("minilm", models.tokens(2, 16)), ("ocr-recogniser", models.image(1, 3, 48, 320))],
)
def test_real_models_run_on_openvino_and_match_the_cpu_provider(name, feed):
    session = uort.create_session(models.model(name), prefer="openvino", verify=True, quiet=True)
    assert_matches_cpu(session, models.model(name), feed, atol=1e-4)
    assert (uort.explain(session).provider, uort.explain(session).check) == (OPENVINO, "right")


def test_a_model_that_openvino_refuses_falls_back_with_the_reason_and_is_not_offered_again(capfd):
    for _ in range(2):
        capfd.readouterr()
        explanation = uort.explain(uort.create_session(models.model("whisper-decoder")))
        assert explanation.provider == CPU
        assert "Conversion is failed for: If" in str(explanation)
    assert "[E:onnxruntime" not in capfd.readouterr().err


def test_a_session_says_where_it_runs_unless_quiet(capfd, caplog):
    uort.create_session(graphs.dense())
    assert capfd.readouterr().err.startswith(f"uort: the model given as bytes runs on {OPENVINO}")
    with caplog.at_level(logging.INFO, "uort"):
        uort.create_session(graphs.dense(), prefer="mlx", quiet=True)
    assert capfd.readouterr() == ("", "")
    assert "onnxruntime-ep-mlx is not installed" in caplog.text


def test_a_preferred_provider_that_is_missing_gives_one_warning_at_the_callers_line():
    with pytest.warns(uort.FallbackWarning, match="not installed. Fix: .*install") as caught:
        session = uort.create_session(graphs.dense(), prefer=["mlx", "cpu"])
    assert [warning.filename for warning in caught] == [__file__]
    assert session.get_providers() == [CPU]


def test_strict_raises_rather_than_leave_the_preferred_providers(monkeypatch):
    with pytest.raises(uort.ProviderError, match="onnxruntime-ep-mlx is not installed"):
        uort.create_session(graphs.dense(), prefer="mlx", strict=True)
    session = uort.create_session(graphs.dense(), prefer="mlx,openvino", strict=True, quiet=True)
    assert uort.explain(session).provider == OPENVINO
    monkeypatch.setenv("UORT_STRICT", "1")
    with pytest.raises(uort.ProviderError, match="found no NPU device"):
        uort.create_session(graphs.dense(), provider_options={"openvino": {"device_type": "NPU"}})


def test_the_order_can_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("UORT_PROVIDERS", " CPU, openvino")
    assert outcomes(uort.create_session(graphs.dense())) == {"cpu": "running"}
    assert outcomes(uort.create_session(graphs.dense(), prefer="openvino")) == {
        "openvino": "running"
    }
    monkeypatch.setenv("UORT_PROVIDERS", "opnvino")
    with pytest.raises(uort.UsageError, match=r"UORT_PROVIDERS: .*did you mean 'OpenVINO"):
        uort.create_session(graphs.dense())


def test_a_provider_that_got_no_nodes_does_not_count_as_running():
    text = 'words (string[N] x) => (string[M] y) { y = StringNormalizer<locale = "C">(x) }'
    session = uort.create_session(graphs.parse(text), quiet=True, verify=False)
    assert outcomes(session) == {"openvino": "failed", "cpu": "running"}
    assert "took none of the model's nodes" in str(uort.explain(session))


def test_a_program_gets_no_warning_when_uorts_own_pick_is_not_proved_on_its_model(recwarn):
    model = graphs.parse("g (float[2, 2] x) => (float y) { y = Det(x) }")
    session = uort.create_session(model)
    assert outcomes(session) == {"openvino": "failed", "cpu": "running"}
    assert "not proved on Det" in str(uort.explain(session))
    assert not recwarn


def test_an_environment_has_its_own_packs_and_cache(tmp_path):
    env = uort.Environment(packs=[], cache_dir=tmp_path)
    assert OPENVINO not in [state.name for state in env.providers()]
    assert outcomes(env.create_session(graphs.dense())) == {"cpu": "running"}
    assert (tmp_path / "models").exists()
    assert uort.is_available("OPENVINO")
    assert not uort.is_available("mlx")


def test_sessions_outlive_their_environment_and_outputs_their_session():
    session = uort.Environment().create_session(graphs.dense(), prefer="openvino")
    gc.collect()
    y, _ = session.run(None, graphs.rows())
    before = y.copy()
    del session
    gc.collect()
    uort.create_session(graphs.dense(seed=1), prefer="openvino").run(None, graphs.rows(seed=1))
    assert (y == before).all()


def test_explain_describes_a_session_that_uort_left_alone():
    explanation = uort.explain(onnxruntime.InferenceSession(graphs.dense()))
    assert (explanation.provider, explanation.to_dict()["runtime"]["name"]) == (CPU, "stock")
