import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import graphs, models
from uort._cache.store import Store
from uort._model import defects, source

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
