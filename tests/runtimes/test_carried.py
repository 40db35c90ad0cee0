"""What must work under every runtime."""

import onnx
import pytest

from tests import emulator
from tests.emulator import libraries
from tests.runtimes.support import MAPPED, SIGMOID, hollow_libraries
from tests.support import wheels

pytestmark = pytest.mark.wheels


@pytest.fixture(params=["stock", "cuda"])
def runtime(request):
    return {"UORT_RUNTIME": request.param} | emulator.variables(emulator.TURING)


@pytest.mark.slow
def test_the_subpackages_come_from_the_runtime_and_work(cuda, runtime, tmp_path):
    code = f"""{SIGMOID}
import onnx, os, sys
from onnx import helper, numpy_helper
import onnxruntime.backend, onnxruntime.quantization, onnxruntime.transformers.float16
from onnxruntime.tools import onnx_model_utils

x, y = (helper.make_tensor_value_info(name, 1, ["n", 8]) for name in "xy")
weights = [numpy_helper.from_array(numpy.eye(8, dtype="f"), "w")]
graph = helper.make_graph([helper.make_node("MatMul", ["x", "w"], ["y"])], "g", [x], [y], weights)
matmul = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
onnx_model_utils.make_dim_param_fixed(matmul.graph, "n", 1)
onnx.save(matmul, "float.onnx")
onnxruntime.quantization.quantize_dynamic("float.onnx", "int8.onnx")
ones = numpy.ones((1, 8), "f")
half = onnxruntime.transformers.float16.convert_float_to_float16(onnx.load("float.onnx"))
parts = ["backend", "datasets", "quantization", "tools", "transformers"]
result = {{
    "homes": list({{os.path.dirname(getattr(onnxruntime, part).__path__[0]) for part in parts}}),
    "int8": float(onnxruntime.InferenceSession("int8.onnx").run(None, {{"x": ones}})[0].sum()),
    "backend": float(onnxruntime.backend.run(matmul, ones)[0].sum()),
    "half": half.graph.initializer[0].data_type,
    "device": onnxruntime.get_device(),
}}
"""
    found = cuda.evaluate(code, env=runtime, cwd=tmp_path)
    carried = runtime["UORT_RUNTIME"] == "cuda"
    home = (
        cuda.site_packages
        / ("uort_pack_cuda/runtime" if carried else "uort_runtime")
        / "onnxruntime"
    )
    assert found == {
        "homes": [str(home)],
        "int8": pytest.approx(8, rel=0.01),
        "backend": 8,
        "half": onnx.TensorProto.FLOAT16,
        "device": "GPU" if carried else "CPU",
    }


def test_a_plugin_pack_runs(cuda, runtime):
    code = f"""{SIGMOID}
session = uort.create_session(model, prefer="openvino", strict=True)
result = float(session.run(None, feed)[0].sum()), uort.explain(session).provider
"""
    assert cuda.evaluate(code, env=runtime) == [30, "OpenVINOExecutionProvider"]


def test_print_debug_info_lists_the_packs(cuda, runtime):
    printed = cuda.run(
        "-c", "import onnxruntime; onnxruntime.print_debug_info()", env=runtime
    ).stdout
    assert "Python package, version and location" in printed
    assert f"Runtime: {runtime['UORT_RUNTIME']} 1." in printed
    assert "uort-pack-cuda==" in printed
    assert "CUDAExecutionProvider: available: device_id 0: Tesla T4" in printed
    assert "TensorrtExecutionProvider: not available: TensorRT 10 is not installed" in printed


def test_the_c_library_is_carried_for_native_hosts(cuda):
    code = """
import ctypes, sys
library = ctypes.CDLL(sys.argv[1])
library.OrtGetApiBase.restype = ctypes.POINTER(ctypes.CFUNCTYPE(ctypes.c_char_p))
result = library.OrtGetApiBase()[1]().decode()
"""
    (library,) = cuda.site_packages.glob("uort_pack_cuda/runtime/*/capi/libonnxruntime.so*")
    assert library.name.endswith(cuda.evaluate(code, library))


@pytest.fixture
def new_model(tmp_path):
    """A model of opset 27, which the CUDA 12 pack's ONNX Runtime 1.26 does not know."""
    x, y = (onnx.helper.make_tensor_value_info(name, 1, [2]) for name in "xy")
    graph = onnx.helper.make_graph([onnx.helper.make_node("Neg", ["x"], ["y"])], "g", [x], [y])
    opsets = [onnx.helper.make_opsetid("", 27)]
    onnx.save(
        onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10), tmp_path / "m.onnx"
    )
    return tmp_path / "m.onnx"


@pytest.mark.parametrize("create", ["uort.create_session", "onnxruntime.InferenceSession"])
def test_a_model_too_new_for_the_carried_runtime_is_served_by_stock(cuda12, new_model, create):
    code = f"""
import numpy, onnxruntime, sys, uort
session = {create}(sys.argv[1])
output = session.run(None, {{"x": numpy.ones(2, "f")}})[0].tolist()
result = onnxruntime.__version__, output, str(uort.explain(session))
"""
    version, output, told = cuda12.evaluate(
        code, new_model, env=emulator.variables(emulator.PASCAL)
    )
    assert (version, output) == ("1.26.0", [-1, -1])
    assert "in a worker process" in told
    assert "1.26.0 (cuda12); the stock runtime is 1." in told


def test_requiring_cuda_for_such_a_model_names_the_way_out(cuda12, new_model, tmp_path):
    stems = ("cudart", "nvrtc", "cublas", "cublasLt", "nvJitLink")
    names = [f"lib{stem}.so.12" for stem in stems] + ["libcurand.so.10", "libcufft.so.11"]
    names += [f"libcudnn{part}.so.9" for part in ("", "_graph", "_ops")]
    hollow_libraries(tmp_path / "site/nvidia/all/lib", *names)
    code = """
import sys, uort
try:
    uort.create_session(sys.argv[1], prefer="cuda", strict=True)
except uort.UortError as error:
    result = str(error)
"""
    env = emulator.variables(emulator.PASCAL) | {"PYTHONPATH": tmp_path / "site"}
    error = cuda12.evaluate(code, new_model, env=env)
    assert "opset 27, which is too new for ONNX Runtime 1.26.0" in error
    assert "UORT_RUNTIME=stock" in error


@pytest.mark.slow
@pytest.mark.parametrize("cuda_release", [13, 12])
def test_onnxruntime_genai_gets_the_packs_c_library_with_nvidias(tmp_path, cuda_release):
    pack = libraries.PACKS[cuda_release]
    venv = libraries.install(wheels.Venv(tmp_path / "venv"), cuda_release)
    venv.install(pack, "onnxruntime-genai")
    code = f"""{MAPPED}
import numpy, sys, onnxruntime_genai as genai
genai.Tensor(numpy.ones(2, "f"))  # This needs the runtime's C API.
result = mapped("libonnxruntime.so"), bool(mapped("libcublas.so")), "onnxruntime" in sys.modules
"""
    (library,), has_cublas, imported = venv.evaluate(code, env=emulator.variables(emulator.ADA))
    assert f"/{pack.replace('-', '_')}/runtime/" in library
    assert (has_cublas, imported) == (True, False)
