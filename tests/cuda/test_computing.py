"""The real CUDA provider computes over the emulator, on plain `onnxruntime-gpu` and on UORT."""

import numpy as np

from tests.support import graphs, models

CUDA = "CUDAExecutionProvider"


def test_a_real_convolutional_model_is_right_with_every_node_emulated(lab):
    np.save(lab.folder / "x.npy", models.image(2, 3, 48, 96)["x"])
    program = """
model, x = sys.argv[1], np.load("x.npy")
session = ort.InferenceSession(model, providers=from_the_list())
result = answers(session, model, x), session.get_providers()[0], gpu.fakecuda_launches() > 200
"""
    assert lab.same(program, models.model("ocr-classifier")) == [True, CUDA, True]
    assert lab.events("skipped") == lab.events("missing") == lab.events("fault") == []


def test_the_host_cannot_read_gpu_memory(lab):
    program = """
import ctypes
value = on_gpu(rand(4))
if (child := os.fork()) == 0:
    ctypes.string_at(value.data_ptr(), 16)
    os._exit(0)
result = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
"""
    assert lab.plain(program) == -11


def test_each_emulated_kernel_agrees_with_the_cpu_provider(lab):
    rng = np.random.default_rng(0)
    shapes = {"same": (2, 3, 4, 4), "scalar": (), "channel": (3, 1, 1), "odd": (2, 1, 4, 1)}
    shapes |= {"w": (48, 5), "row": (5,), "column": (2, 1), "f": (6, 1, 3, 3), "bias": (6,)}
    weights = {name: np.asarray(rng.uniform(0.5, 2, shape), "f") for name, shape in shapes.items()}
    nodes = [
        *(f"{op}(x)" for op in ("Neg", "Relu", "Sigmoid", "Tanh", "HardSigmoid", "Softmax")),
        *(f"Sub(x, {other})" for other in ("same", "scalar", "channel", "odd")),
        *(f"Sub({other}, x)" for other in ("scalar", "odd")),
        *("Add(x, same)", "Mul(x, same)", "Div(x, same)", "Clip(x, scalar)"),
        *("Gemm<beta = 0.5>(flat, w, row)", "Gemm(flat, w, column)", "MatMul(x, same)"),
        *(
            f"{kind}Pool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(x)"
            for kind in ("Max", "Average")
        ),
        "Conv<group = 3, strides = [2, 1], dilations = [1, 2], pads = [2, 2, 2, 2]>(x, f, bias)",
    ]
    outputs = ", ".join(f"y{index}" for index in range(len(nodes)))
    body = " ".join(f"y{index} = {node}" for index, node in enumerate(nodes))
    text = f"each (float[2, 3, 4, 4] x) => ({outputs}) {{ flat = Flatten(x) {body} }}"
    program = """
feed = {"x": rand(2, 3, 4, 4)}
sessions = [ort.InferenceSession(sys.argv[1], providers=[name]) for name in (CUDA, CPU)]
on_cuda, on_cpu = (session.run(None, feed) for session in sessions)
result = [bool(np.allclose(a, b, atol=1e-4)) for a, b in zip(on_cuda, on_cpu)]
"""
    right = lab.plain(program, lab.save(graphs.parse(text, **weights)))
    assert dict(zip(nodes, right, strict=True)) == dict.fromkeys(nodes, True)
