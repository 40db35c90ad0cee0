"""Models that are cut between OpenVINO and the CPU provider."""

import itertools
import random

import numpy as np
import onnx
import onnxruntime
import pytest

import uort
from tests.support import graphs
from tests.support.sessions import CPU, OPENVINO, assert_matches_cpu, needs_openvino, on_cpu, reason
from uort._backends import compiling, keys, pieces
from uort._cache import compiled
from uort._cache.store import Store
from uort._guards import partition
from uort._model import cutting, graph
from uort._model.analysis import flow
from uort._model.graph import Declared

WIDTH = 512
RANKED = """g (float[N, 512] x) => (float[N, 3] best, int64[N, 3] places) {
    m = MatMul(x, v) h = Relu(m) s = MatMul(h, w) r = Round(s)
    k = Constant<value_ints = [3]>() best, places = TopK(r, k) }"""


def weights(seed):
    """Of few digits, so that no provider's rounding moves a sum across a tie."""
    return np.random.default_rng(seed).integers(-4, 5, (WIDTH, WIDTH)).astype("f") / 8


def ranked(text=RANKED):
    return graphs.parse(text, v=weights(0), w=weights(1))


def rows(count=2, seed=0):
    return {"x": np.random.default_rng(seed).integers(0, 3, (count, WIDTH)).astype("f") / 64}


def preferring(model, options=None, **more):
    return uort.create_session(model, options, prefer="openvino", quiet=True, **more)


def assert_is_cut(session):
    found = uort.explain(session)
    assert (found.operators[OPENVINO]["MatMul"], found.operators[CPU]) == (2, {"TopK": 1})
    assert found.diverted_calls == 0


@needs_openvino
@pytest.mark.parametrize("form", ["bytes", "file", "external data", "links", "worker"])
def test_the_body_runs_on_the_provider_and_ties_break_as_on_the_cpu(form, tmp_path):
    model = given = ranked()
    if form in ("file", "worker"):
        given = graphs.save(tmp_path, model)
    elif form != "bytes":
        given = graphs.save_with_external_data(tmp_path / "blobs", model)
    if form == "links":  # As in Hugging Face's cache.
        (tmp_path / "snapshot").mkdir()
        for name in ("model.onnx", "weights.bin"):
            (tmp_path / "snapshot" / name).symlink_to(tmp_path / "blobs" / name)
        given = tmp_path / "snapshot" / "model.onnx"
    session = preferring(given, isolate=form == "worker")
    for seed in range(12):
        assert_matches_cpu(session, model, rows(1 + seed % 2, seed))
    assert_is_cut(session)
    assert "not proved on TopK, at the TopK node 'best'" in str(uort.explain(session))


@needs_openvino
def test_it_looks_like_one_session():
    model = onnx.load_from_string(ranked(RANKED.replace("512] x", "512] x, bool unused")))
    model.metadata_props.add(key="labels", value="cat dog")
    model = model.SerializeToString()
    session, stock = preferring(model), onnxruntime.InferenceSession(model, providers=[CPU])
    for method in ("get_inputs", "get_outputs"):
        ours, theirs = (
            [(a.name, a.type, a.shape) for a in getattr(s, method)()] for s in (session, stock)
        )
        assert ours == theirs
    assert session.get_modelmeta().custom_metadata_map == {"labels": "cat dog"}

    feed = rows() | {"unused": np.array(True)}
    wanted = stock.run(["places"], feed)[0]
    for _ in range(3):
        np.testing.assert_array_equal(session.run(["places"], feed)[0], wanted)
        values = {name: onnxruntime.OrtValue.ortvalue_from_numpy(a) for name, a in feed.items()}
        np.testing.assert_array_equal(session.run_with_ort_values(None, values)[1].numpy(), wanted)
        binding = session.io_binding()
        for name, array in feed.items():
            binding.bind_cpu_input(name, array)
        binding.bind_output("places")
        session.run_with_iobinding(binding)
        np.testing.assert_array_equal(binding.copy_outputs_to_cpu()[0], wanted)
    assert_is_cut(session)

    for names, bad in [(["s"], feed), (None, rows()), (None, feed | {"h": feed["x"]})]:
        with pytest.raises(Exception) as theirs:  # noqa: PT011
            stock.run(names, bad)
        with pytest.raises(theirs.type):
            session.run(names, bad)
    assert OPENVINO in uort.explain(session).operators


@needs_openvino
def test_the_provider_s_piece_is_guarded():
    session, feed = preferring(ranked()), rows()
    session.run(None, feed)
    feed["x"][0, 0] = np.nan
    assert_matches_cpu(session, ranked(), feed)
    assert uort.explain(session).diverted_calls == 1


@needs_openvino
def test_a_model_that_was_refused_for_its_float64_tail_keeps_its_body():
    text = """g (float[N, 512] x) => (double[N, 512] y) {
        m = MatMul(x, v) s = MatMul(m, w) d = Cast<to = 11>(s) y = Add(d, tiny) }"""
    model = graphs.parse(text, v=weights(0), w=weights(1), tiny=np.array(2.0**-40))
    session = preferring(model)
    for _ in range(3):
        np.testing.assert_array_equal(session.run(None, rows())[0], on_cpu(model, rows())[0])
    assert uort.explain(session).operators[OPENVINO] == {"MatMul": 2}


@needs_openvino
def test_a_piece_that_is_not_worth_its_crossing_leaves_the_model_on_the_cpu():
    text = "g (float[N, 8] x) => (float[N, 3] y, int64[N, 3] at) { r = Relu(x) y, at = TopK(r, k) }"
    session = preferring(graphs.parse(text, k=np.array([3])))
    assert uort.explain(session).provider == CPU
    assert reason(session) == "it is not proved on TopK, at the TopK node 'y'"


@needs_openvino
def test_a_profile_is_of_the_whole_model(tmp_path):
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    session = preferring(ranked(), options)
    assert "enable_profiling needs it whole" in reason(session)
    session.run(None, rows())
    session.end_profiling()
    assert ["TopK" in path.read_text() for path in tmp_path.glob("profile*")] == [True]


@needs_openvino
def test_a_compiled_piece_counts_for_the_whole_model(monkeypatch):
    monkeypatch.setattr(
        compiling.CompileCache, "_load_within", lambda self, entry, _: self._load(entry)
    )
    asked, of_spec = [], keys.of_spec
    monkeypatch.setattr(keys, "of_spec", lambda *given: asked.append(of_spec(*given)) or asked[-1])
    preferring(ranked())
    assert [
        key
        for key in asked
        if not compiled.exists(Store(), key) and pieces.speeds_up_start(Store(), key)
    ] != []
    assert uort.explain(preferring(ranked())).from_cache


def pieces_of(model, kept_off):
    main = graph.read(model).graph
    return partition.pieces(main, flow.follow(main, ""), kept_off)


def layers(count):
    body = " ".join(f"m{n} = MatMul(x{n}, w) x{n + 1} = Tanh(m{n})" for n in range(count))
    text = f"g (float[N, 1024] x0) => (float[N, 1024] x{count}) {{ {body} }}"
    return graphs.parse(text, w=np.zeros((1024, 1024), "f"))


@pytest.mark.parametrize(("count", "taken"), [(1, 1), (4, 4), (7, 4), (9, 0)])
def test_the_provider_gets_a_few_pieces_that_hold_most_of_the_work(count, taken):
    found = pieces_of(layers(count), range(1, 2 * count, 2))
    assert sum(piece.on_provider for piece in found) == taken
    assert all(a.on_provider != b.on_provider for a, b in itertools.pairwise(found))


def random_model(rng):
    """Nodes in any order, with constants, branches, dead ends, and outputs of every origin."""
    values, nodes = ["x", "z", "w"], []
    for number in range(rng.randint(4, 14)):
        a, b = rng.choices(values, k=2)
        branches = f"""If(flag) <
            then_branch = t () => (float[4] p{number}) {{ p{number} = Neg({a}) }},
            else_branch = e () => (float[4] q{number}) {{ q{number} = Sub({a}, {b}) }}>"""
        fixed = "Constant<value = float[4] {1, 2, 3, 4}>()"
        made = rng.choice([f"Add({a}, {b})", f"Mul({a}, {b})", f"Tanh({a})", branches, fixed])
        nodes.append(f"v{number} = {made}")
        values.append(f"v{number}")
    if not any("If" in node for node in nodes):  # The runtime sorts only nodes without subgraphs.
        rng.shuffle(nodes)
    outputs = ", ".join(f"float[4] {name}" for name in {values[-1]: 0, rng.choice(values): 0})
    text = f"g (float[4] x, float[4] z, bool flag) => ({outputs}) {{ {' '.join(nodes)} }}"
    return graphs.parse(text, w=np.float32([5, 6, 7, 8])), len(nodes)


def test_the_pieces_of_any_graph_give_its_answers(monkeypatch):
    for limit in ("_LEAST_WORK_PER_COST", "_LEAST_SHARE"):
        monkeypatch.setattr(partition, limit, 0)
    rng, cut = random.Random(0), 0
    for _ in range(60):
        model, count = random_model(rng)
        kept_off = set(rng.sample(range(count), count // 3))
        feed = {
            "x": np.float32([1, -2, 3, 0]),
            "z": np.float32([2, 1, 0, 1]),
            "flag": np.array(True),
        }
        values, found = dict(feed), pieces_of(model, kept_off)
        computing = {visit.top for visit in flow.follow(graph.read(model).graph, "").visits}
        for piece in found:
            assert not (piece.on_provider and kept_off & computing & set(piece.nodes))
            written = cutting.write(model, piece, dict.fromkeys(values, Declared("float32", [4])))
            results = on_cpu(written, {name: values[name] for name in piece.inputs})
            values |= dict(zip(piece.outputs, results, strict=True))
        if found:
            cut += 1
            answers = [values[name] for name in graph.read(model).graph.outputs]
            np.testing.assert_allclose(answers, on_cpu(model, feed), rtol=1e-6)
    assert cut > 30
