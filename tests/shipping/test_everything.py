"""`uort-all`, with NVIDIA's gigabytes of wheels, on a fake driver and with no network."""

import json
import sys

import pytest

from tests import emulator
from tests.shipping import support
from tests.shipping.windows import Offline, gather
from tests.support import wheels

pytestmark = [pytest.mark.slow, pytest.mark.wheels]

ATTEMPTS = f"""{support.PROGRAM}
def attempt(provider):
    session = create_session(sys.argv[1], prefer=[provider], quiet=True)
    return uort.explain(session).attempts[0].reason
"""


@pytest.fixture(scope="module")
def house(tmp_path_factory):
    folder = tmp_path_factory.mktemp("all") / "house"
    support.report("wheelhouse", folder, "--find-links", wheels.find_links("uort-all"))
    return folder


def test_it_installs_from_a_wheelhouse_and_runs_on_openvino(house, model, tmp_path):
    venv = wheels.Venv(tmp_path / "venv")
    pip = [sys.executable, "-m", "pip", "--python", venv.python, "install", "--no-compile"]
    support.offline(venv, *pip, "--no-index", "--find-links", house, "uort-all")
    support.assert_ran(support.run_offline(venv, model, "run('openvino')"), support.OPENVINO)
    assert support.report("verify", python=venv.python)["ok"]


@pytest.mark.parametrize("runtime", ["", "stock"], ids=["chosen", "in a worker"])
def test_its_bundle_loads_the_whole_cuda_chain(house, bare, model, runtime):
    report = support.report("bundle", house.parent / "app", "--wheelhouse", house)
    limited = {item["name"] for item in report["components"] if item["limited"]}
    assert {"nvidia-cublas", "nvidia-cudnn-cu13", "onnxruntime-ep-nv-tensorrt-rtx-cu13"} < limited
    variables = emulator.variables(emulator.TURING, stub_cuda=True)
    variables |= {"PYTHONPATH": house.parent / "app", "UORT_RUNTIME": runtime}
    code = f"{ATTEMPTS}\nprint(json.dumps([ort.__file__, attempt('cuda'), run('openvino')]))"
    done = support.offline(bare, bare.python, "-c", code, model, env=variables)
    package, reason, result = json.loads(done.stdout.splitlines()[-1])
    assert ("uort_pack_cuda" in package) == (runtime != "stock")
    assert "CUDA failure 34" in reason  # What NVIDIA's stub driver answers.
    support.assert_ran(result, support.OPENVINO)
    assert support.report("verify", house.parent / "app")["ok"]


@pytest.mark.wine
def test_one_program_reaches_cuda_and_directml_from_a_windows_bundle(model, tmp_path):
    venv = Offline(tmp_path / "venv").install("numpy")
    house = gather(tmp_path / "house", "uort-all")
    support.report("bundle", venv.site_packages, "--wheelhouse", house)
    code = f"{ATTEMPTS}\nresult = [ort.get_available_providers(), attempt('cuda'), attempt('dml')]"
    variables = emulator.variables(emulator.TURING, windows=True)
    providers, cuda, directml = venv.evaluate(code, model, env=variables)
    assert {"CUDAExecutionProvider", "DmlExecutionProvider"} < set(providers)
    assert emulator.refused_the_device("CUDAExecutionProvider", cuda), cuda
    assert emulator.refused_the_device("DmlExecutionProvider", directml), directml
