"""The analysis against the runtime: what a graph really gives lies within what was predicted."""

import random

import numpy as np
import onnxruntime
import pytest

from benchmarks import analysis
from uort._guards import extents, screening
from uort._model import graph, terms
from uort._model.analysis import flow
from uort._model.analysis.spans import Basis
from uort._model.analysis.values import INTEGERS
from uort.packs import Weakness
from uort.testing import _feeds, _formulas, _seeds

STEPS = [
    *(f"{op}(_, _)" for op in ("Add", "Sub", "Mul", "Min", "Max")),
    *(f"{op}(_, T({n}))" for op in ("Div", "Mul", "Sub") for n in (3, -7)),
    *("Abs(_)", "Neg(_)", "Pow(_, T(2))", "Pow(_, T(3))", "Clip(_, T(-4), T(90))", "CumSum(_, 1)"),
    *("Mod(_, T(5), fmod=1)", "Where(mask, _, _)", "Cast(Less(_, _), to=T)", "Trilu(_)"),
    *("Add(_, ReduceSum(_, [1]))", "Add(_, ReduceMax(_))", "Mul(_, Cast(Size(a), to=T))"),
    *("Add(_, Cast(ArgMax(_, axis=1), to=T))", "Cast(Cast(_, to=int8), to=T)"),
    "MatMul(MatMul(_, Transpose(b)), b)",
    "Cast(Floor(Mul(Cast(_, to=float32), 0.3)), to=T)",
    "Cast(Mod(Cast(_, to=int64), -9), to=T)",
    "Cast(BitwiseAnd(Cast(_, to=int64), BitwiseXor(Cast(b, to=int64), 12)), to=T)",
    "Reshape(Flatten(Unsqueeze(_, [0]), axis=3), Shape(a))",
]
ORDINARY = ("harmless values again", "values from -9", "the size (5")
ENDINGS = [
    *("_", "Slice(_, [1], [-1], [1])", "Slice(_, [-3], [99], [1], [2])", "Concat(_, a, axis=1)"),
    *("Reshape(_, [-1, 1])", "Pad(_, [1, 0, 0, 2])", "Tile(_, [2, 1])", "Gather(_, [[0]], axis=1)"),
]


def assert_predicted(model, feed, session, formula):
    """Say whether there was an answer to compare with."""
    try:
        (answer, *_) = session.run(None, feed)
    except Exception:
        return False
    main = graph.read(model).graph
    value = flow.follow(main, "").values[main.outputs[0]]
    spans = [value.span, *(value.shape or ())]
    program, places = terms.flatten(end for span in spans for end in span[:2])

    def measure(what, name):
        if what == "longest":
            return max(4096, *(array.size for array in feed.values()))
        array = feed[name]
        return array.shape[what] if isinstance(what, int) else getattr(extents.of("", array), what)

    results = terms.evaluate(program, measure)
    (low, high), *dims = [(results[places[s.low]], results[places[s.high]]) for s in spans]
    assert value.type == answer.dtype.name, formula
    if value.shape is not None and answer.size:
        assert all(a <= n <= b for n, (a, b) in zip(answer.shape, dims, strict=True)), formula
    numbers = answer[np.isfinite(answer)].astype(float)
    if numbers.size and value.span.basis != Basis.ASSUMED:
        slack = 0 if value.type in INTEGERS else 2e-3 * (1 + np.abs(numbers).max())
        assert low - slack <= numbers.min(), formula
        assert numbers.max() <= high + slack, formula
    return True


def on_cpu(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


@pytest.mark.parametrize("kind", ["int64", "int32", "float32"])
def test_random_graphs(kind):
    rng, compared = random.Random(kind), 0

    def grown(pattern, depth):
        first, *rest = pattern.split("_")
        parts = (grown(rng.choice(STEPS), depth - 1) if depth else rng.choice("ab") for _ in rest)
        return first + "".join(part + after for part, after in zip(parts, rest, strict=True))

    for _ in range(60):
        formula = grown(rng.choice(ENDINGS), rng.randint(1, 3))
        specimen = _formulas.specimen(formula, kind)
        session = on_cpu(specimen.model)
        for label, feed in _feeds.cases(specimen, 0):
            if label.startswith((*ORDINARY, "values from 14 to 127")):
                compared += assert_predicted(specimen.model, feed, session, formula)
    assert compared > 200


@pytest.mark.slow
def test_the_models_of_the_sweep():
    compared = 0
    for specimen in _seeds.formulas():
        if specimen.name.endswith(("int64", "float32", "bool")) and "Random" not in specimen.name:
            try:
                session = on_cpu(specimen.model)
            except Exception:
                continue
            for label, feed in _feeds.cases(specimen, 0):
                if label.startswith(ORDINARY):
                    compared += assert_predicted(specimen.model, feed, session, specimen.name)
    assert compared > 800


@pytest.mark.parametrize("depth", [5, 22])
def test_nested_loops_take_a_few_passes_at_any_depth(depth, monkeypatch):
    passes, follow = [], flow._Flow.graph
    monkeypatch.setattr(flow._Flow, "graph", lambda *given: passes.append(1) or follow(*given))
    model, _ = analysis.loops(depth)
    assert len(flow.follow(graph.read(model).graph, "").visits) == 2 * depth + 1
    assert len(passes) <= 4 * depth


@pytest.mark.parametrize("build", [analysis.layers, analysis.chain, analysis.inputs])
def test_the_checks_grow_no_faster_than_the_graph(build):
    table = [Weakness(reason="it errs", when=when) for when in ("nan", "empty", "uneven")]
    small, large = (
        sum(map(len, screening.limits(table, None, graph.read(build(size)[0]), "").program))
        for size in (50, 500)
    )
    assert 0 < large <= 11 * small
