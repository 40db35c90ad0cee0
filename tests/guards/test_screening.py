"""A table of weaknesses against graphs, with no provider running."""

import dataclasses

import numpy as np
import onnx
import onnxruntime
import pytest

from benchmarks.workloads import WORKLOADS
from tests.support import graphs, models
from tests.support.sessions import OPENVINO, evaluate, needs_openvino
from uort._cache.store import Store
from uort._guards import guards
from uort._model import source
from uort._packs.registry import Registry
from uort.packs import Provider, Weakness

NARROW = Provider(name="Narrow", short_name="narrow", narrows=("int64", "float64"))
TABLE = np.zeros((10, 2), "f")
INF = np.inf
LARGE = ("piper", "whisper-encoder", "minilm-int8")


def screened(model, provider=None):
    """By default against OpenVINO's weaknesses, without its list of proved operators."""
    provider = provider or dataclasses.replace(Registry().provider(OPENVINO), proved=None)
    return guards.screen(provider, source.identify(model, Store()), Store())


def passes(guard, **feed):
    return guard({name: np.array(value) for name, value in feed.items()}) is None


@pytest.mark.parametrize(
    ("body", "limit"),
    [("y = Identity(x)", 2**31 - 1), ("y = Add(x, x)", 2**30 - 1), ("y = Mul(x, x)", 46340)],
)
def test_how_large_an_integer_input_may_be(body, limit):
    guard = screened(graphs.parse(f"g (int64[N] x) => (int64[N] y) {{ {body} }}"), NARROW).guard
    answers = [passes(guard, x=[n]) for n in (1, limit, -limit, limit + 1, -limit - 1, 2)]
    assert answers == [True, True, True, False, False, True]


@pytest.mark.parametrize("external", [False, True])
def test_a_constant_that_needs_more_keeps_the_model_off(tmp_path, external):
    for step, refused in ((2**20, False), (2**40, True)):
        model = graphs.parse("g (int64[N] x) => (int64[N] y) { y = Add(x, c) }", c=np.array(step))
        path = graphs.save_with_external_data(tmp_path, model) if external else model
        assert ("the Add node 'y'" in str(screened(path, NARROW).refusal)) == refused


BRANCH = """y = If(go) <then_branch = t () => (int64[N] p) { p = Mod(x, c) },
    else_branch = e () => (int64[N] q) { q = Identity(x) }>"""
COUNTED = """zero = Constant<value_int = 0>() end, y = Loop(x, go, zero) <body = b
    (int64 i, bool on, int64 at) => (bool more, int64 next, float[2] row) {
        one = Constant<value_int = 1>() more = Identity(on) next = Add(at, one) row = Gather(t, i)
    }>"""
HALVED_AND_DOUBLED = """h = MaxPool<kernel_shape = [2], strides = [2]>(x)
    d = Resize(h, "", twice) y = Add(d, x)"""
CONSTANTS = {"t": TABLE, "c": np.array(3), "go": np.array(True), "at": np.array([3])}
CONSTANTS |= {"end": np.array([99]), "twice": np.float32([1, 1, 2])}
POSITIONS = """s = Shape(x) o = Constant<value_int = 0>() l = Constant<value_int = 1>()
    n = Gather(s, o) r = Range(o, n, l) y = Gather(t, r)"""


@needs_openvino
@pytest.mark.parametrize(
    ("given", "body", "good", "bad"),
    [
        ("int64[N]", "y = Gather(t, x)", [-10, 9], [10]),
        ("int64[N]", "m = Mul(x, c) y = Gather(t, m)", [3], [4]),
        ("int64[N]", "m = Mod(x, c) y = Gather(t, m)", [2**24, -5], [2**24 + 1]),
        ("int64[N]", POSITIONS, [0] * 10, [0] * 11),
        ("int64[N]", "y = ReduceSum(x)", [2**20] * 16, [2**20] * 17),
        ("int64[N]", "y = Div(c, x)", [1, 2], [0, 2]),
        ("int64[N, 2]", "y = GatherElements(t, x)", [[9, 0]], [[0, 10]]),
        ("int64[2]", "y = GatherND(t, x)", [1, 1], [1, 2]),
        ("float[N, M]", "y = MatMul(x, t)", [[1.0] * 10], [[1.0] * 9]),
        ("float[N, M]", "y = Add(x, t)", [[1.0, 1.0]], [[1.0] * 3]),
        ("int64[N]", BRANCH, [5], [2**25]),
        ("int64", "z = Sub(c, c) y = Range(z, c, x)", 1, 0),
        ("int64", "y = Range(c, x, c)", 9, 2),
        ("int64[1]", "y = ReduceSum(t, x)", [-2], [2]),
        ("float[N]", "s = Slice(x, at, end) y = ReduceMax(s)", [1.0] * 4, [1.0] * 3),
        ("float[N]", "s = Shape(x) y = Reshape(t, s)", [1.0] * 20, [1.0] * 21),
        ("float[1, 1, N]", HALVED_AND_DOUBLED, [[[1.0] * 4]], [[[1.0] * 5]]),
        ("double[N]", "y = Shape(x)", [1.0], None),
    ],
)
def test_limits_follow_values_through_the_graph(given, body, good, bad):
    text = f"g ({given} x) => (float[M] y) {{ {body} }}"
    refusal, guard, _ = screened(graphs.parse(text, **CONSTANTS))
    if bad is None:
        assert refusal == "it computes float64 in float32, at the Shape node 'y'"
    else:
        assert refusal is None
        assert [passes(guard, x=x) for x in (good, bad, good, bad)] == [True, False] * 2


@needs_openvino
def test_a_branch_that_a_call_does_not_take_does_not_divert_it():
    text = f"g (int64[N] x, int64 n) => (int64[N] y) {{ go = Less(n, c) {BRANCH} }}"
    guard = screened(graphs.parse(text, c=np.array(3))).guard
    assert [passes(guard, x=[2**25], n=n) for n in (3, 2, 9, -1)] == [True, False, True, False]

    narrowband = models.speech() | {"sr": np.array(8000), "input": np.ones((1, 288), "f")}
    assert screened(models.model("silero-vad")).guard(narrowband) is None


@needs_openvino
def test_a_function_is_judged_with_each_call_s_attributes():
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 17, "own": 1]>
        g (float[N] x, float[N] z) => (uint8[N] a, int32[N] b) {
            a = own.cast<kind = 2>(x) b = own.cast<kind = 6>(z)
        }
        <domain: "own", opset_import: ["": 17]>
        cast <kind> (v) => (w) { w = Cast<to: int = @kind>(v) }
    """)
    guard = screened(model.SerializeToString()).guard
    assert passes(guard, x=[255.0], z=[300.0])
    assert "the input 'x' may cause that at the Cast node 'w'" in guard({"x": [300], "z": [1]})


def test_a_loop_s_counter_is_limited_by_its_trips():
    table = (Weakness(reason="it errs", when="bad index", operators=("Gather",)),)
    provider = Provider(name="P", short_name="p", weaknesses=table)
    model = graphs.parse(f"g (int64 x) => (float[M] y) {{ {COUNTED} }}", **CONSTANTS)
    assert [passes(screened(model, provider).guard, x=x) for x in (10, 11)] == [True, False]


def test_a_value_that_grows_in_a_loop_keeps_the_model_off():
    body = "b (int64 i, bool on, int64 v) => (bool c, int64 w) { c = Identity(on) w = Mul(v, v) }"
    text = f'g (int64 n, int64 x) => (int64 y) {{ y = Loop(n, "", x) <body = {body}> }}'
    assert "the Mul node 'w'" in screened(graphs.parse(text), NARROW).refusal


@needs_openvino
@pytest.mark.parametrize("use", ["Gather(left, at)", "ReduceMax(left)"])
def test_what_a_filter_may_leave_empty_keeps_the_next_node_off(use):
    text = f"g (float[N] x, bool[N] m) => (float[M] y) {{ left = Compress(x, m) y = {use} }}"
    assert "it mishandles empty tensors" in screened(graphs.parse(text, **CONSTANTS)).refusal


@needs_openvino
@pytest.mark.parametrize(("use", "refused"), [("ReduceMax", True), ("Softmax", False)])
def test_a_call_s_mask_may_hide_a_whole_row_from_a_maximum(use, refused):
    nodes = f"w = Where(mask, x, least) a = Add(w, x) p = {use}(a) y = Relu(p)"
    text = f"g (float[N] x, bool[N] mask) => (float[M] y) {{ {nodes} }}"
    found = screened(graphs.parse(text, least=np.float32(-INF)))
    assert ("a row of -inf" in str(found.refusal)) == refused


@needs_openvino
def test_an_input_that_is_always_empty_keeps_the_model_from_being_compiled():
    text = "g (float[0, 10] x) => (float[0, 2] y) { y = MatMul(x, t) }"
    assert "it mishandles empty tensors" in screened(graphs.parse(text, t=TABLE)).refusal


def test_nodes_are_followed_in_any_order():
    text = "g (int64[N] x) => (int64[N] y) { y = Mul(s, s) s = Add(x, x) }"
    guard = screened(graphs.parse(text), NARROW).guard
    assert [passes(guard, x=[n]) for n in (23170, 23171)] == [True, False]


def test_two_values_with_one_range_are_not_taken_for_a_square():
    table = (Weakness(reason="it errs", when="negative", operators=("Abs",)),)
    text = "g (int64[N] x) => (int64[N] y) { a = Identity(x) p = Mul(a, x) y = Abs(p) }"
    guard = screened(graphs.parse(text), Provider(name="P", short_name="p", weaknesses=table)).guard
    assert [passes(guard, x=x) for x in ([1, 2], [-1, 2])] == [True, False]


@needs_openvino
@pytest.mark.parametrize(
    "softmax",
    [
        "p = Softmax(s)",
        "m = ReduceMax<axes = [1]>(s) d = Sub(s, m) p = Exp(d)",
        "p = Attention(x, x, x, s)",
    ],
)
def test_a_mask_may_hold_minus_infinity(softmax):
    nodes = f"s = Add(x, mask) {softmax} h = MatMul(p, t) y = Relu(h)"
    text = f"g (float[N, 2] x, float[N, 2] mask) => (float[N, 2] y) {{ {nodes} }}"
    guard = screened(graphs.parse(text, t=TABLE[:2] + 1)).guard
    masks = ([0, -INF], [-3e38, 0], [-INF, -INF], [0, INF], [0, np.nan], [-INF, 0])
    answers = [passes(guard, x=np.ones((1, 2), "f"), mask=np.float32([m])) for m in masks]
    assert answers == [True, True, False, False, False, True]


@needs_openvino
def test_image_bytes_and_huge_slice_ends_need_no_guard():
    nodes = """f = Cast<to = 1>(x) s = Shape(x) h = Slice(s, one, end) e = Concat<axis = 0>(end, h)
        y = Slice(f, start, e)"""
    constants = {"one": np.array([1]), "end": np.array([2**63 - 1]), "start": np.array([0, 0])}
    model = graphs.parse(f"g (uint8[H, W] x) => (float[H, W] y) {{ {nodes} }}", **constants)
    assert screened(model) == (None, None, None)


@needs_openvino
@pytest.mark.parametrize(
    "workload",
    [
        pytest.param(each, id=each.title, marks=[pytest.mark.slow] * (each.model in LARGE))
        for each in WORKLOADS
    ],
)
def test_real_models_keep_the_provider_for_ordinary_calls(workload):
    refusal, guard, cut = screened(workload.path, Registry().provider(OPENVINO))
    assert refusal is None
    # Piper filters a tensor by its values, and OpenVINO mishandles it if nothing is left.
    assert (cut is not None) == (workload.model == "piper")
    assert [guard(workload.feed(seed)) for seed in range(3)] == [None] * 3


@needs_openvino
def test_a_text_beyond_the_vocabulary_or_the_longest_length_is_diverted():
    guard, feed = screened(models.model("minilm")).guard, models.tokens(1, 8)
    feed["input_ids"][0, 3] = 30522
    assert "the input 'input_ids' may cause that" in guard(feed)
    sizes = [(1, 1), (3, 7), (2, 512), (1, 513)]
    assert [guard(models.tokens(*size)) is None for size in sizes] == [True, True, True, False]


class OnDevice:
    """An `OrtValue` in a GPU's memory."""

    def __init__(self, array):
        self.array, self.copies = array, 0

    def device_name(self):
        return "cuda"

    def shape(self):
        return list(self.array.shape)

    def numpy(self):
        self.copies += 1
        return self.array


TWO_INPUTS = "g (int64[N] x, int64[N] z) => (int64[N] y, int64[N] w) { y = Abs(x) w = Abs(z) }"


@pytest.mark.parametrize("odd", [None, "text", [[1], [2, 3]], np.array(["a"]), object()])
def test_a_guard_that_fails_diverts_the_call(odd):
    guard = screened(graphs.parse(TWO_INPUTS), NARROW).guard
    assert passes(guard, x=[1], z=[1])
    for feed in ({"x": odd, "z": np.array([1])}, {}, None):
        assert "could not be tested for its known faults" in guard(feed)
    assert passes(guard, x=[1], z=[1])


@pytest.mark.parametrize("form", [list, onnxruntime.OrtValue.ortvalue_from_numpy, OnDevice])
def test_integers_are_guarded_in_any_form(form):
    guard = screened(graphs.parse(TWO_INPUTS), NARROW).guard
    assert guard({"x": form(np.array([5])), "z": np.array([1])}) is None
    assert "the input 'x' needs more" in guard({"x": form(np.array([2**40])), "z": np.array([1])})


@needs_openvino
def test_floats_on_a_device_are_not_copied_but_their_shape_is_guarded():
    text = "g (float[N, M] x) => (float[N, 2] y) { p = MatMul(x, t) y = Relu(p) }"
    guard = screened(graphs.parse(text, t=TABLE)).guard
    fitting, odd = OnDevice(np.ones((1, 10), "f")), OnDevice(np.ones((1, 9), "f"))
    assert (guard({"x": fitting}), fitting.copies) == (None, 0)
    assert "sizes that do not match" in guard({"x": odd})


def test_a_call_that_replaces_an_initializer_is_diverted():
    text = "g (int64[N] x, int64 c) => (int64[N] y) { y = Mul(x, c) }"
    guard = screened(graphs.parse(text, c=np.array(2)), NARROW).guard
    assert (passes(guard, x=[2**20]), passes(guard, x=[2**20], c=2**20)) == (True, False)


def test_a_model_without_a_readable_graph_is_guarded_by_type():
    guard = screened(b"\0\0\0\0ORTM", NARROW).guard
    feeds = ([5], [2**31], np.float32([1e20]), np.float64([1]))
    assert [passes(guard, x=x) for x in feeds] == [True, False, True, False]
    assert "could not be tested for its known faults" in guard(None)


def test_a_warm_start_reads_no_graph_and_a_new_table_is_analysed_again(tmp_path):
    code = """
        import sys
        from uort._cache.store import Store
        from uort._model import source
        from uort._guards import guards
        from uort.packs import Provider, Weakness
        table = (Weakness(reason="small", when="large", limit=int(sys.argv[2])),)
        provider = Provider(name="P", short_name="p", weaknesses=table)
        guard = guards.screen(provider, source.identify(sys.argv[1], Store()), Store()).guard
        result = "uort._model.analysis" in sys.modules, guard({"x": [30]}) is None
    """
    path = graphs.save(tmp_path, graphs.doubled())
    found = [evaluate(code, path, limit) for limit in (100, 100, 50)]
    assert found == [[True, True], [False, True], [True, False]]


@pytest.mark.parametrize(
    "fields", [{"when": "sometimes"}, {"when": "large"}, {"limit": 5}, {"operators": "Add"}]
)
def test_a_weakness_that_makes_no_sense_is_refused(fields):
    with pytest.raises((ValueError, TypeError), match=r"when|operators"):
        Weakness(reason="it errs", **fields)
