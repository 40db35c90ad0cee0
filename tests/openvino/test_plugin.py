"""The pack on the real plugin, and this machine's processor."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest

import uort
from tests.support import graphs
from tests.support.sessions import CPU, OPENVINO, assert_matches_cpu
from tests.tuning.test_records import record

pack = pytest.importorskip("uort_pack_openvino.pack")


def create(**options):
    return uort.create_session(
        graphs.dense(), prefer="openvino", provider_options={"openvino": options}, strict=True
    )


def test_float16_is_reported_as_the_precision_whose_answer_it_gives():
    answers = {
        name: create(precision=option).run(None, graphs.rows())[0]
        for name, option in {"float32": "FP32", "bfloat16": "BF16", "float16": "FP16"}.items()
    }
    offer = next(offer for offer in onnxruntime.get_ep_devices() if offer.ep_name == OPENVINO)
    reported, _ = pack.options.precision.computed(offer, {"INFERENCE_PRECISION_HINT": "f16"})
    assert reported == next(n for n in answers if np.array_equal(answers[n], answers["float16"]))


@pytest.mark.parametrize("device_type", ["CPU", "AUTO"])
def test_the_plugin_accepts_the_bound_on_its_kernel_cache(device_type):
    session = create(device_type=device_type)
    config = json.loads(session.get_provider_options()[OPENVINO]["load_config"])
    assert int(config["CPU"]["CPU_RUNTIME_CACHE_CAPACITY"]) < 5000
    assert_matches_cpu(session, graphs.dense(), graphs.rows())


def test_the_doctor_hears_of_the_workaround_on_another_vendors_processor():
    intels = onnxruntime.get_ep_devices()[0].device.vendor_id == 0x8086
    found = [(finding.code, finding.severity) for finding in pack.uort_diagnose()]
    assert found == ([] if intels else [("openvino-unsupported-processor", "advice")])


@pytest.mark.skipif(sys.platform != "linux", reason="only there does the locale decode file names")
def test_the_pack_model_and_cache_may_be_in_a_non_ascii_folder_under_the_c_locale(tmp_path):
    folder = tmp_path / "环境"
    shutil.copytree(pack.LIBRARIES.parent, folder / "uort_pack_openvino")
    code = """if True:
        import sys, uort
        sessions = [uort.create_session(sys.argv[1], prefer="openvino") for _ in range(2)]
        print(uort.explain(sessions[1]).provider, sys.getfilesystemencoding())
    """
    variables = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONPATH": str(folder)}
    variables["UORT_CACHE_DIR"] = str(folder / "cache")
    command = [sys.executable, "-c", code, graphs.save(folder, graphs.dense())]
    shown = subprocess.check_output(command, env=os.environ | variables, text=True, timeout=180)
    assert shown.split() == [OPENVINO, "ascii"]
    assert list((folder / "cache/compiled").glob("*/*.onnx"))


@pytest.mark.parametrize("users", [None, "2000"])
def test_the_bound_on_onednn_is_set_only_while_a_session_is_created(monkeypatch, users):
    name = "ONEDNN_PRIMITIVE_CACHE_CAPACITY"
    monkeypatch.setenv(name, users) if users else monkeypatch.delenv(name, raising=False)
    changes, putenv = [], os.putenv
    monkeypatch.setattr(os, "putenv", lambda *pair: (changes.append(pair), putenv(*pair)))
    create()
    values = {os.fsdecode(value) for key, value in changes if os.fsdecode(key) == name}
    assert (values, os.environ.get(name)) == (set() if users else {"256"}, users)


def test_fixed_shapes_on_a_model_that_is_split_between_providers():
    text = "g (float[N, 2, 2] x) => (float[N] y) { a = Tanh(x) b = Det(a) y = Tanh(b) }"
    model, feed = graphs.parse(text), {"x": graphs.rows(3, 4)["x"].reshape(3, 2, 2)}
    record(model, OPENVINO, shapes=({"x": (3, 2, 2)},))
    session = uort.create_session(model, strict=True, verify=False)
    assert_matches_cpu(session, model, feed)
    explanation = uort.explain(session)
    assert (explanation.tuned, explanation.nodes) == ("best", {OPENVINO: 2, CPU: 1})


def test_programs_written_for_onnxruntime_openvino_can_list_its_devices():
    from onnxruntime.capi._pybind_state import get_available_openvino_device_ids

    assert "CPU" in get_available_openvino_device_ids()
    assert not hasattr(onnxruntime.capi._pybind_state, "get_available_other_device_ids")
