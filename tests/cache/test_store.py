import os
from concurrent.futures import ThreadPoolExecutor

import platformdirs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import uort
from tests.support import models
from tests.support.sessions import evaluate
from uort._cache import compiled
from uort._cache.store import Store
from uort._cache.verdicts import Verdict

KEY = "0123456789abcdef" * 2
RECORD = {"check": "right", "elements": 1234, "model": "caf\xe9 \ud83d.onnx"}


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.integers(0, 10**6), st.integers(1, 255))
def test_a_record_with_any_byte_changed_is_whole_or_missing(tmp_path_factory, position, flip):
    store = Store(tmp_path_factory.getbasetemp() / "flipped")
    store.put("verdicts", KEY, RECORD)
    file = store.folder / "verdicts" / f"{KEY}.json"
    content = bytearray(file.read_bytes())
    content[position % len(content)] ^= flip
    file.write_bytes(content)
    assert store.get("verdicts", KEY) in (RECORD, None)


def test_a_reader_never_sees_half_a_record():
    Store().put("verdicts", KEY, {"values": []})

    def write_and_read(writer):
        for _ in range(30):
            Store().put("verdicts", KEY, {"values": [writer] * 2000})
            found = Store().get("verdicts", KEY)
            assert (os.name == "nt" and found is None) or len(set(found["values"])) == 1
        return writer

    assert list(ThreadPoolExecutor(4).map(write_and_read, range(4))) == [0, 1, 2, 3]


@pytest.mark.skipif(os.name != "posix", reason="Windows keeps a user's folders private itself")
def test_a_folder_that_others_can_write_to_is_not_trusted(cache_dir):
    Store().put("verdicts", KEY, RECORD)
    assert (cache_dir / "verdicts" / f"{KEY}.json").stat().st_mode & 0o077 == 0
    (cache_dir / "verdicts").chmod(0o777)
    store = Store()
    assert store.get("verdicts", KEY) is None
    assert not store.put("verdicts", KEY, {"check": "wrong"})
    assert store.get("verdicts", KEY) == {"check": "wrong"}


def test_clearing_leaves_files_that_are_not_uorts(cache_dir):
    store = Store()
    store.put("models", KEY, RECORD)
    (cache_dir / "models" / "mine.onnx").write_text("precious")
    store.clear("models")
    assert os.listdir(cache_dir / "models") == ["mine.onnx"]


def test_no_death_bans_a_provider_for_good(monkeypatch):
    verdict = Verdict(Store(), KEY)
    verdict.note_death("killed")
    assert [verdict.reason_to_avoid(), verdict.reason_to_avoid()] == ["killed", None]
    for _ in range(20):
        verdict.note_death("killed again")
    assert [verdict.reason_to_avoid(), verdict.reason_to_avoid()] == ["killed again"] * 2
    in_a_month = verdict.known.time + 30 * 86400
    monkeypatch.setattr("time.time", lambda: in_a_month)
    assert verdict.reason_to_avoid() is None


def test_a_live_process_is_not_taken_for_a_dead_one():
    with Verdict(Store(), KEY).watching("compiling"):
        assert Verdict(Store(), KEY).reason_to_avoid() is None


@pytest.mark.parametrize(("text", "size"), [("500MB", 5e8), ("1.5 g", 15e8), ("0", 0), ("", 1e10)])
def test_the_size_limit(monkeypatch, text, size):
    monkeypatch.setenv("UORT_CACHE_SIZE", text)
    assert compiled.size_limit() == size
    monkeypatch.setenv("UORT_CACHE_SIZE", "lots")
    with pytest.raises(uort.UsageError, match="UORT_CACHE_SIZE is 'lots'"):
        compiled.size_limit()


@pytest.mark.parametrize("chosen", ["", "/some/cache"])
def test_the_usual_folder_is_where_every_release_has_had_it(monkeypatch, chosen):
    monkeypatch.delenv("UORT_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", chosen)
    assert Store().folder == platformdirs.user_cache_path("uort", appauthor=False)


@pytest.mark.skipif(os.name != "posix", reason="Windows gives every user a home")
@pytest.mark.parametrize("chosen", ["", "~/cache"])
def test_a_user_with_no_home_runs_models_and_gets_fixes(monkeypatch, tmp_path, chosen):
    code = """
        import os, pwd, sys
        for name in ("HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"):
            os.environ.pop(name, None)
        pwd.getpwuid = {}.__getitem__
        import onnxruntime, uort.packs
        providers = onnxruntime.get_available_providers()
        session = onnxruntime.InferenceSession(sys.argv[1], providers=providers)
        result = session.get_providers()[-1], uort.packs.install_command("uort-core>=9")
    """
    monkeypatch.setenv("UORT_CACHE_DIR", chosen)
    (folder := tmp_path / "empty").mkdir()
    provider, fix = evaluate(code, models.model("ocr-classifier"), cwd=folder)
    assert (provider, "uort-core" in fix, os.listdir(folder)) == ("CPUExecutionProvider", True, [])
