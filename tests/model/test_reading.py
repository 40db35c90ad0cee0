import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import graphs, models
from uort._cache.store import Store
from uort._model import defects, graph, source

SMALL = graphs.dense(width=4)


def facts(model):
    return source.identify(model, Store()).facts


@pytest.mark.parametrize("name", ["minilm", "magika", "ocr-classifier"])
def test_the_reader_agrees_with_the_onnx_package(name):
    found, model = facts(models.model(name)), onnx.load(models.model(name))
    assert (found.ir_version, found.nodes) == (model.ir_version, len(model.graph.node))
    assert found.opsets == {entry.domain: entry.version for entry in model.opset_import}
    assert list(found.dims) == [value.name for value in model.graph.input]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.integers(0, len(SMALL) - 1), st.integers(0, 255), st.integers(0, len(SMALL)))
def test_damage_never_raises_and_never_keeps_the_digest(tmp_path_factory, at, byte, length):
    damaged = (SMALL[:at] + bytes([byte]) + SMALL[at + 1 :])[:length]
    store = Store(tmp_path_factory.getbasetemp() / "damaged")
    model = source.identify(damaged, store)
    assert (model.digest == source.identify(SMALL, store).digest) == (damaged == SMALL)
    assert model.digest or defects.of_file(model)


@pytest.mark.parametrize("pattern", [b"\0", b"\x08\x01", b"\x3a\x00"])
def test_junk_is_refused_after_its_first_bytes(pattern):
    class Counted(bytes):
        reads = 0

        def __getitem__(self, place):
            Counted.reads += 1
            return super().__getitem__(place)

    with pytest.raises(ValueError, match="not protobuf"):
        graph.read(Counted(pattern * 10**7))
    assert Counted.reads < 10**6


def test_functions_that_call_one_another_without_end_are_refused(monkeypatch):
    monkeypatch.setattr(graph, "_MOST_NODES", 1000)
    functions = "".join(
        f'<domain: "own", opset_import: ["own": 1]> f{n} (x) => (y) '
        f"{{ h = own.f{n + 1}(x) y = own.f{n + 1}(h) }}"
        for n in range(40)
    )
    text = '<ir_version: 9, opset_import: ["own": 1]> g (float x) => (float y) { y = own.f0(x) }'
    with pytest.raises(ValueError, match="more than 1,000 nodes"):
        graph.read(onnx.parser.parse_model(text + functions).SerializeToString())


def test_the_external_files_of_sparse_tensors_are_found():
    def sparse(prefix):
        values = onnx.numpy_helper.from_array(np.float32([1]), prefix)
        indices = onnx.numpy_helper.from_array(np.array([0]))
        for part, tensor in (("values", values), ("indices", indices)):
            onnx.external_data_helper.set_external_data(tensor, f"{prefix}.{part}")
        return onnx.helper.make_sparse_tensor(values, indices, [4])

    model = onnx.load_from_string(graphs.relu())
    model.graph.sparse_initializer.append(sparse("weight"))
    model.graph.node.append(
        onnx.helper.make_node("Constant", [], ["c"], sparse_value=sparse("one"))
    )
    model.graph.node.append(onnx.helper.make_node("Own", [], ["o"], many=[sparse("listed")]))
    names = {f"{a}.{b}" for a in ("weight", "one", "listed") for b in ("values", "indices")}
    assert graph.read(model.SerializeToString()).external_files == names
