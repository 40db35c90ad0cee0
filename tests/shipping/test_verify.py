"""`uort verify` on folders with a manifest."""

import json
import os
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.shipping import support
from uort import UortError
from uort._shipping import manifest
from uort._shipping.manifest import Digest, Manifest
from uort._shipping.verify import verify

FILES = {"a.whl": b"a" * 5000, "deep/er/lib.so.1.2": b"b" * 300, "empty": b"", "naïve [x]": b"c"}


def seal(folder, files=FILES):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    digests = {name: Digest.of(folder / name) for name in files}
    record = Manifest(kind="bundle", platform="p", python="3.12", requested=(), files=digests)
    record.write(folder)
    return folder


@pytest.fixture
def folder(tmp_path):
    return seal(tmp_path / "sealed")


def problems(folder):
    return [(problem.state, problem.path) for problem in verify(folder).problems]


def test_each_missing_changed_and_extra_file_is_named(folder):
    assert support.uort("verify", folder).returncode == 0
    support.flip_byte(folder / "a.whl")
    (folder / "empty").unlink()
    (folder / "deep/new").touch()
    done = support.uort("verify", folder)
    assert done.returncode == 1
    assert done.stdout.splitlines()[:3] == [
        "changed  a.whl (its SHA-256 differs)",
        "extra    deep/new",
        "missing  empty",
    ]
    report = json.loads(support.uort("verify", folder, "--json").stdout)
    assert (report["format"], report["ok"], len(report["problems"])) == (1, False, 3)


@settings(derandomize=True, max_examples=25, deadline=None, database=None)
@given(content=st.binary(min_size=1, max_size=64), data=st.data())
def test_any_flipped_bit_is_caught(tmp_path_factory, content, data):
    folder = seal(tmp_path_factory.mktemp("bits"), {"file": content})
    damaged = bytearray(content)
    damaged[data.draw(st.integers(0, len(content) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    (folder / "file").write_bytes(damaged)
    assert problems(folder) == [("changed", "file")]


@pytest.mark.parametrize("name", ["../x", "/x", "a/../../x", "..\\x", "C:x", ".. /x", "", "a//b"])
def test_a_manifest_cannot_point_outside_its_folder(folder, name):
    record = json.loads((folder / manifest.NAME).read_text())
    record["files"][name] = record["files"]["empty"]
    (folder / manifest.NAME).write_text(json.dumps(record))
    with pytest.raises(UortError, match="is not a path inside its folder"):
        verify(folder)


@pytest.mark.skipif(os.name == "nt", reason="makes links and pipes")
def test_links_and_pipes_are_not_opened(folder, tmp_path):
    for name in ("a.whl", "deep"):
        (folder / name).rename(tmp_path / name)
        (folder / name).symlink_to(tmp_path / name)
    (folder / "empty").unlink()
    os.mkfifo(folder / "empty")
    assert problems(folder) == [
        ("changed", "a.whl"),
        ("extra", "deep"),
        ("missing", "deep/er/lib.so.1.2"),
        ("changed", "empty"),
    ]


@pytest.mark.skipif(os.name == "nt", reason="makes links")
def test_what_ordinary_use_leaves_behind_is_not_extra(folder):
    (folder / "__pycache__").mkdir()
    (folder / "__pycache__/x.cpython-312.pyc").touch()
    (folder / "deep/er/lib.so").symlink_to("lib.so.1.2")
    (folder / "deep/er/other.so").symlink_to("lib.so.1.2")
    assert problems(folder) == [("extra", "deep/er/other.so")]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_manifest_saved_on_windows_still_works(folder, encoding):
    text = (folder / manifest.NAME).read_text()
    (folder / manifest.NAME).write_text(text, encoding=encoding, newline="\r\n")
    assert problems(folder) == []


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "not a valid manifest"),
        (b"[]", "'format' is missing"),
        (b'{"format": 2}', "has format 2"),
        (b"[" * 100_000, "not a valid manifest"),
        (b" " * (manifest.LIMIT + 1), "over the limit of 16 MB"),
    ],
    ids=["empty", "list", "newer", "nested", "huge"],
)
def test_a_bad_manifest_is_refused(folder, content, words):
    (folder / manifest.NAME).write_bytes(content)
    with pytest.raises(UortError, match=words):
        verify(folder)


def test_a_folder_of_something_else_is_refused(tmp_path):
    support.refused(support.uort("verify", tmp_path), "neither uort-manifest.json nor")


def test_files_are_not_held_in_memory(tmp_path):
    seal(tmp_path, {"large": bytes(30_000_000)})
    tracemalloc.start()
    try:
        assert problems(tmp_path) == []
        assert tracemalloc.get_traced_memory()[1] < 20_000_000
    finally:
        tracemalloc.stop()
