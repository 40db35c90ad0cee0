"""NVIDIA's real libraries, loaded from the installed wheels as far as NVIDIA's stub driver."""

from pathlib import Path

import pytest

from tests import emulator
from tests.runtimes.support import MAPPED, PROVIDERS, SIGMOID, configure, damaged, hollow_libraries
from tests.support import wheels

pytestmark = pytest.mark.wheels

STUB_ERROR = "CUDA failure 34"
NVIDIAS = 'mapped("libcudart", "libcublas", "libcudnn", "libcufft", "libcurand", "libnvrtc")'

ON_GPU = f"""{SIGMOID}{MAPPED}
try:
    onnxruntime.OrtValue.ortvalue_from_numpy(feed["x"], "cuda", 0)
except Exception as error:
    result = {{"error": str(error), "mapped": {NVIDIAS}}}
"""

# Like PyTorch's builds that bring their own libraries: it loads them all as it is imported.
TORCH = """
import ctypes, pathlib
for file in sorted(pathlib.Path(__file__).with_name("lib").iterdir()):
    ctypes.CDLL(str(file))
"""


@pytest.fixture
def stub():
    return emulator.variables(emulator.TURING, stub_cuda=True)


def another_cudnn(cuda, folder):
    """A second cuDNN, small but with the real one's names."""
    real = (cuda.site_packages / "nvidia/cudnn/lib").glob("*.so.9")
    return hollow_libraries(folder, *(file.name for file in real))


def cudnn_folders(found):
    return {Path(file).parent for file in found["mapped"] if "libcudnn" in file}


def check_chain(venv, stub):
    found = venv.evaluate(ON_GPU, env=stub)
    assert STUB_ERROR in found["error"]
    # A CUDA toolkit on the system could hide a missing wheel.
    assert all(Path(file).is_relative_to(venv.site_packages / "nvidia") for file in found["mapped"])
    names = {Path(file).name.partition(".")[0] for file in found["mapped"]}
    assert names >= {"libcudart", "libcublasLt", "libcudnn", "libcudnn_cnn", "libcufft", "libnvrtc"}


def test_asking_for_cuda_memory_loads_the_chain_from_the_wheels(cuda, stub):
    check_chain(cuda, stub)


@pytest.mark.slow
def test_the_cuda_12_chain_loads_from_its_wheels(tmp_path, stub):
    check_chain(wheels.Venv(tmp_path / "venv").install("uort-pack-cuda12"), stub)


@pytest.mark.parametrize("runtime", ["", "stock"], ids=["in its runtime", "from a worker"])
def test_a_session_reaches_the_driver_and_then_falls_back_with_its_error(cuda, stub, runtime):
    code = f"""{SIGMOID}
session = onnxruntime.InferenceSession(model, providers=["CUDAExecutionProvider"])
total = float(session.run(None, feed)[0].sum())
result = total, session.get_providers(), uort.explain(session).attempts[0].reason
"""
    total, providers, reason = cuda.evaluate(code, env=stub | {"UORT_RUNTIME": runtime})
    assert (total, providers) == (30, ["CPUExecutionProvider"])
    assert STUB_ERROR in reason


def test_preload_dlls_finds_the_wheels_and_says_nothing(cuda, stub):
    code = f"""{MAPPED}
import contextlib, io, onnxruntime
with contextlib.redirect_stdout(io.StringIO()) as printed:
    onnxruntime.preload_dlls(cudnn=False)
    without = mapped("libcudnn")
    onnxruntime.preload_dlls()
result = printed.getvalue(), without, {NVIDIAS}
"""
    printed, without, loaded = cuda.evaluate(code, env=stub)
    assert (printed, without) == ("", [])
    assert {Path(file).parents[2] for file in loaded} == {cuda.site_packages / "nvidia"}


def test_another_cudnn_on_the_search_path_is_not_mixed_in(cuda, stub, tmp_path):
    other = another_cudnn(cuda, tmp_path / "lib")
    ask_by_name = f"""{ON_GPU}
import ctypes
ctypes.CDLL("libcudnn_heuristic.so.9")  # As cuDNN does, on its first convolution.
result["mapped"] = mapped("libcudnn")
"""
    path = f"{other}:{stub['LD_LIBRARY_PATH']}"
    found = cuda.evaluate(ask_by_name, env={"LD_LIBRARY_PATH": path})
    assert cudnn_folders(found) == {cuda.site_packages / "nvidia/cudnn/lib"}


def test_a_cudnn_that_is_already_loaded_is_completed_from_its_own_folder(cuda, stub, tmp_path):
    other = another_cudnn(cuda, tmp_path / "lib")
    code = f"import ctypes; ctypes.CDLL({str(other / 'libcudnn_graph.so.9')!r})\n{ON_GPU}"
    assert cudnn_folders(cuda.evaluate(code, env=stub)) == {other}


@pytest.mark.parametrize("order", ["import torch\n{}", "{}\nimport torch"], ids=["first", "later"])
def test_pytorchs_own_cudnn_is_the_only_one_whenever_it_is_imported(cuda, stub, tmp_path, order):
    own = another_cudnn(cuda, tmp_path / "torch" / "lib")
    (own.parent / "__init__.py").write_text(TORCH)
    code = order.replace("{}", ON_GPU) + '\nresult["mapped"] = mapped("libcudnn")'
    assert cudnn_folders(cuda.evaluate(code, env=stub | {"PYTHONPATH": tmp_path})) == {own}


def test_libraries_in_the_working_folder_are_not_loaded(cuda, stub, tmp_path):
    another_cudnn(cuda, tmp_path / "nvidia" / "cudnn" / "lib")
    (another_cudnn(cuda, tmp_path / "torch" / "lib").parent / "__init__.py").touch()
    found = cuda.evaluate(ON_GPU, env=stub, cwd=tmp_path)
    assert cudnn_folders(found) == {cuda.site_packages / "nvidia/cudnn/lib"}


@pytest.mark.parametrize(
    ("file", "keep", "reason", "wheel"),
    [
        ("nvidia/cu13/lib/libcudart.so.13", None, "is missing", "nvidia-cuda-runtime"),
        ("nvidia/cu13/lib/libcublasLt.so.13", None, "is missing", "nvidia-cublas"),
        ("nvidia/cudnn/lib/libcudnn_cnn.so.9", 9999, "is truncated", "nvidia-cudnn-cu13"),
        ("uort_pack_cuda/*/*/capi/*providers_cuda.so", 9999, "is truncated", "uort install cuda"),
    ],
)
def test_a_damaged_library_is_named_with_its_wheel(cuda, stub, file, keep, reason, wheel):
    (file,) = cuda.site_packages.glob(file)
    with damaged(file, keep):
        found = cuda.evaluate(PROVIDERS, env=stub)["cuda"]
    assert not found["available"]
    assert f"{file.name} {reason}" in found["reason"]
    assert wheel in found["fix"].replace("_", "-")


def test_options_pass_through_and_set_the_precision(cuda):
    given = {
        "gpu_mem_limit": 2**33,
        "prefer_nhwc": True,
        "arena_extend_strategy": "kSameAsRequested",
    }
    asked = (given, {"use_tf32": False}, {"use_tf32": "maybe"})
    passed, exact, mistaken = configure(
        cuda, "uort_pack_cuda", *asked, env=emulator.variables(emulator.ADA)
    )
    (turing,) = configure(cuda, "uort_pack_cuda", {}, env=emulator.variables(emulator.TURING))
    assert passed["options"] == given | {"gpu_mem_limit": "8589934592", "prefer_nhwc": "1"}
    assert [setup["precision"] for setup in (passed, exact, turing)] == ["tf32", *["float32"] * 2]
    assert (mistaken["error"], mistaken["reason"]) == ("UsageError", "use_tf32 is 'maybe'")


def test_the_real_provider_parses_every_tuning_candidate(cuda, stub):
    code = f"""{SIGMOID}
from uort.packs import Request, Workload
from uort_pack_cuda import pack
from onnxruntime.capi import _pybind_state as binding
(provider,) = pack.uort_pack().providers
pack.uort_load()
def refusal(options):
    setup = pack.uort_configure(Request(provider=provider, options=options))
    session = binding.InferenceSession(binding.SessionOptions(), model, True, False)
    try:
        session.initialize_session([provider.name], [setup.options], set())
    except Exception as error:
        return str(error)
workload = Workload(shapes=({{"x": (1,)}},), dynamic=True, cpus=2, reduced_precision=True)
result = [refusal(c.options) for c in pack.uort_candidates(workload)], refusal({{"absent": 1}})
"""
    candidates, unknown = cuda.evaluate(code, env=stub)
    assert "absent" in unknown
    assert len(candidates) > 3
    assert all(STUB_ERROR in refusal and "cudaSetDevice" in refusal for refusal in candidates)


def test_every_status_has_the_name_that_nvidias_own_library_gives_it(cuda):
    code = """
import ctypes
from uort_pack_cuda import libraries, statuses
libraries.load()
namers = {
    "CUDA": ctypes.CDLL("libcudart.so.13").cudaGetErrorName,
    "CUBLAS": ctypes.CDLL("libcublas.so.13").cublasGetStatusName,
    "CUDNN": ctypes.CDLL("libcudnn.so.9").cudnnGetErrorString,
}
for namer in namers.values():
    namer.restype = ctypes.c_char_p
result = [
    (name, namers[library](code).decode())
    for kind in statuses.STATUSES.values()
    for (library, code), name in kind.items()
    if library in namers
]
"""
    ours, theirs = zip(*cuda.evaluate(code), strict=True)
    assert len(ours) > 30
    assert ours == theirs
