"""A list of proved operators against graphs, with no provider running."""

import numpy as np
import onnx
import pytest

from tests.support import graphs
from uort._cache.store import Store
from uort._guards import guards, proofs
from uort._guards.proofs import Proof
from uort._model import source
from uort.packs import Provider

PLAIN = {"the types float32", "open shapes", "an open shape for input 0", "a variable input 0"}
OPSETS = frozenset(range(13, 19))
PROVED = {
    "Relu": Proof(OPSETS, frozenset(PLAIN)),
    "Softmax": Proof(OPSETS, frozenset({*PLAIN, "axis < 0"})),
    "Add": Proof(OPSETS, frozenset({*PLAIN, "a constant input 1"})),
    "If": Proof(
        OPSETS,
        frozenset({"the types bool, float32", "fixed shapes", "a variable input 0"})
        | {"the attribute then_branch", "the attribute else_branch"},
    ),
}
BRANCHES = """y = If(flag) <then_branch = t () => (float[N] p) { p = Relu(x) },
    else_branch = e () => (float[N] q) { q = OTHER(x) }>"""


@pytest.fixture
def provider(tmp_path):
    proofs.write(tmp_path / "proved.json", PROVED, {})
    return Provider(name="Listed", short_name="listed", proved=tmp_path / "proved.json")


def refusal(provider, model):
    return guards.screen(provider, source.identify(model, Store()), Store()).refusal


def model_of(body, given="float[N]", opset=17):
    text = f"g ({given} x, bool flag) => ({given} y) {{ {body} }}"
    return graphs.parse(text, opset, c=np.float32([2]))


@pytest.mark.parametrize(
    ("model", "lacking"),
    [
        (model_of("a = Add(x, c) r = Relu(a) y = Softmax<axis = -1>(r)"), None),
        (model_of("folded = Tanh(c) y = Add(x, folded)"), None),
        (model_of(BRANCHES.replace("OTHER", "Softmax")), None),
        (model_of("y = Tanh(x)"), "Tanh, at the Tanh node 'y'"),
        (model_of(BRANCHES.replace("OTHER", "Tanh")), "Tanh, at the Tanh node 'q'"),
        (model_of("y = Softmax(x)", opset=12), "Softmax in opset 12,"),
        (model_of("y = Softmax<axis = 0>(x)"), "Softmax with axis = 0,"),
        (model_of('y = Relu<own = ["a"]>(x)'), "Relu with own = a,"),
        (model_of("y = Relu(x)", "int32[N]"), "Relu with the types int32,"),
        (model_of("y = Relu(x)", "float[3]"), "Relu with fixed shapes,"),
        (model_of("y = Add(x, x)"), "Add with an open shape for input 1,"),
        (model_of("y = own.Relu(x)"), "own.Relu,"),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_a_node_is_proved_only_in_the_uses_that_the_list_has(provider, model, lacking):
    found = refusal(provider, model)
    assert found.startswith(f"it is not proved on {lacking}") if lacking else found is None


def test_the_nodes_of_a_function_are_held_against_the_list(provider):
    text = """<ir_version: 9, opset_import: ["": 17, "own": 1]>
        g (float[N] x) => (float[N] y) { y = own.f(x) }
        <domain: "own", opset_import: ["": 17]> f (v) => (w) { w = OP(v) }"""
    models = (onnx.parser.parse_model(text.replace("OP", op)) for op in ("Relu", "Tanh"))
    found = [refusal(provider, model.SerializeToString()) for model in models]
    assert found == [None, "it is not proved on Tanh, at the Tanh node 'w'"]


def test_a_graph_that_cannot_be_read_goes_only_to_a_provider_that_takes_every_node(provider):
    assert "the graph cannot be read" in refusal(provider, b"\0\0\0\0ORTM")
    assert refusal(Provider(name="All", short_name="all", upstream=True), b"\0\0\0\0ORTM") is None


def test_a_changed_list_is_held_against_the_model_again(provider):
    assert refusal(provider, model_of("y = Relu(x)")) is None
    proofs.write(provider.proved, {"Add": PROVED["Add"]}, {})
    assert "not proved on Relu" in refusal(provider, model_of("y = Relu(x)"))


@pytest.mark.parametrize("content", [None, "", "[]", '{"format": 2}', '{"format": 1}'])
def test_a_provider_whose_list_is_damaged_gets_nothing(provider, content):
    provider.proved.unlink() if content is None else provider.proved.write_text(content)
    assert "its list of proved operators cannot be read" in refusal(provider, graphs.relu())
