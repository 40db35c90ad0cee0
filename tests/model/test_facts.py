import numpy as np
import onnx
import pytest

from tests.support import graphs
from uort._cache.store import Store
from uort._model import source

BRANCHES = """a, b = If(c) <
    then_branch = t () => (float[N] p, float[N] q) { p = Relu(x) q = RandomNormalLike(x) },
    else_branch = e () => (float[N] r, float[N] s) { r = Neg(x) s = Abs(x) }>"""
OUTER = """n = RandomNormalLike(x) a = Relu(x) b = If(c) <
    then_branch = t () => (float[N] p) { p = Relu(n) },
    else_branch = e () => (float[N] r) { r = Neg(x) }>"""
LOOP = """a, b = Loop("", c, x, x) <body = l (int64 i, bool go, float[N] p, float[N] q)
    => (bool on, float[N] r, float[N] s) { on = Not(go) r = Add(p, q) s = RandomNormalLike(q) }>"""


def random_outputs(model):
    return source.identify(model, Store()).facts.random_outputs


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("a = Relu(x) b = Neg(x)", []),
        ("a = Relu(x) n = RandomUniformLike(x) b = Add(a, n)", ["b"]),
        ("n = RandomUniformLike(x) a = Relu(x) b = Neg(x)", []),
        ('a = Dropout(x, "", c) b = Dropout(x, "", no)', ["a"]),
        ('off = Constant<value = bool {0}>() a = Dropout(x, "", off) b = Dropout(x)', []),
        (BRANCHES, ["b"]),
        (OUTER, ["b"]),
        (LOOP, ["a", "b"]),
    ],
)
def test_the_outputs_that_depend_on_a_random_operator(body, expected):
    text = f"g (float[N] x, bool c) => (float[N] a, float[N] b) {{ {body} }}"
    assert random_outputs(graphs.parse(text, no=np.array(False))) == expected


def test_a_function_keeps_its_outputs_apart():
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 17, "own": 1]>
        g (float[N] x) => (float[N] a, float[N] b, float[N] c) {
            a, b = own.noisy(x) c, d = own.noisy(b)
        }
        <domain: "own", opset_import: ["": 17]>
        noisy (b) => (x, a) { x = Relu(b) a = RandomNormalLike(b) }
    """)
    assert random_outputs(model.SerializeToString()) == ["b", "c"]


@pytest.mark.parametrize(
    ("body", "precision", "quantises"),
    [
        ("w = Cast<to = 1>(half) y = Add(x, w)", "float32", False),
        ("h = Neg(half) w = Cast<to = 1>(h) y = Add(x, w)", "float16", False),
        ("b = Cast<to = 16>(x) h = Cast<to = 10>(b) y = Cast<to = 1>(h)", "bfloat16", False),
        ("q, s, z = DynamicQuantizeLinear(x) y = DequantizeLinear(q, s, z)", "float32", True),
    ],
)
def test_how_coarsely_a_model_computes(body, precision, quantises):
    model = graphs.parse(f"g (float[N] x) => (float[N] y) {{ {body} }}", half=np.float16([1]))
    facts = source.identify(model, Store()).facts
    assert (facts.precision, facts.quantises) == (precision, quantises)
