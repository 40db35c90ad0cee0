"""distilgpt2 as an ONNX decoder with a KV cache, written from its published weights."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from safetensors.numpy import load_file

from tests.support import models

REPOSITORY = "distilbert/distilgpt2"
LAYERS = 6

_START = """
    so_far = Shape<start = 2, end = 3>(past_key0)
    first = Squeeze(so_far)
    count = Shape<start = 1>(ids)
    new = Squeeze(count)
    end = Add(first, new)
    positions = Range(first, end, one)
    all_positions = Range(zero, end, one)
    column = Unsqueeze(positions, last_axis)
    visible = LessOrEqual(all_positions, column)
    mask = Where(visible, nothing, hidden)
    words = Gather(wte_weight, ids)
    places = Gather(wpe_weight, positions)
    x0 = Add(words, places)
"""
_LAYER = """
    a# = LayerNormalization(x#, h_#_ln_1_weight, h_#_ln_1_bias)
    b# = MatMul(a#, h_#_attn_c_attn_weight)
    c# = Add(b#, h_#_attn_c_attn_bias)
    d# = Reshape(c#, by_head)
    e# = Transpose<perm = [0, 2, 1, 3]>(d#)
    q#, k#, v# = Split<axis = 1, num_outputs = 3>(e#)
    key# = Concat<axis = 2>(past_key#, k#)
    value# = Concat<axis = 2>(past_value#, v#)
    f# = Transpose<perm = [0, 1, 3, 2]>(key#)
    g# = MatMul(q#, f#)
    i# = Mul(g#, scale)
    j# = Add(i#, mask)
    l# = Softmax(j#)
    m# = MatMul(l#, value#)
    n# = Transpose<perm = [0, 2, 1, 3]>(m#)
    o# = Reshape(n#, joined)
    p# = MatMul(o#, h_#_attn_c_proj_weight)
    r# = Add(p#, h_#_attn_c_proj_bias)
    s# = Add(x#, r#)
    t# = LayerNormalization(s#, h_#_ln_2_weight, h_#_ln_2_bias)
    u# = MatMul(t#, h_#_mlp_c_fc_weight)
    w# = Add(u#, h_#_mlp_c_fc_bias)
    y# = Gelu<approximate = "tanh">(w#)
    z# = MatMul(y#, h_#_mlp_c_proj_weight)
    zz# = Add(z#, h_#_mlp_c_proj_bias)
    x@ = Add(s#, zz#)
"""
_END = f"""
    normal = LayerNormalization(x{LAYERS}, ln_f_weight, ln_f_bias)
    head = Transpose(wte_weight)
    logits = MatMul(normal, head)
"""
_CONSTANTS = {
    "zero": np.int64(0),
    "one": np.int64(1),
    "last_axis": np.int64([-1]),
    "nothing": np.float32(0),
    "hidden": np.float32(-1e4),
    "scale": np.float32(1 / 8),
    "by_head": np.int64([1, -1, 36, 64]),
    "joined": np.int64([1, -1, 768]),
}


def model() -> Path:
    """Return the model's path, and write it there first if need be."""
    path = models.FOLDER / "models/distilgpt2.onnx"
    if not path.exists():
        draft = path.with_suffix(".draft")
        draft.write_bytes(_built().SerializeToString())
        draft.replace(path)
    return path


def _built() -> onnx.ModelProto:
    cached = [f"{part}{layer}" for layer in range(LAYERS) for part in ("key", "value")]
    inputs = ", ".join(f"float[1, 12, past, 64] past_{name}" for name in cached)
    outputs = ", ".join(f"float[1, 12, total, 64] {name}" for name in cached)
    layers = (_LAYER.replace("#", str(n)).replace("@", str(n + 1)) for n in range(LAYERS))
    built = onnx.parser.parse_model(
        f"""<ir_version: 9, opset_import: ["": 20]>
        distilgpt2 (int64[1, length] ids, {inputs}) => (float[1, length, 50257] logits, {outputs})
        {{ {_START} {"".join(layers)} {_END} }}"""
    )
    published = load_file(models.hub_file(REPOSITORY, "model.safetensors"))
    values = {
        name.removeprefix("transformer.").replace(".", "_"): v for name, v in published.items()
    }
    used = {name for node in built.graph.node for name in node.input}
    for name, value in (values | _CONSTANTS).items():
        if name in used:
            built.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return built
