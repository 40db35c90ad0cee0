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
from tests.support.sessions import OPENVINO, on_cpu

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
    feed = graphs.rows()
    np.testing.assert_allclose(session.run(None, feed), on_cpu(graphs.dense(), feed), atol=1e-5)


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
