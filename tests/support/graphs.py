"""Small models, each written for one behaviour."""

import numpy as np
import onnx
from onnx import numpy_helper


def parse(text, opset=17, **weights):
    """A model's bytes from ONNX's text form of its graph, with these arrays as initializers."""
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}]> {text}')
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in weights.items())
    return model.SerializeToString()


def relu():
    """So small that OpenVINO's overhead makes it several times slower than the CPU provider."""
    return parse("relu (float[N] x) => (float[N] y) { y = Relu(x) }")


def dense(seed=0, width=64, layers=2):
    """`x` of N x width through a few layers, to `y`; the first layer's result is `h0` too."""
    rng = np.random.default_rng(seed)
    weights = {
        f"w{i}": rng.normal(0, width**-0.5, (width, width)).astype("f") for i in range(layers)
    }
    names = ["x", *(f"h{i}" for i in range(layers - 1)), "y"]
    nodes = "".join(
        f"m{i} = MatMul({names[i]}, w{i}) {names[i + 1]} = Tanh(m{i}) " for i in range(layers)
    )
    tensor = f"float[N, {width}]"
    return parse(f"dense ({tensor} x) => ({tensor} y, {tensor} h0) {{ {nodes} }}", **weights)


def rows(count=3, width=64, seed=0):
    """An input for `dense`."""
    return {"x": np.random.default_rng(seed).normal(0, 1, (count, width)).astype("f")}


def doubled():
    """`x + x` on int64, which OpenVINO computes in 32 bits."""
    return parse("doubled (int64[N] x) => (int64[N] y) { y = Add(x, x) }")


def lookup():
    """A table of ten rows, indexed by int64 ids."""
    table = np.arange(40, dtype="f").reshape(10, 4)
    return parse("lookup (int64[N] ids) => (float[N, 4] y) { y = Gather(table, ids) }", table=table)


def wrong_on_openvino():
    """A cast to int64, which OpenVINO keeps to the int32 range. See `WRONG_FEED`.

    No guard sees it coming, because the result looks like a length that the model predicts.
    """
    nodes = "p = LeakyRelu<alpha = 1.0>(x) y = Cast<to = 7>(p) n = ReduceMin(y) z = Slice(x, at, n)"
    return parse(f"wide (float[N] x) => (int64[N] y) {{ {nodes} }}", at=np.array([0]))


WRONG_FEED = {"x": np.array([1, 2.0**40], "f")}
WRONG_ANSWER = [1, 2**40]


def save(folder, content, name="model.onnx"):
    """Write a model, and return its path."""
    (folder / name).write_bytes(content)
    return folder / name


def save_with_external_data(folder, content):
    """Write a model with its weights in `weights.bin`, and return its path."""
    folder.mkdir(exist_ok=True)
    (folder / "weights.bin").unlink(missing_ok=True)
    model, path = onnx.load_from_string(content), folder / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    return path
