import contextlib
import os
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor

import onnxruntime
import pytest

import uort
from tests.support import graphs, models
from tests.support.sessions import OPENVINO, assert_matches_cpu, evaluate, needs_openvino
from uort._cache import compiled, locks
from uort._cache.store import Store

pytestmark = needs_openvino

FEED = models.image(1, 3, 48, 192)


def start(provider="openvino", **arguments):
    model = models.model("ocr-classifier")
    session = uort.create_session(model, prefer=provider, quiet=True, **arguments)
    assert_matches_cpu(session, model, FEED)
    return session


def compiled_files(cache_dir):
    records = Store(cache_dir).records("compiled")
    folders = [record["folder"] for _, record in records if not record["facts"].get("copy")]
    files = (file for folder in folders for file in (cache_dir / "compiled" / folder).iterdir())
    return sorted(files, key=os.path.getsize)


@pytest.mark.parametrize("provider", ["openvino", "cpu"])
def test_a_second_start_loads_the_compiled_model_and_looks_the_same(provider):
    first, second = start(provider), start(provider)
    assert [uort.explain(session).from_cache for session in (first, second)] == [False, True]
    assert uort.explain(second).nodes == uort.explain(first).nodes
    plain = onnxruntime.InferenceSession(models.model("ocr-classifier"))
    assert second.get_modelmeta().custom_metadata_map == plain.get_modelmeta().custom_metadata_map
    assert second.get_inputs()[0].shape == plain.get_inputs()[0].shape


def test_a_damaged_compiled_model_is_never_loaded(cache_dir):
    start()
    blob = compiled_files(cache_dir)[-1]
    before = blob.stat()
    with blob.open("r+b") as file:
        file.seek(before.st_size // 2)
        file.write(bytes(4096))
    os.utime(blob, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert [uort.explain(start()).from_cache for _ in range(2)] == [False, True]


def test_a_cache_that_is_damaged_or_unusable_costs_only_time(cache_dir):
    start(verify=True)
    for record in cache_dir.glob("*/*.json"):
        record.write_bytes(record.read_bytes()[:-20])
    assert not uort.explain(start(verify=True)).from_cache
    shutil.rmtree(cache_dir)
    cache_dir.write_text("in the way")
    assert uort.explain(start(verify=True, env=uort.Environment())).check == "right"


def test_the_cache_stays_private_and_within_its_size(cache_dir, monkeypatch):
    start()
    size = sum(map(os.path.getsize, compiled_files(cache_dir)))
    monkeypatch.setenv("UORT_CACHE_SIZE", str(size * 3 // 2))
    start(provider_options={"openvino": {"num_streams": 2}})
    assert size / 2 < sum(map(os.path.getsize, compiled_files(cache_dir))) <= size * 3 // 2
    if os.name == "posix":
        assert stat.S_IMODE((cache_dir / "compiled").stat().st_mode) == 0o700


def test_a_cache_folder_that_the_caller_gave_is_respected(tmp_path, cache_dir):
    start(provider_options={"openvino": {"cache_dir": tmp_path}})
    assert list(tmp_path.glob("*.blob"))
    kept_for = {record["facts"]["provider"] for _, record in Store(cache_dir).records("compiled")}
    assert OPENVINO not in kept_for


def test_eight_processes_that_start_together_compile_once():
    code = """
        import sys, uort
        result = uort.explain(uort.create_session(sys.argv[1], prefer="openvino")).from_cache
    """
    model = models.model("ocr-classifier")
    cached = ThreadPoolExecutor(8).map(lambda _: evaluate(code, model), range(8))
    assert sorted(cached) == [False] + [True] * 7


def test_the_cpu_provider_does_not_wait_for_another_process_to_fill_the_cache(monkeypatch):
    waits = []

    @contextlib.contextmanager
    def held_by_another(store, kind, key, *, wait):
        waits.append(wait)
        yield False

    monkeypatch.setattr(locks, "in_turn", held_by_another)
    session = uort.create_session(graphs.dense(), prefer="cpu")
    assert_matches_cpu(session, graphs.dense(), graphs.rows())
    assert waits == [0]


def test_an_entry_that_another_process_seals_meanwhile_is_not_called_damaged(monkeypatch):
    uort.create_session(graphs.dense(), prefer="cpu")
    looks = []
    monkeypatch.setattr(compiled, "find", lambda *_: looks.append("nothing yet"))
    monkeypatch.setattr(compiled, "exists", lambda *_: len(looks) > 1)
    session = uort.create_session(graphs.dense(), prefer="cpu")
    assert (len(looks), uort.explain(session).notes) == (2, ())


def test_the_runtime_does_not_complain_about_its_own_saved_graph(capfd):
    for _ in range(2):
        uort.create_session(models.model("silero-vad"), prefer="cpu").run(None, models.speech())
    assert "onnxruntime:" not in capfd.readouterr().err
