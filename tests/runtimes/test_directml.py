"""The DirectML pack in Windows Python under Wine, with fake adapters."""

import pytest

from tests import emulator
from tests.runtimes.support import PROVIDERS, SIGMOID, STATE, configure, damaged
from tests.support import wine

pytestmark = pytest.mark.wine

DML = "DmlExecutionProvider"


@pytest.fixture(scope="module")
def dml(tmp_path_factory):
    venv = wine.Venv(tmp_path_factory.mktemp("dml") / "venv").install("uort-pack-dml")
    return venv.install("--no-deps", "uort-pack-cuda")  # Enough for its runtime to be chosen.


@pytest.fixture
def laptop():
    return emulator.variables(emulator.AMD_LAPTOP, windows=True)


@pytest.mark.parametrize(
    ("machine", "name", "reason"),
    [
        (emulator.ADA, "cuda", "the best installed runtime"),
        (emulator.PASCAL, "dml", "not for NVIDIA GeForce GTX 1060"),
        (emulator.HOPPER, "dml", "not for NVIDIA H100"),  # The Windows build has no code for it.
        (emulator.NO_DRIVER, "stock", "only the software adapter Microsoft Basic Render Driver"),
    ],
    ids=["Ada", "Pascal", "Hopper", "no GPU"],
)
def test_cuda_comes_before_directml_and_that_before_stock(dml, machine, name, reason):
    found = dml.evaluate(STATE, env=emulator.variables(machine, windows=True))
    assert (found["name"], found["warnings"]) == (name, [])
    assert reason in found["reason"]


def test_adapters_are_listed_by_name_with_their_device_id(dml, laptop):
    found = dml.evaluate(PROVIDERS, env=laptop)
    assert (found["name"], found["version"]) == ("dml", "1.30.0")
    assert found["listed"] == [DML, "CPUExecutionProvider"]
    assert found["dml"]["devices"] == [
        "device_id 1: AMD Radeon RX 7800 XT",
        "device_id 0: Intel(R) UHD Graphics 770",
    ]


def test_the_import_is_silent_and_later_warnings_are_not(dml, laptop):
    code = f"""{SIGMOID}
import sys
print("imported", onnxruntime.get_device(), file=sys.stderr, flush=True)
options = onnxruntime.SessionOptions()
for _ in range(2):
    options.add_session_config_entry("twice", "1")
"""
    first, *later = dml.run("-c", code, env=laptop).stderr.splitlines()
    assert first == "imported CPU-DML"
    assert "[twice] already exists" in "".join(later).replace("\0", "")


def test_each_session_gets_the_set_up_that_directml_needs(dml, laptop):
    asked = [
        {},
        {"device_id": 0, "disable_metacommands": 1},
        {"performance_preference": "minimum_power"},
        {"device_id": 2},
        {"device_id": "fastest"},
    ]
    found = configure(dml, "uort_pack_dml", *asked, env=laptop)
    default, named, preferred, software, mistaken = found
    assert default["session"] == {"execution_mode": "ORT_SEQUENTIAL", "enable_mem_pattern": False}
    assert default["options"] == {"device_id": "1"}
    assert named["options"] == {"device_id": "0", "disable_metacommands": "True"}
    assert preferred["options"] == asked[2]
    assert "no GPU with device_id 2: 0 is Intel" in software["reason"]
    assert mistaken["error"] == "UsageError"


def test_with_dxcore_the_provider_chooses_the_gpu_and_mistakes_are_the_callers(dml):
    laptop = emulator.variables(emulator.AMD_LAPTOP._replace(dxcore=True), windows=True)
    unset = [{}, {"device_id": ""}, {"enable_graph_capture": True}]
    mistakes = [
        {"performance_preference": "fast"},
        {"device_filter": "npu"},
        {"disable_metacommands": 2},
    ]
    found = configure(dml, "uort_pack_dml", *unset, *mistakes, env=laptop)
    assert [setup["options"] for setup in found[:3]] == [{}, {}, {}]
    assert "ep.dml.enable_graph_capture" in found[2]["notes"][0]
    assert [refusal["error"] for refusal in found[3:]] == ["UsageError"] * 3
    assert found[3]["fix"] == "give default or high_performance or minimum_power"


def test_a_session_gets_as_far_as_creating_the_device(dml, laptop):
    code = f"""{SIGMOID}
session = onnxruntime.InferenceSession(model, providers=[{DML!r}])
result = float(session.run(None, feed)[0].sum()), uort.explain(session).attempts[0].reason
"""
    total, reason = dml.evaluate(code, env=laptop)
    assert total == 30
    assert "80004002" in reason  # Direct3D's E_NOINTERFACE, for an adapter that is only a name.


def test_a_damaged_runtime_gives_stock_and_a_warning(dml, laptop):
    (binding,) = dml.site_packages.glob("uort_pack_dml/runtime/*/capi/*.pyd")
    with damaged(binding, 100_000):
        found = dml.evaluate(PROVIDERS, env=laptop)
    (warning,) = found["warnings"]
    assert (found["name"], found["dml"]["available"]) == ("stock", False)
    assert "truncated" in warning
