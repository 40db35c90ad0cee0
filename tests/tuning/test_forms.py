"""Quantised forms, made by the real tools. Only the timings are scripted."""

import contextlib
import importlib.util
import json
import shutil

import numpy as np
import onnxruntime as ort
import pytest

import uort
from tests.cli.support import report
from tests.cli.support import uort as command
from tests.support import graphs
from tests.support.scripted import ALPHA, BETA
from tests.support.sessions import CPU, OPENVINO, assert_matches_cpu, needs_openvino, on_cpu
from uort._backends.options import Options
from uort._model import source
from uort._model.handle import ModelHandle
from uort._packs.contract import Candidate, Workload
from uort._sessions import api as sessions_api
from uort._sessions import records
from uort._sessions.api import backends_of
from uort._tuning import api
from uort._tuning.forms import Forms
from uort._tuning.job import Goal
from uort._tuning.samples import Samples
from uort._tuning.trials import Trial, TrialFailed
from uort._verify.evidence import Generated

SAMPLES = [graphs.rows(8, seed=seed) for seed in range(16)]
UNSEEN = graphs.rows(8, seed=99)
FASTER = {"MatMulInteger": {"seconds": 0.2}}
REPORT = {"winner": {"label": "dynamic int8", "speedup": 2}}
COSINE = {"tolerance": 0.01, "metric": "cosine"}


def error(outputs, model):
    pairs = zip(outputs, on_cpu(model, UNSEEN), strict=True)
    return max(np.linalg.norm(got - want) / np.linalg.norm(want) for got, want in pairs)


def tune(script, model, samples=SAMPLES, providers="cpu", **goal):
    env = script.env(workers=True)
    return uort.tune(model, samples, env=env, providers=providers, budget=600, **goal)


@pytest.fixture
def model(tmp_path):
    return graphs.save(tmp_path, graphs.dense())


@pytest.fixture
def job(model):
    return api.job_for(model, lambda _: SAMPLES, Goal(**COSINE), Options(), backends_of(None))


@pytest.fixture
def forms(job):
    made = Forms(job)
    yield made
    made.close()


@pytest.fixture(scope="module")
def dynamic(tmp_path_factory):
    from onnxruntime import quantization

    folder = tmp_path_factory.mktemp("dynamic")
    quantization.quantize_dynamic(graphs.save(folder, graphs.dense()), folder / "int8.onnx")
    return folder / "int8.onnx"


@pytest.fixture
def stored(job, dynamic):
    """Store a record whose winner is a form, as a search would."""

    def store(provider=CPU, bound=0.01):
        backends, model = job.backends, job.base.model
        found = source.identify(dynamic, backends.store)
        winner = records.TuningRecord(
            provider,
            "dynamic int8",
            accuracy={"": ("cosine", bound)},
            form="dynamic int8",
            model=ModelHandle(found, backends.store),
        )
        records.save(backends.registry, backends.store, model.original, winner, REPORT)

    return store


def test_the_fastest_form_within_the_tolerance_wins_and_is_exported(
    script, model, tmp_path, capfd, monkeypatch
):
    script.say(**FASTER)
    env, before = script.env(workers=True), model.read_bytes()
    monkeypatch.setattr(sessions_api, "default_environment", lambda: env)
    (tmp_path / "samples").mkdir()
    for number, feed in enumerate(SAMPLES):
        np.savez(tmp_path / "samples" / f"{number}.npz", **feed)
    goal = ["--tolerance=0.01", "--metric=cosine", "--budget=600", "-p", "cpu"]
    found = report(
        capfd, "tune", model, "-i", tmp_path / "samples", *goal, "-o", tmp_path / "a.onnx"
    )
    assert (found["winner"]["label"], found["notes"]) == ("dynamic int8", [])
    errors = {row["label"]: row["error"] for row in found["rows"]}
    assert all(0 < errors[form] < 0.01 for form in ("dynamic int8", "8-bit weights", "static int8"))
    assert model.read_bytes() == before

    session = env.create_session(model, quiet=True)
    outputs, told = session.run(None, UNSEEN), uort.explain(session)
    assert (told.tuned, told.precision, told.check) == ("dynamic int8", "int8", "right")
    assert 1e-4 < error(outputs, model) < 0.1
    np.testing.assert_array_equal(on_cpu(tmp_path / "a.onnx", UNSEEN), outputs)
    assert uort.explain(env.create_session(tmp_path / "a.onnx")).precision == "int8"
    settings = json.loads((tmp_path / "a.json").read_text())
    assert (settings["format"], settings["provider"], settings["form"]) == (1, CPU, "dynamic int8")


def fragile():
    """Four layers. One huge value in the last one's input leaves int8 no steps for the others."""
    rng = np.random.default_rng(0)
    weights = {f"w{i}": rng.normal(0, 1 / 8, (64, 64)).astype("f") for i in range(4)}
    weights["w3"][0] = 0
    nodes = "".join(f"m{i} = MatMul(h{i}, w{i}) h{i + 1} = Tanh(m{i}) " for i in range(3))
    nodes = nodes.replace("h0", "x") + "big = Add(h3, outlier) y = MatMul(big, w3)"
    text = f"g (float[N, 64] x) => (float[N, 64] y) {{ {nodes} }}"
    return graphs.parse(text, outlier=np.eye(1, 64, dtype="f") * 100, **weights)


def test_a_form_that_misses_comes_back_with_its_worst_layer_in_float(script):
    script.say(**FASTER)
    result = tune(script, fragile(), **COSINE)
    (whole,) = (row for row in result.rows if row.label == "dynamic int8")
    assert (whole.error > 0.01, whole.speedup) == (True, 5)
    assert "over the tolerance" in whole.reason
    assert result.winner.label == "dynamic int8 but for 1 of 4 layers"


@pytest.mark.parametrize(
    "form", ["dynamic int8", "8-bit weights", "static int8", "NNCF int8", "float16 model"]
)
def test_every_tool_leaves_the_named_layers_alone(tmp_path, form):
    model = graphs.save(tmp_path, graphs.dense(layers=8))
    job = api.job_for(model, lambda _: SAMPLES, Goal(**COSINE), Options(), backends_of(None))
    forms, idea = Forms(job), Candidate(label=form, form=form)
    try:
        whole = forms.make(idea, 300).original.source
        refined = forms.refined(idea, {0: 0.01}, 300)
        part = forms.make(refined, 300).original.source
        assert 0 < error(on_cpu(part, UNSEEN), model) < error(on_cpu(whole, UNSEEN), model)
    finally:
        forms.close()


@pytest.mark.parametrize("form", ["dynamic int8", "static int8", "NNCF int8"])
def test_int8_products_do_not_overflow_on_this_processor(form):
    weights = np.random.default_rng(0).uniform(0.9, 1, (64, 64)).astype("f")
    model = graphs.parse("g (float[N, 64] x) => (float[N, 64] y) { y = MatMul(x, w) }", w=weights)
    feeds = [{"x": weights[row : row + 8]} for row in range(4)]
    job = api.job_for(model, lambda _: feeds, Goal(**COSINE), Options(), backends_of(None))
    with contextlib.closing(Forms(job)) as forms:
        made = forms.make(Candidate(label=form, form=form), 300).original.source
        np.testing.assert_allclose(on_cpu(made, feeds[0]), on_cpu(model, feeds[0]), rtol=0.02)


def test_a_gpu_provider_is_offered_a_float16_model(script, job, forms):
    job.backends = backends_of(script.env(workers=True))
    baseline = Trial(job, CPU)
    try:
        baseline.start(60, None)
        idea = Candidate(label="float16 model", form="float16 model")
        trial = Trial(job, ALPHA, (idea,), baseline)
        trial.start(60, forms.make(idea, 60))
        workload = Workload(shapes=(), dynamic=True, cpus=2, reduced_precision=True)
        assert idea in trial.candidates(workload)
        trial.stop()
        assert (0 < trial.row.error < 1e-4, trial.row.reason) == (True, "")
    finally:
        baseline.stop()


def test_a_reduced_set_up_that_crawls_does_not_get_every_sample(script, job):
    script.say(float16={"run": 1})
    job.backends = backends_of(script.env(workers=True))
    baseline, idea = Trial(job, CPU), Candidate(label="half", options={"precision": "float16"})
    try:
        baseline.start(60, None)
        with pytest.raises(TrialFailed, match="too slow to run every sample"):
            Trial(job, BETA, (idea,), baseline).start(5, None)
    finally:
        baseline.stop()
    assert len(script.events("run")) < len(SAMPLES)


def test_calibration_never_takes_every_sample_or_a_generated_one(job, model):
    assert len(job.samples.calibration) == len(SAMPLES) / 2
    generated = [Generated(feed) for feed in SAMPLES]
    for samples, cause in [(generated, "only real inputs"), (SAMPLES[:1] * 9, "another to be")]:
        job.samples = Samples(samples)
        forms = Forms(job)
        assert cause in forms.obstacle("static int8")
        forms.close()


def test_it_says_what_was_not_tried_and_how_far_to_trust_the_rest(script, model, monkeypatch):
    script.say(**FASTER)
    real = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda n: n != "onnx_ir" and real(n))

    def worst_sum(want, got):
        return abs(want[0].mean() - got[0].mean())

    notes = "\n".join(tune(script, model, SAMPLES[:3], tolerance=0.1, metric=worst_sum).notes)
    assert "uort-core[quantize] is not installed: 8-bit weights." in notes
    assert "too few samples to trust: 3 " in notes
    assert "A function cannot be stored, so later checks allow l2 up to " in notes
    session = script.env(workers=True).create_session(model, quiet=True)
    assert 1e-4 < error(session.run(None, UNSEEN), model) < 0.1


def test_a_later_check_uses_the_metric_and_steps_down_to_the_original(stored, model):
    stored()
    session = uort.create_session(model, quiet=True)
    assert error(session.run(None, UNSEEN), model) > 1e-4
    assert uort.explain(session).check == "right"
    stored(bound=1e-9)
    session = uort.create_session(model, quiet=True)
    assert_matches_cpu(session, model, UNSEEN)
    assert "over the tolerance of 1e-09: cosine" in str(uort.explain(session))
    assert uort.explain(session).precision == "float32"


@pytest.mark.parametrize("harm", ["lost", "damaged"])
def test_without_its_form_a_session_runs_the_original_and_says_so(stored, model, cache_dir, harm):
    stored()
    (file,) = (cache_dir / "tuning").glob("*.onnx")
    if harm == "lost":
        file.unlink()
    else:
        shutil.copyfile(graphs.save(model.parent, graphs.dense(1), "other.onnx"), file)
    session = uort.create_session(model, quiet=True)
    assert_matches_cpu(session, model, UNSEEN)
    assert "quantised model is lost or damaged" in str(uort.explain(session))


@needs_openvino
def test_another_provider_and_a_chosen_precision_get_the_original(stored, model):
    stored(CPU)
    assert_matches_cpu(ort.InferenceSession(model, providers=[OPENVINO]), model, UNSEEN)
    assert_matches_cpu(ort.InferenceSession(model, providers=[CPU]), model, UNSEEN)
    stored(OPENVINO)
    exact = ort.InferenceSession(model, providers=[(OPENVINO, {"precision": "FP32"})])
    assert_matches_cpu(exact, model, UNSEEN)
    assert uort.explain(exact).precision == "float32"


@needs_openvino
def test_a_tuned_precision_that_the_caller_overrides_is_not_claimed(job, model):
    options = {"precision": "BF16"}
    winner = records.TuningRecord(OPENVINO, "bfloat16", options, tolerance=0.05, checked=True)
    records.save(job.backends.registry, job.backends.store, job.base.model.original, winner, REPORT)
    assert uort.explain(uort.create_session(model)).tuned == "bfloat16"
    exact = uort.create_session(model, provider_options={OPENVINO: {"precision": "FP32"}})
    assert_matches_cpu(exact, model, UNSEEN)
    told = uort.explain(exact)
    assert (told.tuned, told.precision) == ("without its precision", "float32")


def test_clearing_the_records_removes_their_forms(stored, cache_dir, capfd):
    stored()
    command(capfd, "cache", "clear", "--only", "tuning")
    assert not list(cache_dir.glob("tuning/*"))


@pytest.mark.parametrize(
    ("name", "cause"),
    [("model.onnx", "must not be overwritten"), ("a.txt", ".onnx"), ("no/a.onnx", "not exist")],
)
def test_a_bad_destination_is_refused_before_any_tuning(model, capfd, name, cause):
    shown = command(capfd, "tune", model, "--output", model.parent / name, status=2)
    assert (cause in shown.err, "trying" in shown.err) == (True, False)


@pytest.mark.parametrize("form", ["dynamic int8", "8-bit weights"])
def test_the_layers_in_a_merged_decoders_branches_are_quantised(form):
    branch = "= b () => (float[N, 64] z) { z = MatMul(x, w) }"
    model = graphs.parse(
        "g (float[N, 64] x, bool c) => (float[N, 64] y)"
        f"{{ y = If<then_branch {branch}, else_branch {branch}>(c) }}",
        w=np.random.default_rng(0).normal(0, 1, (64, 64)).astype("f"),
    )
    feed = UNSEEN | {"c": np.array(True)}
    job = api.job_for(model, lambda _: feed, Goal(**COSINE), Options(), backends_of(None))
    with contextlib.closing(Forms(job)) as forms:
        made = forms.make(Candidate(label=form, form=form), 300).original.source
        got, want = on_cpu(made, feed)[0], on_cpu(model, feed)[0]
    assert 0 < np.abs(got - want).max() < 0.05 * np.abs(want).max()


def test_refining_against_a_divergence_ignores_the_harm_to_a_kv_cache():
    rng = np.random.default_rng(0)
    weights = {name: rng.normal(0, 0.1, (64, 64)).astype("f") for name in ("to_logits", "to_key")}
    model = graphs.parse(
        "g (float[N, 64] x) => (float[N, 64] logits, float[1, 1, N, 64] key)"
        "{ logits = MatMul(x, to_logits) k = MatMul(x, to_key) key = Unsqueeze(k, axes) }",
        axes=np.array([0, 1]),
        **weights,
    )
    goal = Goal(tolerance=1e-9, metric="kl")
    job = api.job_for(model, lambda _: SAMPLES, goal, Options(), backends_of(None))
    with contextlib.closing(Forms(job)) as forms:
        forms.make(idea := Candidate(label="dynamic int8", form="dynamic int8"), 300)
        made = forms.make(forms.refined(idea, {0: 1e-4}, 300), 300).original.source
        (logits, key), want = on_cpu(made, UNSEEN), on_cpu(model, UNSEEN)
    assert (np.array_equal(logits, want[0]), np.array_equal(key, want[1])) == (True, False)
