"""An `onnxruntime` that is overwritten, hollow, shadowed or will not import."""

import shutil

import pytest

from tests.doctor import support
from tests.support import wheels

pytestmark = pytest.mark.wheels

BINDING = "onnxruntime/capi/onnxruntime_pybind11_state*.so"


@pytest.mark.parametrize(
    ("rival", "successor"),
    [
        ("onnxruntime-gpu", "uort-pack-cuda"),
        ("onnxruntime-openvino", "uort-pack-openvino"),
    ],
)
@pytest.mark.slow
def test_overwritten_by_another_build(bare, rival, successor):
    bare.env["PIP_FIND_LINKS"] = wheels.find_links(successor)
    bare.venv.install("--no-deps", support.donor(successor) if "gpu" in rival else rival)
    assert (
        wheels.uv("pip", "check", "--python", bare.venv.python, check=False).stderr.count(
            "`onnxruntime`"
        )
        == 0
    )

    finding = bare.diagnose().only("runtime-overwritten")
    assert finding["problem"].startswith(f"{rival} has overwritten the files of onnxruntime")
    assert successor in finding["problem"]
    report = bare.repair(finding)
    assert rival not in report["packages"]
    assert rival in report["stand_ins"]
    assert report["runtime"]["version"] == report["packages"]["onnxruntime"]


@pytest.mark.slow
def test_left_hollow_by_uninstalling_another_build(bare):
    bare.venv.install("--no-deps", "onnxruntime-openvino").uninstall("onnxruntime-openvino")
    wheels.uv("pip", "check", "--python", bare.venv.python)

    report = bare.diagnose()
    assert report["runtime"]["name"] is None
    assert report.provider("cpu")["state"] == "installed"
    bare.repair(report.only("runtime-hollow"))


@pytest.mark.slow
def test_not_installed(bare):
    bare.venv.uninstall("onnxruntime")
    bare.repair(bare.diagnose().only("runtime-missing"))


def test_a_copied_folder_on_the_search_path(bare, tmp_path):
    copy = tmp_path / "my libs" / "onnxruntime"
    shutil.copytree(bare.site / "onnxruntime", copy, ignore=shutil.ignore_patterns("lib*"))
    (copy.parent / "onnxruntime_old").mkdir()
    bare.env["PYTHONPATH"] = copy.parent

    report = bare.diagnose()
    assert report["runtime"]["path"] == str(copy)
    finding = report.only("runtime-shadowed")
    assert (finding["severity"], str(copy) in finding["problem"]) == ("error", True)
    assert bare.repair(finding)["runtime"]["path"] == str(bare.site / "onnxruntime")
    assert (copy.parent / "onnxruntime_old1" / "__init__.py").exists()


def test_a_script_in_the_working_folder_is_named_and_never_run(bare, tmp_path):
    (tmp_path / "onnxruntime.py").write_text("open('ran', 'w')")
    finding = bare.diagnose().only("runtime-shadowed")
    assert finding["severity"] == "warning"
    assert not (tmp_path / "ran").exists()
    bare.repair(finding)


def test_a_truncated_binding_kills_only_the_child(bare):
    binding = bare.file(BINDING)
    support.truncate(binding)
    assert bare.venv.run("-c", "import onnxruntime", check=False).returncode != 0

    finding = bare.diagnose().only("file-damaged")
    assert f"{binding} is truncated" in finding["problem"]
    bare.repair(finding)


@pytest.mark.slow
def test_a_crash_that_no_file_explains(bare):
    module = bare.file("onnxruntime/capi/_ld_preload.py")
    module.write_text("import os; os.abort()")
    finding = bare.diagnose().only("runtime-broken")
    assert "SIGABRT" in finding["problem"]
    bare.repair(finding)


@pytest.mark.slow
def test_another_binding_copied_over_the_installed_one(bare):
    with bare.file(BINDING).open("ab") as binding:
        binding.write(bytes(4096))
    bare.repair(bare.diagnose().only("file-replaced"))


@pytest.mark.slow
def test_numpy_that_will_not_import(bare):
    bare.file("numpy/_core/_multiarray_umath*.so").unlink()
    bare.repair(bare.diagnose().only("numpy-broken"))
