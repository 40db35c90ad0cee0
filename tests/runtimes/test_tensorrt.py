"""The TensorRT pack, as far as it goes with no GPU and without the TensorRT 10 libraries."""

import re

import pytest

from tests import emulator
from tests.runtimes.support import MAPPED, PROVIDERS, SIGMOID, configure, damaged, hollow_libraries
from tests.support import graphs, wheels

pytestmark = pytest.mark.wheels

TENSORRT, RTX, CUDA = (f"{name}ExecutionProvider" for name in ("Tensorrt", "NvTensorRTRTX", "CUDA"))
EXTRA = "uort-pack-tensorrt[full]"

ATTEMPTS = "result = [(a.provider, a.reason, a.fix) for a in uort.explain(session).attempts]"


@pytest.fixture
def stub():
    return emulator.variables(emulator.ADA, stub_cuda=True)


@pytest.fixture
def system_tensorrt(stub, tmp_path):
    """Libraries on the system's search path that have TensorRT 10's names, and nothing in them."""
    hollow_libraries(
        tmp_path, *(f"libnv{n}.so.10" for n in ("infer", "onnxparser", "infer_plugin"))
    )
    return {"LD_LIBRARY_PATH": f"{tmp_path}:{stub['LD_LIBRARY_PATH']}"}


def test_without_its_libraries_it_names_the_extra_and_goes_on_to_cuda(cuda, stub):
    code = f"""{SIGMOID}
session = onnxruntime.InferenceSession(model, providers=[{TENSORRT!r}, {CUDA!r}])
{ATTEMPTS}"""
    tensorrt, on_cuda, _ = cuda.evaluate(code, env=stub)
    assert EXTRA in tensorrt[1]
    assert "[full]" in tensorrt[2]
    assert on_cuda[0] == CUDA
    assert "CUDA failure 34" in on_cuda[1]


def test_a_system_tensorrt_is_found_and_its_failure_reaches_cuda(cuda, system_tensorrt):
    assert cuda.evaluate(PROVIDERS, env=system_tensorrt)["listed"][:3] == [TENSORRT, CUDA, RTX]
    code = f"{SIGMOID}\nsession = uort.create_session(model)\n{ATTEMPTS}"
    attempts = cuda.evaluate(code, env=system_tensorrt)
    assert [name for name, *_ in attempts] == [TENSORRT, RTX, CUDA, "OpenVINOExecutionProvider"]
    assert "CUDA failure 34" in attempts[2][1]


def test_tensorrt_rtx_comes_after_cuda_for_open_shapes_or_when_cuda_has_options(
    cuda, stub, tmp_path
):
    code = f"""{SIGMOID}
import sys
sessions = (
    uort.create_session(sys.argv[1]),
    uort.create_session(model, provider_options={{"cuda": {{"gpu_mem_limit": 2**30}}}}),
)
tried = [[attempt.provider for attempt in uort.explain(each).attempts] for each in sessions]
result = [[name for name in names if name in {(CUDA, RTX)}] for names in tried]
"""
    assert cuda.evaluate(code, graphs.save(tmp_path, graphs.relu()), env=stub) == [[CUDA, RTX]] * 2


def test_it_needs_compute_capability_7_5(cuda):
    found = cuda.evaluate(PROVIDERS, env=emulator.variables(emulator.Machine((emulator.V100,))))
    assert "7.5 or later, not for Tesla V100" in found["tensorrt"]["reason"]


def test_the_rtx_plugin_loads_and_registers_once_with_the_shared_cuda_runtime(cuda, stub):
    code = f"""{MAPPED}
import onnxruntime, uort
from uort_pack_tensorrt import pack
provider = pack.uort_pack().providers[1]
pack.uort_load(provider)
onnxruntime.register_execution_provider_library(provider.name, str(provider.plugin))
names = [p.name for p in uort.Environment().providers()]
result = names.count(provider.name), mapped("libcudart"), len(mapped("nv_tensorrt_rtx"))
"""
    cudart = str(cuda.site_packages / "nvidia/cu13/lib/libcudart.so.13")
    assert cuda.evaluate(code, env=stub) == [1, [cudart], 1]


def test_loading_tensorrt_rtx_leaves_classic_tensorrt_its_own_functions(cuda, system_tensorrt):
    code = f"""{SIGMOID}
import ctypes, sys
from uort_pack_tensorrt import pack
def is_global():
    return hasattr(ctypes.CDLL(None), "createInferBuilder_INTERNAL")
classic, rtx = pack.uort_pack().providers
pack.uort_load(rtx)
result = [is_global()]
import onnxruntime_ep_nv_tensorrt_rtx
result.append(is_global())
try:
    pack.uort_load(classic)
except uort.ProviderError as error:
    result.append(error.fix)
"""
    after_ours, after_nvidias, fix = cuda.evaluate(code, env=system_tensorrt)
    assert (after_ours, after_nvidias) == (False, True)
    assert "do not import it" in fix


def test_tensorrt_rtx_is_not_listed_under_wsl(cuda, stub):
    wsl = "import platform; platform.release = lambda: '6.6.87.2-microsoft-standard-WSL2'"
    found = cuda.evaluate(f"{wsl}\n{PROVIDERS}", env=stub)
    assert "finds no GPU under WSL" in found["tensorrt-rtx"]["reason"]
    assert (CUDA in found["listed"], RTX in found["listed"]) == (True, False)


@pytest.mark.slow
def test_cuda_12_has_both_providers_as_far_as_the_driver(tmp_path, system_tensorrt):
    venv = wheels.Venv(tmp_path / "venv").install("uort-all-cuda12")
    code = f"""{MAPPED}{SIGMOID}{PROVIDERS}
session = uort.create_session(model, prefer=["tensorrt", "tensorrt-rtx", "cuda"])
result["reasons"] = [attempt.reason for attempt in uort.explain(session).attempts]
from uort_pack_tensorrt_cuda12 import pack
rtx = pack.uort_pack().providers[1]
pack.uort_load(rtx)
onnxruntime.register_execution_provider_library(rtx.name, str(rtx.plugin))
result["cudart"] = mapped("libcudart")
"""
    found = venv.evaluate(code, env=system_tensorrt)
    assert (found["name"], found["listed"][:3]) == ("cuda12", [TENSORRT, CUDA, RTX])
    assert "no device" in found["reasons"][1]
    assert "CUDA failure 34" in found["reasons"][2]
    assert found["cudart"] == [str(venv.site_packages / "nvidia/cuda_runtime/lib/libcudart.so.12")]


def test_cuda_12_has_a_pack_of_its_own(cuda12):
    cuda12.install("--no-deps", "uort-pack-tensorrt-cuda12")
    found = cuda12.evaluate(PROVIDERS, env=emulator.variables(emulator.OLD_DRIVER))
    cuda12.uninstall("uort-pack-tensorrt-cuda12")
    assert "uort-pack-tensorrt-cuda12[full]" in found["tensorrt"]["reason"]
    assert "nvidia-cuda-runtime-cu12" in found["tensorrt-rtx"]["reason"]


def test_a_truncated_rtx_library_takes_out_only_that_provider(cuda, stub):
    (file,) = cuda.site_packages.glob("onnxruntime_ep_nv*/libtensorrt_rtx.so.*.*")
    with damaged(file, 9999):
        found = cuda.evaluate(PROVIDERS, env=stub)
    assert "truncated" in found["tensorrt-rtx"]["reason"]
    assert found["listed"][0] == CUDA


def test_switches_and_integers_are_spelt_as_the_provider_reads_them(cuda):
    given = {
        "trt_fp16_enable": 1,
        "trt_dump_subgraphs": "0",
        "trt_engine_cache_enable": True,
        "trt_max_workspace_size": 2**32,
        "trt_dla_core": False,
    }
    asked = (given, {}, {"trt_int8_enable": 2})
    passed, default, mistaken = configure(
        cuda, "uort_pack_tensorrt", *asked, env=emulator.variables(emulator.ADA)
    )
    assert list(passed["options"].values()) == ["True", "False", "True", "4294967296", "0"]
    assert (passed["precision"], default["precision"]) == ("float16", "tf32")
    assert mistaken["error"] == "UsageError"


def test_the_real_runtime_parses_every_switch_candidate_and_cache_option(cuda, stub, tmp_path):
    code = f"""{SIGMOID}
import pathlib, re, sys
from onnxruntime.capi import _pybind_state as binding, onnxruntime_pybind11_state as library
from uort.packs import Request, Workload
from uort_pack_tensorrt import pack
provider = pack.uort_pack().providers[0]

def refusal(options):
    session = binding.InferenceSession(binding.SessionOptions(), model, True, False)
    try:
        session.initialize_session([provider.name], [options], set())
    except Exception as error:
        return str(error)

def ours(options):
    request = Request(provider=provider, options=options)
    setup = pack.uort_configure(request)
    cached = pack.uort_compile_cache(request, setup, pathlib.Path(sys.argv[1]), False)
    return (cached or setup).options

messages = pathlib.Path(library.__file__).read_bytes()
switches = [key.decode() for key in re.findall(rb"key '(trt_\\w+)' should be 'True'", messages)]
shapes = ({{"x": (1, 8)}}, {{"x": (4, 8)}})
workload = Workload(shapes=shapes, dynamic=True, cpus=2, reduced_precision=True)
asked = [c.options for c in pack.uort_candidates(provider, workload)]
asked.append(dict.fromkeys(switches, 1))
result = len(switches), [refusal(ours(o)) for o in asked], refusal({{"trt_fp16_enable": "1"}})
"""
    switches, refusals, unconverted = cuda.evaluate(code, tmp_path, env=stub)
    assert switches >= 20
    assert set(refusals) == {None}
    assert "should be 'True' or 'False'" in unconverted


def test_tensorrt_rtx_gets_its_gpu_as_a_device_and_not_as_an_option(cuda):
    code = """
from types import SimpleNamespace as Stand
from uort.packs import Request
from uort_pack_tensorrt import pack
offered = tuple(Stand(memory_info=lambda _, n=n: Stand(device_id=n)) for n in (1, 0))
options = {"device_id": 1, "enable_cuda_graph": True}
request = Request(provider=pack.uort_pack().providers[1], options=options, devices=offered)
setup = pack.uort_configure(request)
result = setup.options, setup.devices == offered[:1]
"""
    two = emulator.variables(emulator.Machine((emulator.RTX_4090, emulator.RTX_4090)))
    assert cuda.evaluate(code, env=two) == [{"enable_cuda_graph": "1"}, True]


@pytest.mark.parametrize(("driver", "listed"), [("580.95.05", False), ("590.48.01", True)])
def test_tensorrt_rtx_needs_the_driver_that_nvidia_names(cuda, driver, listed):
    found = cuda.evaluate(PROVIDERS, env=emulator.variables(emulator.ADA._replace(driver=driver)))
    assert (CUDA in found["listed"], RTX in found["listed"]) == (True, listed)
    assert listed or "TensorRT-RTX needs 590.48.01 or newer" in found["tensorrt-rtx"]["reason"]


def test_its_variables_hold_for_a_program_that_gives_no_options(cuda):
    variables = {
        "ORT_TENSORRT_FP16_ENABLE": "2",
        "ORT_TENSORRT_ENGINE_CACHE_ENABLE": "0",
        "ORT_TENSORRT_ENGINE_CACHE_PATH": "old",
        "ORT_TENSORRT_CACHE_PATH": "engines",
        "ORT_TENSORRT_MAX_WORKSPACE_SIZE": "",
    }
    env = emulator.variables(emulator.ADA) | variables
    bare, own = configure(cuda, "uort_pack_tensorrt", {}, {"trt_dla_core": 1}, env=env)
    assert bare["options"] == {
        "trt_fp16_enable": "True",
        "trt_engine_cache_enable": "False",
        "trt_engine_cache_path": "engines",
    }
    assert (bare["precision"], own["precision"]) == ("float16", "tf32")
    assert own["options"] == {"trt_dla_core": "1"}


def test_what_is_remembered_is_tied_to_its_variables(cuda, system_tensorrt):
    code = f"""
import os
from uort._packs.registry import Registry
registry = Registry()
before = registry.availability({TENSORRT!r}).versions
os.environ["ORT_TENSORRT_FP16_ENABLE"] = "1"
result = sorted(registry.availability({TENSORRT!r}).versions.items() - before.items())
"""
    assert cuda.evaluate(code, env=system_tensorrt) == [["ORT_TENSORRT_FP16_ENABLE", "1"]]


def test_every_variable_of_the_real_provider_becomes_one_of_its_options(cuda, source):
    (library,) = cuda.site_packages.glob("uort_pack_cuda/*/*/capi/*providers_tensorrt.so")
    words = set(map(bytes.decode, re.findall(rb"\b(?:ORT|trt)_\w+", library.read_bytes())))
    options = source("uort_pack_tensorrt.variables").OPTIONS
    assert {word for word in words if word.startswith("ORT_TENSORRT_")} <= options.keys()
    assert {*options, *options.values()} <= words
