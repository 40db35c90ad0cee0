"""Adopting vendors' plugin wheels. These are made-up wheels around the real WebGPU plugin."""

import platform
import sys

import pytest

from tests import emulator
from tests.runtimes.support import PROVIDERS, SIGMOID, damaged, hollow_libraries
from tests.support import wheels

pytestmark = pytest.mark.wheels

PACKS = """
import uort
from uort._packs.registry import Registry
registry = Registry()
packs = {pack.origin.distribution: pack.pack.providers for pack in registry.packs}
result = {
    "packs": {name: [p.short_name for p in providers] for name, providers in packs.items()},
    "set aside": {aside.name: aside.reason for aside in registry.set_aside},
}
"""

BY_THE_GUIDANCE = """
def get_ep_names():
    return [{name!r}]
def get_library_path():
    return __path__[0] + "/plugin.so"
"""

CUDA_PLUGIN = BY_THE_GUIDANCE.format(name="CUDAExecutionProvider")

LIKE_MLX = """
def ep_name():
    return "MLXExecutionProvider"
def library_path():
    return __path__[0] + "/plugin.so"
"""


def install(site, distribution, code, module=None):
    stem = distribution.replace("-", "_")
    module = module or stem
    info = site / f"{stem}-1.0.dist-info"
    for folder in (info, site / module):
        folder.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {distribution}\nVersion: 1.0\n")
    (info / "RECORD").write_text(f"{module}/__init__.py,,\r\n")
    (site / module / "__init__.py").write_text(code)


def test_each_kind_of_plugin_wheel_is_adopted(webgpu, tmp_path):
    install(tmp_path, "onnxruntime-qnn", BY_THE_GUIDANCE.format(name="QNNExecutionProvider"))
    install(tmp_path, "onnxruntime-ep-mlx", LIKE_MLX)
    acme = BY_THE_GUIDANCE.format(name="AcmeExecutionProvider")
    install(tmp_path, "onnxruntime-ep-acme-cu13", acme, "onnxruntime_ep_acme")
    install(tmp_path, "onnxruntime-extensions", "raise SystemExit('it is no plugin')")
    assert webgpu.evaluate(PACKS, env={"PYTHONPATH": tmp_path}) == {
        "packs": {
            "onnxruntime-ep-acme-cu13": ["acme"],
            "onnxruntime-ep-mlx": ["mlx"],
            "onnxruntime-ep-webgpu": ["webgpu"],
            "onnxruntime-qnn": ["qnn"],
        },
        "set aside": {},
    }


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("import absent", "failed to import"),
        ("raise SystemExit(3)", "failed to import"),
        ("", "has no get_library_path()"),
        (BY_THE_GUIDANCE.format(name=7), "failed to import"),
    ],
    ids=["import error", "exits", "no functions", "no name"],
)
def test_a_wheel_that_is_no_use_is_set_aside_and_the_rest_carry_on(webgpu, tmp_path, code, reason):
    install(tmp_path, "onnxruntime-ep-acme", code)
    found = webgpu.evaluate(PACKS, env={"PYTHONPATH": tmp_path})
    assert list(found["packs"]) == ["onnxruntime-ep-webgpu"]
    assert reason in found["set aside"]["acme"]


@pytest.mark.parametrize("culprit", ["module", "library"])
def test_a_plugin_that_crashes_as_it_loads_never_reaches_the_program(webgpu, tmp_path, culprit):
    code = BY_THE_GUIDANCE.format(name="AcmeExecutionProvider")
    install(
        tmp_path, "onnxruntime-ep-acme", "import os; os.abort()" if culprit == "module" else code
    )
    crashing = "__attribute__((constructor)) static void start(void) { __builtin_trap(); }"
    library = tmp_path / "onnxruntime_ep_acme/plugin.so"
    wheels.call("gcc", "-shared", "-xc", "-", "-o", library, input=crashing)
    program = f"""{SIGMOID}
import sys
from uort._sessions.api import backends_of
uort.create_session(model).run(None, feed)
result = [aside.reason for aside in backends_of(None).registry.set_aside]
assert "onnxruntime_ep_acme" not in sys.modules
"""
    (reason,) = webgpu.evaluate(program, env={"PYTHONPATH": tmp_path})
    assert reason.startswith("as its library loaded")


def test_a_provider_that_a_pack_has_is_not_adopted_again(cuda, tmp_path):
    install(tmp_path, "onnxruntime-ep-openvino", "raise SystemExit('it need not be imported')")
    install(tmp_path, "onnxruntime-ep-cuda13", CUDA_PLUGIN)
    found = cuda.evaluate(PACKS, env={"PYTHONPATH": tmp_path})
    assert sorted(found["packs"]) == [f"uort-pack-{n}" for n in ("cuda", "openvino", "tensorrt")]
    assert found["set aside"] == {}


def test_a_missing_library_is_named(webgpu, tmp_path):
    install(tmp_path, "onnxruntime-ep-mlx", LIKE_MLX)
    found = webgpu.evaluate(PROVIDERS, env={"PYTHONPATH": tmp_path})["mlx"]
    assert "plugin.so is missing" in found["reason"]
    assert found["fix"].endswith("uort install mlx")


def test_a_truncated_library_is_refused_before_it_can_crash_the_process(webgpu):
    (library,) = webgpu.site_packages.glob("onnxruntime_ep_webgpu/*providers_webgpu*")
    code = f"""{SIGMOID}
session = uort.create_session(model, prefer="webgpu")
result = uort.explain(session).provider, uort.explain(session).attempts[0].reason
"""
    with damaged(library, 100_000):
        provider, reason = webgpu.evaluate(code)
    assert provider == "CPUExecutionProvider"
    assert "truncated" in reason


@pytest.mark.slow
@pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="Linux x86-64"
)
def test_the_real_qnn_and_tensorrt_rtx_wheels_are_adopted(tmp_path):
    plugins = ("onnxruntime-qnn", "onnxruntime-ep-nv-tensorrt-rtx-cu13")
    found = wheels.Venv(tmp_path / "venv").install("uort-core", *plugins).evaluate(PROVIDERS)
    assert {"qnn", "tensorrt-rtx"} <= found.keys()
    for name in ("qnn", "tensorrt-rtx"):
        assert found[name]["devices"] if found[name]["available"] else found[name]["reason"]


def test_microsofts_cuda_plugin_is_listed_first_without_starting_cuda(webgpu, tmp_path):
    install(tmp_path, "onnxruntime-ep-cuda13", CUDA_PLUGIN, "onnxruntime_ep_cuda")
    hollow_libraries(tmp_path / "onnxruntime_ep_cuda", "plugin.so")  # It could not register.
    found, without_gpu = (
        webgpu.evaluate(PROVIDERS, env=emulator.variables(machine) | {"PYTHONPATH": tmp_path})
        for machine in (emulator.ADA, emulator.NO_DRIVER)
    )
    assert found["listed"][0] == "CUDAExecutionProvider"
    assert found["cuda"]["devices"] == ["NVIDIA GeForce RTX 4090 (compute capability 8.9)"]
    assert "nvidia-smi" in without_gpu["cuda"]["fix"]


def test_microsofts_cuda_plugin_gets_its_gpu_its_precision_and_its_errors_read(webgpu, tmp_path):
    install(tmp_path, "onnxruntime-ep-cuda12", CUDA_PLUGIN, "onnxruntime_ep_cuda")
    code = """
from types import SimpleNamespace
from uort._packs import adopted, distributions
from uort.packs import Request
pack = adopted.Adopted(adopted.PluginWheel(distributions.find("onnxruntime-ep-cuda12")))
(provider,) = pack.providers
offers = tuple(SimpleNamespace(ep_options={"device_id": number}) for number in "10")
setups = [
    pack.uort_configure(Request(provider=provider, options=options, devices=offers))
    for options in ({}, {"device_id": 1, "use_tf32": False})
]
errors = ["cudaErrorMemoryAllocation", "cudaErrorIllegalAddress", "CUDA failure 3: init", "no"]
result = {
    "setups": [(offers.index(setup.devices[0]), setup.precision) for setup in setups],
    "kinds": [getattr(pack.uort_failure(provider, OSError(e)), "kind", None) for e in errors],
    "serial": provider.serial,
}
"""
    assert webgpu.evaluate(code, env={"PYTHONPATH": tmp_path}) == {
        "setups": [[1, "tf32"], [0, "float32"]],
        "kinds": ["out of memory", "device lost", "driver error", None],
        "serial": False,
    }
