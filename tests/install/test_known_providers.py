"""Core ML and MIGraphX get the options that their makers document. Neither can run here."""

import shutil
import sys
from pathlib import Path

import onnxruntime
import pytest
from onnxruntime.capi import _pybind_state as binding

from tests.runtimes.test_adopted import BY_THE_GUIDANCE, install
from tests.support import wheels
from uort._packs import adopted, builtin, distributions
from uort.packs import Request

FOLDER = Path("cache")


@pytest.fixture
def core_ml(monkeypatch):
    listed = ["CoreMLExecutionProvider", "AzureExecutionProvider", "CPUExecutionProvider"]
    monkeypatch.setattr(binding, "get_available_providers", lambda: listed)
    return builtin.uort_pack().providers[0]


@pytest.mark.parametrize(
    ("options", "precision"),
    [
        ({}, "float32"),
        ({"AllowLowPrecisionAccumulationOnGPU": True}, "float16"),
        ({"ModelFormat": "NeuralNetwork"}, "float16"),
        ({"ModelFormat": "NeuralNetwork", "MLComputeUnits": "CPUOnly"}, "float32"),
    ],
)
def test_core_ml(core_ml, options, precision):
    request = Request(provider=core_ml, options=options)
    setup = builtin.uort_configure(request)
    assert setup.options["ModelFormat"] == options.get("ModelFormat", "MLProgram")
    assert (core_ml.short_name, setup.precision) == ("coreml", precision)
    cached = builtin.uort_compile_cache(request, setup, FOLDER, False)
    assert cached.options == {**setup.options, "ModelCacheDirectory": "cache"}
    assert builtin.uort_compile_cache(request, cached, FOLDER, False) is None


@pytest.fixture
def site(tmp_path, monkeypatch):
    install(
        tmp_path,
        "onnxruntime-ep-migraphx",
        BY_THE_GUIDANCE.format(name="MIGraphXExecutionProvider"),
    )
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    sys.modules.pop("onnxruntime_ep_migraphx", None)


@pytest.mark.parametrize(
    ("given", "passed", "precision"),
    [
        ({"device_id": 1}, {"device_id": "1", "cache_dir": "cache"}, "float32"),
        ({"fp16_enable": True}, {"fp16_enable": "1", "cache_dir": "cache"}, "float16"),
        ({"migraphx_model_cache_dir": "mine"}, {"cache_dir": "mine"}, "float32"),
        ({"migraphx_bf16_enable": "1", "disable_caching": "1"}, None, "bfloat16"),
    ],
)
def test_migraphx(site, given, passed, precision):
    pack = adopted.Adopted(adopted.PluginWheel(distributions.find("onnxruntime-ep-migraphx")))
    (provider,) = pack.providers
    request = Request(provider=provider, options=given, devices=("first", "second"))
    setup = pack.uort_configure(request)
    assert (provider.short_name, setup.precision) == ("migraphx", precision)
    assert setup.devices == (request.devices[given.get("device_id", 0)],)
    assert (pack.uort_compile_cache(request, setup, FOLDER) or setup).options == (passed or given)


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs cc on Linux")
def test_migraphx_needs_neither_a_link_nor_a_search_path(site):
    (runtime,) = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*")
    plugin = site / "onnxruntime_ep_migraphx/plugin.so"
    links = ("-xnone", "-Wl,--no-as-needed", runtime)
    wheels.call("cc", "-shared", "-o", plugin, "-xc", "-", *links, input="int toy;")
    (site / "migraphx.py").write_text("print('ROCm is set up')")
    code = f"""
import sys; sys.path.append({str(site)!r})
import uort
print(*(state.reason for state in uort.Environment().providers() if state.short_name == "migraphx"))
"""
    said = wheels.call(sys.executable, "-c", code).stdout
    assert said.startswith("ROCm is set up")
    assert "CreateEpFactories" in said  # It loaded, and has none of a plugin's functions.
