"""Versions that do not go together, a hook that is not read, and a cache that keeps nothing."""

import shutil

import pytest

from tests.doctor import support
from tests.shipping.support import make_wheel
from tests.support import wheels
from uort._cache.store import Store
from uort._doctor import settings

pytestmark = pytest.mark.wheels

SEES_PACKS = """
import onnxruntime
result = "OpenVINOExecutionProvider" in onnxruntime.get_available_providers()
"""


@pytest.mark.slow
def test_a_pack_that_is_too_old_to_be_safe(bare, tmp_path):
    old = make_wheel(tmp_path / "old", "uort-pack-openvino", "0.0.9", files={
        "old_pack.py": "from uort.packs import *\n"
        "uort_pack = hookimpl(lambda: Pack(name='openvino', providers=()))",
        "{info}/entry_points.txt": "[uort.packs]\nopenvino = old_pack",
    })  # fmt: skip
    bare.venv.install(old)
    finding = bare.diagnose().only("pack-set-aside")
    assert "uort-pack-openvino 0.0.9 is too old" in finding["problem"]
    assert bare.repair(finding).provider("openvino")["state"] == "working"


@pytest.mark.slow
def test_a_runtime_too_old_for_the_core(bare):
    bare.venv.install("--no-deps", "onnxruntime==1.22.*")
    report = bare.diagnose()
    (finding,) = (f for f in report["findings"] if f["code"] == "runtime-too-old")
    assert "onnxruntime 1.22" in finding["problem"]
    assert "UORT would add" in finding["problem"]
    assert report.provider("cpu")["state"] == "working"
    bare.repair(finding)


@pytest.mark.slow
def test_a_pack_without_its_dependency(bare, tmp_path):
    source = (
        "from uort.packs import *\nuort_pack = hookimpl(lambda: Pack(name='toy', providers=()))"
    )
    bare.venv.install("--no-deps", support.pack_wheel(tmp_path, "toy", source, needs=["six>=1.16"]))
    assert "six" in bare.repair(bare.diagnose().only("requirement-unmet"))["packages"]


def test_the_hook_file_is_gone(installation):
    installation.venv.install("onnxruntime")
    installation.file("uort.pth").unlink()
    assert not installation.venv.evaluate(SEES_PACKS)
    installation.repair(installation.diagnose().only("hook-not-read"))
    assert installation.venv.evaluate(SEES_PACKS)


@pytest.mark.slow
def test_a_folder_where_python_reads_no_hook(healthy, tmp_path):
    empty = wheels.Venv(tmp_path / "empty")
    installation = support.Installation(empty)
    installation.env["PYTHONPATH"] = healthy.site
    finding = installation.diagnose().only("hook-not-read")
    assert "is not a site folder" in finding["problem"]
    assert "uort.enable()" in finding["fix"]
    assert empty.evaluate("import uort; uort.enable()" + SEES_PACKS, env=installation.env)


def test_the_hook_is_turned_off(healthy):
    report = healthy.diagnose(env={"UORT_DISABLE": "1"})
    assert report.only("hook-disabled")["fix"] == "unset UORT_DISABLE"
    assert report["variables"]["UORT_DISABLE"] == "1"


@pytest.mark.parametrize("fault", ["under a file", "shared"])
def test_a_cache_that_cannot_be_written(bare, tmp_path, fault):
    cache = tmp_path / "place" / "cache"
    if fault == "shared":
        (cache / "compiled").mkdir(parents=True)
        (cache / "compiled").chmod(0o777)
    else:
        cache.parent.touch()
    bare.env |= {"UORT_CACHE_DIR": cache, "XDG_CACHE_HOME": tmp_path / "my cache"}
    report = bare.diagnose()
    assert report.provider("cpu")["state"] == "working"
    fix = report.only("cache-unwritable")["fix"]
    repaired = bare.shell(f"{fix} && '{bare.venv.python}' -m uort doctor")
    assert "No faults" in repaired.stdout


def test_a_prepared_cache_is_no_fault_unless_it_is_refused(cache_dir):
    Store(preparing=True).put("prepared", "1" * 32, {"model": "model.onnx"})
    assert [(f.code, f.severity) for f in settings.check_cache()] == [("cache-prepared", "advice")]
    cache_dir.chmod(0o777)
    assert [finding.code for finding in settings.check_cache()] == ["cache-refused"]


@pytest.mark.slow
def test_a_runtime_that_is_not_installed_is_asked_for(healthy):
    report = healthy.diagnose(env={"UORT_RUNTIME": "cdua"})
    assert "'cdua'" in report.only("runtime-left")["problem"]
    assert report["runtime"]["name"] == "stock"


def test_a_damaged_neighbour_does_not_stop_the_doctor(plain):
    (plain.site / "half-1.0.dist-info").mkdir()
    (info,) = plain.site.glob("flatbuffers-*.dist-info")
    shutil.rmtree(info)
    info.mkdir()
    (info / "METADATA").write_bytes(b"\xff\xfe\0")
    plain.file("onnxruntime-*.dist-info/RECORD").write_text("not,a record\n")
    assert plain.diagnose().provider("cpu")["state"] == "working"
