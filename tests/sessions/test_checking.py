import shutil

import numpy as np
import onnxruntime
import pytest

import uort
from tests.support import graphs, models
from tests.support.graphs import WRONG_ANSWER, WRONG_FEED
from tests.support.sessions import (
    CPU,
    OPENVINO,
    assert_matches_cpu,
    needs_openvino,
    outcomes,
    reason,
)

pytestmark = needs_openvino


def checked(model, **arguments):
    return uort.create_session(model, prefer="openvino", quiet=True, **{"verify": True} | arguments)


def test_a_wrong_answer_is_caught_corrected_and_remembered():
    session = uort.create_session(graphs.wrong_on_openvino())
    with pytest.warns(uort.FallbackWarning, match="its output 'y' has .* where the CPU provider"):
        assert session.run(None, WRONG_FEED)[0].tolist() == WRONG_ANSWER
    assert session.get_providers() == [CPU]
    later = uort.Environment().create_session(graphs.wrong_on_openvino(), quiet=True)
    assert outcomes(later) == outcomes(session) == {"openvino": "wrong", "cpu": "running"}


def test_always_catches_what_a_first_input_did_not():
    session = checked(graphs.wrong_on_openvino(), verify="always")
    session.run(None, {"x": np.float32([1, 2])})
    assert uort.explain(session).check == "right"
    assert session.run(None, WRONG_FEED)[0].tolist() == WRONG_ANSWER
    assert outcomes(session)["openvino"] == "wrong"


def test_a_strict_session_never_gives_the_wrong_answer():
    session = checked(graphs.wrong_on_openvino(), strict=True)
    for _ in range(2):
        with pytest.raises(uort.ProviderError, match="where the CPU provider has"):
            session.run(None, WRONG_FEED)


def test_a_verdict_holds_only_for_the_same_weights_and_options(tmp_path):
    model = graphs.save_with_external_data(tmp_path, graphs.dense())
    checked(model).run(["h0"], graphs.rows())
    assert uort.explain(checked(model)).check == "right"
    other = checked(model, provider_options={"openvino": {"num_streams": 2}})
    assert uort.explain(other).check == "pending"
    graph = model.read_bytes()
    graphs.save_with_external_data(tmp_path, graphs.dense(seed=1))
    assert model.read_bytes() == graph
    assert uort.explain(checked(model)).check == "pending"


def test_a_slower_provider_is_left_only_if_uort_chose_it(script):
    script.say(openvino={"seconds": 2})
    feed = {"x": np.arange(4, dtype="f")}
    chosen, preferred = uort.create_session(graphs.relu()), checked(graphs.relu())
    for session in (chosen, preferred):
        session.run(None, feed)
    assert outcomes(chosen) == {"openvino": "slower", "cpu": "running"}
    assert outcomes(preferred) == outcomes(checked(graphs.relu())) == {"openvino": "running"}
    assert outcomes(uort.create_session(graphs.relu()))["openvino"] == "slower"


def test_a_provider_that_lost_on_a_small_input_is_timed_again_on_a_larger_one(script, capfd):
    script.say(openvino={"seconds": 2})
    session = uort.create_session(graphs.relu())
    session.run(None, {"x": np.arange(4, dtype="f")})
    capfd.readouterr()
    session.run(None, {"x": np.arange(8, dtype="f")})
    assert capfd.readouterr().err == ""
    script.say(openvino={"seconds": 0.5})
    assert session.run(None, {"x": np.arange(64, dtype="f")})[0].sum() == 2016
    assert f"runs on {OPENVINO}" in capfd.readouterr().err
    assert (
        outcomes(session) == outcomes(uort.create_session(graphs.relu())) == {"openvino": "running"}
    )


def test_large_integers_go_to_the_cpu_provider_and_small_ones_stay():
    session = checked(graphs.doubled())
    for value in (3, 2**40, 2**30 + 1, -(2**40), 5):
        assert session.run(None, {"x": np.array([1, value])})[0].tolist() == [2, 2 * value]
    assert session.run(None, {"x": [2**40]})[0].tolist() == [2**41]
    assert outcomes(session) == {"openvino": "running"}
    assert "the input 'x' needs more" in str(uort.explain(session))


def test_token_ids_are_not_turned_away():
    session = checked(graphs.lookup())
    session.run(None, {"ids": np.array([0, 9, -1])})
    assert (outcomes(session), uort.explain(session).diverted_calls) == ({"openvino": "running"}, 0)


def test_float64_is_not_computed_in_float32():
    session = checked(graphs.parse("g (double[N] x) => (double[N] y) { y = Add(x, x) }"))
    assert session.run(None, {"x": np.array([1 + 2.0**-40])})[0] == 2 + 2.0**-39
    assert reason(session) == "it computes float64 in float32, at the Add node 'y'"


def test_random_operators_raise_no_alarm():
    text = "g (float[N] x) => (float[N] y) { r = RandomUniformLike(x) y = Add(x, r) }"
    session = checked(graphs.parse(text))
    session.run(None, {"x": np.arange(50, dtype="f")})
    assert uort.explain(session).check == "not checkable"
    assert outcomes(session) == {"openvino": "running"}


def test_precision_that_the_caller_asked_for_raises_no_alarm():
    session = checked(graphs.dense(), provider_options={"openvino": {"precision": "BF16"}})
    session.run(None, graphs.rows())
    assert (uort.explain(session).provider, uort.explain(session).check) == (OPENVINO, "right")


def test_a_model_that_cpu_cannot_run_is_not_checkable():
    session = checked(
        graphs.parse("g (int8[N] x) => (int8[N] y) { y = Where(c, x, x) }", c=np.array(True))
    )
    assert session.run(None, {"x": np.int8([3])})[0] == 3
    assert uort.explain(session).check in ("not checkable", "right")


@pytest.mark.parametrize(
    ("name", "feed"),
    [
        ("magika", models.file_bytes()),
        ("silero-vad", models.speech()),
        ("ocr-classifier", models.image(2, 3, 48, 192)),
        ("ocr-detector", models.image(1, 3, 160, 160)),
    ],
)
def test_real_models_are_not_rejected(name, feed):
    if name == "silero-vad" and onnxruntime.__version__.startswith("1.26."):
        pytest.skip("OpenVINO refuses the branches as this release hands them over")
    session = checked(models.model(name))
    session.run(None, feed)
    assert (uort.explain(session).provider, uort.explain(session).check) == (OPENVINO, "right")


@pytest.mark.parametrize("change", ["delete", "replace", "overwrite"])
@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("cache", ["kept", "cleared"])
def test_a_session_keeps_the_model_that_it_loaded(
    script, tmp_path, cache_dir, change, external, cache
):
    save = graphs.save_with_external_data if external else graphs.save
    for folder in (ours := tmp_path / "ours", other := tmp_path / "other"):
        folder.mkdir()
    script.say(alpha={"run": "wrong"})
    session = script.env().create_session(
        save(ours, graphs.dense()), prefer="alpha,cpu", verify=True, quiet=True
    )
    save(other, graphs.dense(seed=1))
    for file in ours.iterdir():
        if change != "overwrite":
            file.unlink()
        if change != "delete":
            with file.open("r+b" if change == "overwrite" else "wb") as target:
                target.write((other / file.name).read_bytes())
    if cache == "cleared":
        shutil.rmtree(cache_dir)
    assert_matches_cpu(session, graphs.dense(), graphs.rows())
    assert outcomes(session) == {"alpha": "wrong", "cpu": "running"}


def test_an_output_that_no_check_has_seen_is_checked_when_it_is_asked_for(script):
    session = script.env().create_session(graphs.dense(), quiet=True)
    session.run(["h0"], graphs.rows())
    script.say(alpha={"run": "wrong"})
    later = script.env().create_session(graphs.dense(), prefer="alpha,cpu", verify=True, quiet=True)
    assert uort.explain(later).check == "right"
    assert_matches_cpu(later, graphs.dense(), graphs.rows())
    assert outcomes(later)["alpha"] == "wrong"
