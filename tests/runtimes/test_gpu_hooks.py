"""The GPU packs' records, and what they make of errors worded as ONNX Runtime words them."""

import pytest

from uort.packs import Failure, Workload

RUNNING = "[ONNXRuntimeError] : 1 : FAIL : Non-zero status code returned while running Conv node. "
RUNNING += "Name:'c1' Status Message: "


def cuda_call(library, status, text, call):
    return (
        f"/onnxruntime_src/onnxruntime/core/providers/cuda/cuda_call.cc:129 void onnxruntime::Cuda"
        f"Call(ERRTYPE) {library} failure {status}: {text} ; GPU=0 ; hostname=box ; file=/onnxrunt"
        f"ime_src/cuda_allocator.cc ; line=48 ; expr={call}((void**)&p, size); "
    )


def directml(code, text=""):
    return (
        "C:\\__w\\1\\s\\onnxruntime\\core\\providers\\dml\\DmlCommandRecorder.cpp(371)\\onnxruntime"
        f"_pybind11_state.pyd!00006FFFF6D1D463: (caller: 00006FFFF6D05F24) Exception(2) tid(230) "
        f"{code} {text}\r\n"
    )


NVIDIAS = {
    "malloc": (cuda_call("CUDA", 2, "out of memory", "cudaMalloc"), "out of memory"),
    "cuBLAS": (cuda_call("CUBLAS", 3, "the resource allocation failed", "f"), "out of memory"),
    "cuDNN": (cuda_call("CUDNN", 4004, "CUDNN_STATUS_INTERNAL_ERROR", "f"), "out of memory"),
    "cuRAND": (cuda_call("CURAND", 102, "(see curand.h)", "f"), "out of memory"),
    "arena": ("Failed to allocate memory for requested buffer of size 1024", "out of memory"),
    "limit": ("Available memory of 1024 is smaller than requested bytes of 4096", "out of memory"),
    "sticky": (cuda_call("CUDA", 700, "an illegal memory access", "cudaMemcpy"), "device lost"),
    "sticky, from a kernel": ("CUDA error cudaErrorLaunchFailure:launch failure", "device lost"),
    "exclusive": (cuda_call("CUDA", 46, "device(s) is/are busy", "cudaSetDevice"), "device busy"),
    "fork": (cuda_call("CUDA", 3, "initialization error", "cudaSetDevice"), "driver error"),
    "unknown": (cuda_call("CUDA", 999, "unknown error", "cudaSetDevice"), "driver error"),
    "not yet documented": (cuda_call("CUDA", 12345, "new", "cudaSetDevice"), "driver error"),
    "no handle": (cuda_call("CUBLAS", 1, "not initialized", "cublasCreate"), "driver error"),
    "not CUDA's 700": (cuda_call("CUDNN", 700, "CUDNN_STATUS_UNKNOWN", "f"), "driver error"),
    "a missing part": (cuda_call("CUDNN", 3009, "CUDNN_STATUS_NOT_SUPPORTED", "f"), "driver error"),
    "front end": ("CUDNN_FE failure 11: CUDNN_BACKEND_API_FAILED ; GPU=0", "driver error"),
    "no kernel": (cuda_call("CUDA", 209, "no kernel image", "cudaGetLastError"), "error"),
    "no kernel, by name": ("CUDA error cudaErrorNoKernelImageForDevice:no kernel image", "error"),
    "a shape": (cuda_call("CUDNN", 3002, "CUDNN_STATUS_NOT_SUPPORTED_SHAPE", "f"), "error"),
}


@pytest.mark.parametrize("pack", ["uort_pack_cuda", "uort_pack_tensorrt"])
@pytest.mark.parametrize(("message", "kind"), NVIDIAS.values(), ids=NVIDIAS)
def test_nvidias_errors_are_told_apart(source, pack, message, kind):
    failure = source(f"{pack}.pack").uort_failure(RuntimeError(RUNNING + message))
    assert failure.kind == kind
    assert not any(noise in failure.reason for noise in ("onnxruntime_src", "box", "size)"))


@pytest.mark.parametrize("pack", ["uort_pack_cuda", "uort_pack_tensorrt", "uort_pack_dml"])
def test_any_other_error_is_left_to_the_core(source, pack):
    assert source(f"{pack}.pack").uort_failure(ValueError("Got invalid dimensions")) is None


@pytest.mark.parametrize(
    ("message", "reason", "kind"),
    [
        (directml("887A0005"), "the GPU was removed or reset (error 887A0005)", "device lost"),
        (directml("887A0006"), "the GPU stopped responding (error 887A0006)", "device lost"),
        (directml("8007000E"), "the GPU ran out of memory (error 8007000E)", "out of memory"),
        (
            RUNNING + directml("80004005", "Unspecified error."),
            "DirectML failed: Unspecified error (error 80004005 in the Conv node 'c1')",
            "error",
        ),
    ],
    ids=["removed", "hung", "memory", "other"],
)
def test_directmls_errors_are_put_in_words(source, message, reason, kind):
    assert source("uort_pack_dml.pack").uort_failure(RuntimeError(message)) == Failure(reason, kind)


def test_a_message_that_python_could_not_decode_is_read_all_the_same(source):
    with pytest.raises(UnicodeDecodeError) as french:
        directml("8007000E", "Mémoire insuffisante.").encode("cp1252").decode()
    assert source("uort_pack_dml.pack").uort_failure(french.value).kind == "out of memory"


def test_nvidias_providers_share_a_gpu_and_keep_streams_out_of_cache_keys(source):
    (cuda,) = source("uort_pack_cuda.pack").uort_pack().providers
    tensorrt, rtx = source("uort_pack_tensorrt.pack").uort_pack().providers

    assert cuda.device_group == tensorrt.device_group == rtx.device_group is not None
    assert all("user_compute_stream" in each.process_options for each in (cuda, tensorrt, rtx))
    assert tensorrt.rank < rtx.static_rank < cuda.rank < rtx.rank
    assert [each.slow_build for each in (cuda, tensorrt, rtx)] == [False, True, True]


@pytest.mark.parametrize("index", [0, 1], ids=["TensorRT", "TensorRT-RTX"])
def test_a_tuned_profile_serves_only_the_shapes_that_it_holds(source, index):
    pack, shapes = source("uort_pack_tensorrt.pack"), ({"x": (1,)}, {"x": (4,)})
    workload = Workload(shapes=shapes, dynamic=True, cpus=2, reduced_precision=False)
    proposed = pack.uort_candidates(pack.uort_pack().providers[index], workload)

    (profile,) = (each for each in proposed if "_profile_" in str(each.options))
    assert profile.within_samples


def test_a_jetson_with_an_old_driver_is_told_which_jetpack(source, monkeypatch):
    too_old = source("uort_pack_cuda.support").Obstacle("driver-too-old", "540.4.0 is too old")
    monkeypatch.setattr("os.path.exists", "/etc/nv_tegra_release".__eq__)

    assert source("uort_pack_cuda.remedies").fix(too_old) == "install JetPack 7 or newer"


def test_cuda_proposes_neither_the_default_search_nor_fused_bias(source):
    workload = Workload(shapes=({"x": (1,)},), dynamic=True, cpus=2, reduced_precision=True)
    proposed = [each.options for each in source("uort_pack_cuda.pack").uort_candidates(workload)]

    assert {"cudnn_conv_algo_search": "HEURISTIC"} in proposed
    assert {"cudnn_conv_algo_search": "DEFAULT"} not in proposed
    assert not any("fuse_conv_bias" in options for options in proposed)
