import json
import queue

import numpy as np
import onnx
import onnxruntime as ort
import pytest

import uort
from tests.support import graphs
from tests.support.sessions import (
    CPU,
    OPENVINO,
    assert_matches_cpu,
    needs_openvino,
    on_cpu,
    outcomes,
)

pytestmark = needs_openvino

MODEL, FEED = graphs.dense(), graphs.rows()
WANT = on_cpu(MODEL, FEED)[0]


def on_openvino(model=MODEL, options=None, **provider_options):
    session = ort.InferenceSession(model, options, [(OPENVINO, provider_options), CPU])
    assert (session.get_providers(), uort.explain(session).provider) == ([OPENVINO, CPU], OPENVINO)
    return session


def properties(session):
    found = json.loads(session.get_provider_options()[OPENVINO]["load_config"])["CPU"]
    del found["CPU_RUNTIME_CACHE_CAPACITY"], found["ENABLE_CPU_PINNING"]  # Every session has them.
    return found


def test_available_providers_are_listed_best_first_and_cpu_last():
    listed = ort.get_available_providers()
    assert (listed[0], listed[-1]) == (OPENVINO, CPU)
    on_openvino()
    assert ort.get_available_providers() == listed


@pytest.mark.parametrize("device", ["CPU", "cpu", "AUTO", "AUTO:CPU", "CPU_FP32"])
def test_a_named_provider_really_runs_and_says_nothing(device, capfd, recwarn):
    session = on_openvino(device_type=device)
    assert_matches_cpu(session, MODEL, FEED)
    assert session.get_provider_options()[OPENVINO]["device_type"] == device
    assert (capfd.readouterr(), list(recwarn)) == (("", ""), [])


def test_older_options_and_the_thread_count_are_honoured_and_float32_is_the_default(tmp_path):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    assert properties(on_openvino(options=options)) == {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": "1",
    }
    config = tmp_path / "config.json"
    config.write_text('{"CPU": {"NUM_STREAMS": "1"}}', encoding="utf-8-sig")
    given = {"num_of_threads": 2, "num_streams": 4, "precision": "FP16", "load_config": config}
    assert properties(on_openvino(options=options, **given)) == {
        "INFERENCE_PRECISION_HINT": "f16",
        "INFERENCE_NUM_THREADS": "2",
        "NUM_STREAMS": "1",
    }
    with pytest.warns(uort.FallbackWarning, match="no device_type 'TPU'"):
        session = ort.InferenceSession(MODEL, providers=[(OPENVINO, {"device_type": "TPU"})])
    assert session.get_providers() == [CPU]


@pytest.mark.parametrize(
    ("first", "why"),
    [
        ("MLXExecutionProvider", "is not installed. Fix: "),
        ((OPENVINO, {"device_type": "GPU.7"}), "no GPU.7 device, only CPU.* Fix: "),
        ("OpenVinoProvider", "did you mean 'OpenVINOExecutionProvider'"),
    ],
)
def test_a_provider_that_cannot_be_used_gives_one_warning_and_then_the_next(first, why):
    with pytest.warns(uort.FallbackWarning, match=why) as caught:
        session = ort.InferenceSession(MODEL, providers=[first, CPU])
    assert ([warning.filename for warning in caught], session.get_providers()) == (
        [__file__],
        [CPU],
    )


def test_strict_mode_reaches_unmodified_code(monkeypatch):
    monkeypatch.setenv("UORT_STRICT", "1")
    with pytest.raises(uort.ProviderError, match="is not installed"):
        ort.InferenceSession(MODEL, providers=["MLXExecutionProvider", CPU])


def test_the_whole_list_means_that_uort_chooses_and_checks():
    model = graphs.wrong_on_openvino()
    session = ort.InferenceSession(model, providers=ort.get_available_providers())
    with pytest.warns(uort.FallbackWarning):
        assert session.run(None, graphs.WRONG_FEED)[0].tolist() == graphs.WRONG_ANSWER
    assert outcomes(session) == {"openvino": "wrong", "cpu": "running"}


@pytest.mark.parametrize("providers", [None, [], [CPU], [(CPU, {})]])
def test_a_request_for_cpu_or_for_nothing_is_left_untouched(providers, cache_dir):
    before = sorted(cache_dir.rglob("*"))
    assert_matches_cpu(ort.InferenceSession(MODEL, providers=providers), MODEL, FEED)
    assert sorted(cache_dir.rglob("*")) == before


def test_subclasses_and_set_providers():
    class Counting(ort.InferenceSession):
        calls = 0

        def run(self, *args, **kwargs):
            self.calls += 1
            return super().run(*args, **kwargs)

    for session in (Counting(MODEL, providers=[OPENVINO]), uort.create_session(MODEL)):
        session.set_providers([CPU])
        assert uort.explain(session).provider == CPU
        session.set_providers([OPENVINO, CPU], [{"num_streams": "1"}, {}])
        options = session.get_provider_options()
        session.set_providers([(name, options[name]) for name in session.get_providers()])
        assert properties(session)["NUM_STREAMS"] == "1"
        (y,) = session.run(output_names=["y"], input_feed=FEED)
        np.testing.assert_allclose(y, WANT, atol=1e-5)
        assert getattr(session, "calls", 1) == 1


def test_io_binding_run_async_and_ort_values():
    session, answers = on_openvino(), queue.Queue()
    results = []
    for binding in (session.io_binding(), ort.IOBinding(session)):
        binding.bind_cpu_input("x", FEED["x"])
        binding.bind_output("y")
        session.run_with_iobinding(binding)
        results += binding.copy_outputs_to_cpu()
    session.run_async(["y"], FEED, lambda outputs, *_: answers.put(outputs[0]), None)
    values = {"x": ort.OrtValue.ortvalue_from_numpy(FEED["x"])}
    results += [answers.get(timeout=60), session.run_with_ort_values(["y"], values)[0].numpy()]
    np.testing.assert_allclose(results, [WANT] * 4, atol=1e-5)


def test_one_session_options_serves_many_sessions_unchanged():
    options = ort.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    for _ in range(2):
        kept = on_openvino(options=options).get_session_options()
        assert kept.get_session_config_entry("session.intra_op.allow_spinning") == "0"
    assert not options.has_providers()
    assert ort.InferenceSession(MODEL, options).get_providers() == [CPU]
    with pytest.raises(RuntimeError):
        options.get_session_config_entry("session.record_ep_graph_assignment_info")


def test_a_model_in_the_ort_format_reaches_openvino_only_unguarded(tmp_path, monkeypatch):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(tmp_path / "model.ort")
    ort.InferenceSession(MODEL, options)
    for model in (tmp_path / "model.ort", (tmp_path / "model.ort").read_bytes()):
        with pytest.warns(uort.FallbackWarning, match="the graph cannot be read"):
            guarded = ort.InferenceSession(model, providers=[OPENVINO])
        assert guarded.get_providers() == [CPU]
        with monkeypatch.context() as patch:
            patch.setenv("UORT_VERIFY", "0")
            assert_matches_cpu(on_openvino(model), MODEL, FEED)


def test_external_data_beside_the_model_behind_links_and_for_bytes(tmp_path, monkeypatch):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    model = graphs.save_with_external_data(blobs, MODEL)
    assert_matches_cpu(on_openvino(model, num_streams=1), MODEL, FEED)
    snapshot.mkdir()
    for name in ("model.onnx", "weights.bin"):
        (snapshot / name).symlink_to((blobs / name).rename(blobs / f"hash-of-{name[0]}"))
    assert_matches_cpu(on_openvino(snapshot / "model.onnx"), MODEL, FEED)
    elsewhere = graphs.save_with_external_data(tmp_path / "elsewhere", MODEL)
    monkeypatch.chdir(elsewhere.parent)
    assert_matches_cpu(on_openvino(elsewhere.read_bytes(), num_streams=2), MODEL, FEED)


def test_a_link_out_of_the_models_folder_is_refused_as_upstream_refuses_it(tmp_path):
    model = graphs.save_with_external_data(tmp_path / "model", MODEL)
    weights = model.with_name("weights.bin")
    weights.symlink_to(weights.rename(tmp_path / "secret"))
    with pytest.raises(Exception, match="escapes model directory"):
        uort.create_session(model, quiet=True)


def test_model_compiler(tmp_path):
    options = ort.SessionOptions()
    options.add_provider(OPENVINO, {"device_type": "CPU"})
    compiled = tmp_path / "compiled.onnx"
    ort.ModelCompiler(options, MODEL, embed_compiled_data_into_model=True).compile_to_file(compiled)
    assert [node.op_type for node in onnx.load(compiled).graph.node] == ["EPContext"]
    assert_matches_cpu(on_openvino(compiled), MODEL, FEED)
