"""The core and the CUDA pack's aarch64 wheels, under qemu."""

import json

import pytest

from tests import emulator
from tests.emulator import arm64
from tests.runtimes.support import PROVIDERS
from tests.support import graphs

pytestmark = [pytest.mark.slow, pytest.mark.wheels]

IN_A_WORKER = """
import sys, numpy, onnxruntime, uort
from uort._worker import channel
feed = {"x": numpy.random.default_rng(0).random((3, 64), "f")}
session = uort.create_session(sys.argv[1], isolate=True)
expected = onnxruntime.InferenceSession(sys.argv[1]).run(None, feed)[0]
right = all(numpy.allclose(session.run(None, feed)[0], expected) for _ in range(200))
result = right, bool(uort.explain(session).worker_pid), channel.NATIVE
"""


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    venv = arm64.Venv(tmp_path_factory.mktemp("arm64") / "venv").install("uort-core")
    return venv.install("--no-deps", "uort-pack-cuda")


def test_a_worker_answers_over_the_python_channel_and_the_cpp_one(venv, tmp_path):
    model = graphs.save(tmp_path, graphs.dense())
    assert venv.evaluate(IN_A_WORKER, model) == [True, True, False]
    assert venv.build_native_module().evaluate(IN_A_WORKER, model) == [True, True, True]


def test_the_doctor_finds_the_cpu_provider_working(venv):
    report = json.loads(venv.run("-m", "uort", "doctor", "--json", check=False).stdout)
    states = {provider["short_name"]: provider["state"] for provider in report["providers"]}
    assert states["cpu"] == "working"
    assert "aarch64" in json.dumps(report["machine"])


@pytest.mark.parametrize(
    ("gpu", "runtime"),
    [(emulator.H100, "cuda"), (emulator.B200, "cuda"), (emulator.T4, "stock")],
    ids=["Hopper", "Blackwell", "Turing"],
)
def test_the_cuda_runtime_is_imported_for_the_gpus_that_it_has_code_for(
    venv, tmp_path, gpu, runtime
):
    found = venv.evaluate(PROVIDERS, env=arm64.variables(emulator.Machine((gpu,)), tmp_path))
    assert (found["name"], found["warnings"]) == (runtime, [])
