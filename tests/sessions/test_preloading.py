"""A new model loads on the CPU provider while UORT identifies it, and is taken for no other."""

import os
import threading

import numpy as np
import onnx
import onnxruntime as ort
import pytest

import uort
from tests.support import graphs, models
from tests.support.sessions import assert_matches_cpu, evaluate, needs_openvino, outcomes
from uort._backends import native, preloading
from uort._backends.options import Options
from uort._host import resources
from uort._model.handle import ModelHandle

MODEL, ONES = graphs.dense(), {"x": np.ones(4, "f")}


@pytest.fixture(autouse=True)
def _by_default(monkeypatch, script):
    monkeypatch.delenv("UORT_BACKGROUND")
    script.say(on_cpu=True)


@pytest.fixture
def loads(monkeypatch):
    """Lists each way in which a session is created."""
    found = []
    for name in ("create", "create_on_cpu"):
        real = getattr(native, name)
        monkeypatch.setattr(native, name, lambda *a, f=real, n=name: found.append(n) or f(*a))
    return found


def save_scaling(path, factor, *, external=False):
    text = "g (float[4] x) => (float[4] y) { y = Mul(x, w) }"
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> {text}')
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.full(4, factor, "f"), "w"))
    path.parent.mkdir(exist_ok=True)
    onnx.save(model, path, save_as_external_data=external, location="w.bin", size_threshold=0)
    return path


def test_a_new_model_is_loaded_once_while_another_thread_identifies_it(script, loads, monkeypatch):
    meeting, load, identify = threading.Barrier(2), native.create_on_cpu, ModelHandle.of

    def after_meeting(function):
        return lambda *arguments: (meeting.wait(60), function(*arguments))[1]

    monkeypatch.setattr(native, "create_on_cpu", after_meeting(load))
    monkeypatch.setattr(ModelHandle, "of", after_meeting(identify))
    session = script.env().create_session(MODEL, quiet=True)
    assert_matches_cpu(session, MODEL, graphs.rows())
    assert (loads, outcomes(session)) == (["create_on_cpu"], {"delta": "pending", "cpu": "running"})
    assert uort.explain(session).operators


@pytest.mark.parametrize(
    ("threads", "hyper_threading", "waits"),
    [(0, False, True), (0, True, False), (4, True, True), (3, False, False), (1, False, False)],
)
def test_a_load_gets_a_head_start_only_if_its_threads_take_every_processor(
    monkeypatch, threads, hyper_threading, waits
):
    monkeypatch.setattr(resources, "usable_cpus", lambda: 4)
    monkeypatch.setattr(resources, "thread_limit", lambda: 0)
    monkeypatch.setattr(resources, "hyper_threading", lambda: hyper_threading)
    assert (preloading.head_start(Options({native.THREADS: threads})) > 0) == waits


def test_the_head_start_ends_with_the_load(script, monkeypatch):
    monkeypatch.setattr(preloading, "head_start", lambda _: threading.TIMEOUT_MAX)
    assert_matches_cpu(script.env().create_session(MODEL, quiet=True), MODEL, graphs.rows())


def test_a_model_that_has_been_met_is_not_preloaded(script, loads):
    for _ in range(2):
        script.env().create_session(MODEL, quiet=True)
    assert loads.count("create_on_cpu") == 1


@pytest.mark.parametrize(
    "asked", [{"prefer": "delta"}, {"background": False}, {"verify": False}, {"strict": True}]
)
def test_nothing_is_preloaded_for_a_provider_that_is_waited_for(script, loads, asked):
    assert outcomes(script.env().create_session(MODEL, quiet=True, **asked)) == {"delta": "running"}
    assert "create_on_cpu" not in loads


def test_nothing_is_preloaded_for_a_gpu_or_for_options_that_write_files(script, loads, tmp_path):
    options = ort.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    script.env().create_session(graphs.doubled(), options, quiet=True)
    script.say()
    script.env().create_session(MODEL, quiet=True)
    assert "create_on_cpu" not in loads


def test_external_data_that_is_older_than_the_load_is_loaded_once(
    script, loads, tmp_path, monkeypatch
):
    monkeypatch.setattr(preloading, "_CLOCK_TICK", -(10**9))
    path = save_scaling(tmp_path / "model.onnx", 2, external=True)
    assert script.env().create_session(path, quiet=True).run(None, ONES)[0][0] == 2
    assert loads == ["create_on_cpu"]


@pytest.mark.parametrize("replaced", ["model.onnx", "w.bin"])
def test_a_file_that_is_replaced_after_it_was_preloaded_is_loaded_again(
    script, tmp_path, monkeypatch, replaced
):
    """Or the session would answer for one model, under the records of another."""
    old, new = (
        save_scaling(tmp_path / name / "model.onnx", factor, external=replaced == "w.bin")
        for name, factor in (("old", 2), ("new", 3))
    )
    was_replaced, load, identify = threading.Event(), native.create_on_cpu, ModelHandle.of

    def load_and_replace(*arguments):
        session = load(*arguments)
        os.replace(new.with_name(replaced), old.with_name(replaced))
        was_replaced.set()
        return session

    monkeypatch.setattr(native, "create_on_cpu", load_and_replace)
    monkeypatch.setattr(
        ModelHandle, "of", lambda *given: was_replaced.wait(60) and identify(*given)
    )
    assert script.env().create_session(old, quiet=True).run(None, ONES)[0][0] == 3


def test_a_model_that_the_runtime_refuses_raises_as_it_does_without_preloading(script, loads):
    broken, errors = graphs.parse("g (float[2] x) => (float[2] y) { y = NoSuchOp(x) }"), []
    for _ in range(2):
        with pytest.raises(uort.ModelError) as caught:
            script.env().create_session(broken, quiet=True)
        errors.append((caught.type, str(caught.value)))
    assert (loads.count("create_on_cpu"), errors[0]) == (1, errors[1])


@needs_openvino
def test_the_engine_is_not_imported_before_a_new_model_starts_to_load():
    code = """
        import sys, onnxruntime
        providers = onnxruntime.get_available_providers()
        import uort._dropin.lists
        result = list(sys.modules)
    """
    engine = {"uort._model.source", "uort._backends.spec", "uort._backends.faults"}
    assert not engine & set(evaluate(code))


def test_a_program_that_does_not_log_is_spared_the_import():
    code = """
        import sys, uort
        uort.create_session(sys.argv[1], prefer="cpu", quiet=True, background=True)
        result = "logging" in sys.modules
    """
    assert evaluate(code, models.model("ocr-classifier")) is False
