"""What `uort bundle` writes and refuses, from wheelhouses of made-up wheels."""

import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.shipping import support
from tests.shipping.support import make_wheel
from uort import UortError, UsageError
from uort._shipping import bundle, vendoring
from uort._shipping.manifest import Digest, Manifest
from uort._shipping.progress import Progress
from uort._shipping.verify import verify

MIT = ["License-Expression: MIT"]
CRT = ("MSVCP140.dll", "msvcp140_1.dll", "vcruntime140.dll", "vcruntime140_1.dll")


def add_pack(folder, name, library):
    files = {
        f"uort_pack_{name}/lib/{name}.dll": name,
        "{info}/entry_points.txt": f"[uort.packs]\n{name} = uort_pack_{name}\n",
    }
    make_wheel(folder, f"uort-pack-{name}", needs=["uort-core", library], files=files, fields=MIT)


def seal(folder, platform="win_amd64"):
    files = {wheel.name: Digest.of(wheel) for wheel in folder.glob("*.whl")}
    record = Manifest(
        kind="wheelhouse", platform=platform, python="3.12", requested=(), files=files
    )
    record.write(folder)


@pytest.fixture
def house(tmp_path):
    folder = tmp_path / "house"
    core = {"uort/__init__.py": "import small\n", "uort/_cli/main.py": "", "uort.pth": ""}
    needs = ["onnxruntime", "numpy", "rich", "small", "unix-only; os_name == 'posix'"]
    make_wheel(folder, "uort-core", needs=needs, files=core, fields=MIT)
    make_wheel(folder, "small", files={"small.py": "", "{info}/LICENSE.txt": "small's"}, fields=MIT)
    runtime = {"onnxruntime/__init__.py": "", "onnxruntime/capi/binding.pyd": ""}
    make_wheel(folder, "onnxruntime", "1.32.0", needs=["protobuf"], files=runtime, fields=MIT)
    libraries = {"nvidia/dnn.dll": "13", "nvidia/include/dnn.h": "", "{info}/licenses/EULA": "no"}
    make_wheel(folder, "nvidia-dnn", files=libraries)
    make_wheel(folder, "mystery", files={"mystery/NOTICE": "mystery's"})
    add_pack(folder, "cuda", "nvidia-dnn")
    add_pack(folder, "dml", "mystery")
    seal(folder)
    return folder


@pytest.fixture
def build(house, tmp_path):
    return lambda *packs, **more: bundle.build(tmp_path / "out", *packs, wheelhouse=house, **more)


def test_it_holds_what_runs_and_no_more(build, tmp_path):
    folder = build().folder
    assert list((tmp_path / "out").iterdir()) == [tmp_path / "out/onnxruntime"]
    assert sorted(name for name in support.contents(folder) if ".dist-info/" not in name) == [
        "LICENSES.md",
        "__init__.py",
        "_uort/_uort_vendor/__init__.py",
        "_uort/_uort_vendor/small.py",
        "_uort/mystery/NOTICE",
        "_uort/nvidia/dnn.dll",
        "_uort/uort/__init__.py",
        "_uort/uort_pack_cuda/lib/cuda.dll",
        "_uort/uort_pack_dml/lib/dml.dll",
        "licenses/mystery/mystery/NOTICE",
        "licenses/nvidia-dnn/EULA",
        "licenses/small/LICENSE.txt",
        "stock/__init__.py",
        "stock/capi/binding.pyd",
        "uort-manifest.json",
    ]
    assert verify(tmp_path / "out").problems == []


def test_limited_terms_are_marked(build):
    folder, _, components = build()
    assert {entry.name for entry in components if entry.terms.limited} == {"nvidia-dnn", "mystery"}
    summary = (folder / "LICENSES.md").read_text()
    assert "| nvidia-dnn | 1.0 | not declared | **Limited.** NVIDIA allows only" in summary
    assert "| small | 1.0 | MIT | May be passed on" in summary


@pytest.mark.parametrize(
    ("words", "packs"),
    [
        (["DirectML"], ["dml"]),
        (["uort_pack_cuda", "DmlExecutionProvider"], ["cuda", "dml"]),
        (["cuda,dml"], ["cuda", "dml"]),
        (["none"], []),
    ],
)
def test_packs_are_chosen_by_any_of_their_names(house, tmp_path, words, packs):
    report = support.report("bundle", tmp_path / "out", "--packs", *words, "--wheelhouse", house)
    assert report["requested"] == [f"uort-pack-{name}" for name in packs]
    assert any("nvidia" in name for name in report["files"]) == ("cuda" in packs)


def test_an_absent_pack_is_refused(build, tmp_path):
    with pytest.raises(UsageError, match=r"'openvino' is not there.* cuda, dml, none"):
        build(["openvino"])
    assert not (tmp_path / "out").exists()


def test_two_packs_whose_libraries_collide_are_refused(build, house):
    make_wheel(house, "nvidia-dnn12", files={"nvidia/dnn.dll": "12"})
    add_pack(house, "cuda12", "nvidia-dnn12")
    seal(house)
    with pytest.raises(UortError, match=r"both have the file nvidia/dnn\.dll"):
        build()
    assert build(["cuda12"]).manifest.requested == ("uort-pack-cuda12",)


def test_a_second_run_replaces_the_first(build):
    first = support.contents(build().folder)
    assert not (build(["dml"]).folder / "_uort/nvidia").exists()
    assert support.contents(build().folder) == first


@pytest.mark.parametrize("bundled", [False, True])
def test_files_that_it_did_not_write_are_never_deleted(build, tmp_path, bundled):
    folder = build().folder if bundled else tmp_path / "out/onnxruntime"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "mine.txt").write_text("precious")
    before = support.contents(tmp_path / "out")
    with pytest.raises(UsageError, match=r"mine\.txt" if bundled else "was not written by"):
        build()
    assert support.contents(tmp_path / "out") == before


def test_a_failed_run_leaves_the_old_bundle_whole(build, house, tmp_path):
    class Interrupted(Progress):
        def finish(self, name, size, how):
            raise KeyboardInterrupt

    build(["dml"])
    before = support.contents(tmp_path / "out")
    with pytest.raises(KeyboardInterrupt):
        build(progress=Interrupted())
    wheel = next(house.glob("nvidia*"))
    wheel.write_bytes(wheel.read_bytes().replace(b"dnn.dll13", b"dnn.dll14"))
    with pytest.raises(UortError, match="is changed since the wheelhouse was made"):
        build()
    seal(house)
    with pytest.raises(UortError, match=r"dnn\.dll is missing or damaged"):
        build()
    assert support.contents(tmp_path / "out") == before


def test_a_run_that_was_killed_between_its_two_renames_is_undone(build, house, tmp_path):
    folder = build(["dml"]).folder
    folder.rename(tmp_path / "out/.uort-previous")
    build()
    assert list((tmp_path / "out").iterdir()) == [folder]


def crt(folder, machine=0x8664):
    folder.mkdir()
    for name in (*CRT, "msvcp140d.dll", "other.dll"):
        (folder / name).write_bytes(struct.pack("<2s58xI4sH", b"MZ", 64, b"PE", machine))
    return folder


def test_the_msvc_runtime_goes_beside_every_binary(build, tmp_path):
    folder, _, components = build(["dml"], msvc_runtime=crt(tmp_path / "crt"))
    expected = {name.lower() for name in CRT}
    assert {file.name for file in folder.glob("stock/capi/*.dll")} == expected
    assert {file.name for file in folder.glob("_uort/*dml/lib/*.dll")} == {"dml.dll", *expected}
    assert components[-1].terms.limited


def test_an_unsuitable_msvc_runtime_is_refused(build, house, tmp_path):
    with pytest.raises(UsageError, match=r"no x64 build of msvcp140\.dll"):
        build(msvc_runtime=crt(tmp_path / "x86", 0x14C))
    seal(house, "win_arm64")
    assert build(msvc_runtime=crt(tmp_path / "arm", 0xAA64)).manifest.platform == "win_arm64"


@pytest.mark.parametrize(
    ("source", "rewritten"),
    [
        ("import lock", "import _uort_vendor.lock as lock"),
        ("    import lock.a as b  # why\r\n", "    import _uort_vendor.lock.a as b  # why\r\n"),
        ("import lock.a", "import _uort_vendor.lock.a as lock, _uort_vendor.lock as lock"),
        ("from lock.a import (\n", "from _uort_vendor.lock.a import (\n"),
    ],
)
def test_imports_are_pointed_at_the_private_copies(source, rewritten):
    assert vendoring.rewrite(source.encode(), ["lock"]).decode() == rewritten


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.sampled_from(["import ", "from ", "locks", ".lock", "x", " as ", "\n", "#"])))
def test_other_imports_are_left_alone(words):
    source = "".join(words).encode()
    assert vendoring.rewrite(source, ["lock"]) == source
