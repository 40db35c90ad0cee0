"""Adopting vendors' plugin wheels. These are made-up wheels around the real WebGPU plugin."""

import platform
import sys

import pytest

from tests.runtimes.support import PROVIDERS, SIGMOID, damaged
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
    install(tmp_path, "onnxruntime-ep-cuda13", BY_THE_GUIDANCE.format(name="CUDAExecutionProvider"))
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
