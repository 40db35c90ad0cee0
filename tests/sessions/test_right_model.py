"""The cache never serves another model, and never forgets that a provider was wrong."""

import shutil

import numpy as np
import onnxruntime as ort
import pytest

import uort
from tests.support import graphs
from tests.support.sessions import CPU, assert_matches_cpu, needs_openvino, on_cpu
from uort._backends import compiling, native
from uort._cache import digests, inventory
from uort._cache.store import Store
from uort._cache.verdicts import Verdict
from uort._model import source

FIRST, SECOND = graphs.dense(), graphs.dense(seed=1)
providers = pytest.mark.parametrize(
    "prefer", ["cpu", pytest.param("openvino", marks=needs_openvino)]
)


@pytest.fixture(autouse=True)
def _every_compiled_form_is_kept(monkeypatch):
    monkeypatch.setattr(
        compiling.CompileCache, "_load_within", lambda self, entry, _: self._load(entry)
    )


@providers
def test_weights_that_were_edited_through_a_memory_map_are_noticed(tmp_path, monkeypatch, prefer):
    path = graphs.save_with_external_data(tmp_path, FIRST)
    weights = np.memmap(tmp_path / "weights.bin", "f", "r+")
    real = source.stamp_of  # Only the first write to a mapped page moves a file's times.
    monkeypatch.setattr(source, "stamp_of", lambda file: real(file)._replace(modified=0, changed=0))
    for _ in range(3):
        weights *= 0.5
        assert_matches_cpu(
            uort.create_session(path, prefer=prefer, quiet=True), path, graphs.rows()
        )


@providers
@pytest.mark.parametrize(
    "moment", [(digests, "of_file"), (source, "read_graph"), (native, "create")]
)
@pytest.mark.parametrize("when", ["before", "after"])
def test_a_file_that_is_replaced_while_it_loads_spoils_nothing(
    tmp_path, monkeypatch, prefer, moment, when
):
    path, other = graphs.save(tmp_path, FIRST), graphs.save(tmp_path, SECOND, "next.onnx")
    real = getattr(*moment)

    def replacing(*args):
        if when == "before" and other.exists():
            other.replace(path)
        result = real(*args)
        if other.exists():
            other.replace(path)
        return result

    monkeypatch.setattr(*moment, replacing)
    got = uort.create_session(path, prefer=prefer, quiet=True).run(None, graphs.rows())
    assert any(np.allclose(got, on_cpu(one, graphs.rows()), atol=1e-5) for one in (FIRST, SECOND))
    for model in (FIRST, SECOND):
        path.write_bytes(model)
        assert_matches_cpu(
            uort.create_session(path, prefer=prefer, quiet=True), model, graphs.rows()
        )


@providers
@pytest.mark.parametrize("given", ["beside", "decoy", "apart", "bytes"])
def test_the_folder_of_weights_that_the_options_name_is_the_one_used(tmp_path, prefer, given):
    beside = graphs.save_with_external_data(tmp_path / "beside", FIRST)
    (tmp_path / "apart").mkdir()
    model = {
        "beside": beside,
        "decoy": graphs.save_with_external_data(tmp_path / "decoy", SECOND),
        "apart": shutil.copy(beside, tmp_path / "apart"),
        "bytes": beside.read_bytes(),
    }[given]
    options = ort.SessionOptions()
    options.add_session_config_entry(native.DATA_FOLDER, str(beside.parent))
    want = ort.InferenceSession(model, options, providers=[CPU]).run(None, graphs.rows())
    for _ in range(2):
        session = uort.create_session(model, options, prefer=prefer, strict=True, quiet=True)
        np.testing.assert_allclose(session.run(None, graphs.rows()), want, atol=1e-5)


@pytest.mark.parametrize(
    ("entry", "cached"), [("session.intra_op.allow_spinning", True), ("session.novel", False)]
)
def test_an_option_that_uort_does_not_understand_turns_the_compile_cache_off(entry, cached):
    options = ort.SessionOptions()
    options.add_session_config_entry(entry, "0")
    for _ in range(2):
        session = uort.create_session(FIRST, options, prefer="cpu", quiet=True)
    assert uort.explain(session).from_cache == cached


def test_a_wrong_verdict_outlasts_a_right_one_that_was_being_saved(monkeypatch):
    key, store = digests.of_value("pair"), Store()
    slow, put = Verdict(store, key, "model", "provider"), store.put

    def put_late(*record):
        Verdict(Store(), key, "model", "provider").note_wrong("it lost a row")
        return put(*record)

    monkeypatch.setattr(store, "put", put_late)
    slow.note_check("right", "", [], 0.1)
    assert Verdict(Store(), key).known.check == "wrong"
    listed = [item.state for item in inventory.items(Store()) if item.kind == "verdicts"]
    assert listed == ["wrong: it lost a row"]
