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
def test_overwritten_by_another_build(plain, rival, successor):
    plain.env["PIP_FIND_LINKS"] = wheels.find_links(successor)
    plain.venv.install("--no-deps", support.donor(successor) if "gpu" in rival else rival)
    assert (
        wheels.uv("pip", "check", "--python", plain.venv.python, check=False).stderr.count(
            "`onnxruntime`"
        )
        == 0
    )

    finding = plain.diagnose().faults[0]
    assert finding["problem"].startswith(f"{rival} has overwritten the files of onnxruntime")
    assert successor in finding["problem"]
    report = plain.repair(finding)
    assert rival not in report["packages"]
    assert rival in report["stand_ins"]
    assert report["runtime"]["version"] == report["packages"]["onnxruntime"]


@pytest.mark.slow
def test_left_hollow_by_uninstalling_another_build(plain):
    plain.venv.install("--no-deps", "onnxruntime-openvino").uninstall("onnxruntime-openvino")
    wheels.uv("pip", "check", "--python", plain.venv.python)

    report = plain.diagnose()
    assert "uort_runtime" in report["runtime"]["path"]
    plain.repair(report.only("runtime-hollow"))


@pytest.mark.slow
def test_no_runtime_at_all(bare):
    shutil.rmtree(bare.site / "uort_runtime")
    (record,) = bare.site.glob("uort_core-*/RECORD")
    rows = [row for row in record.read_text().splitlines(True) if "uort_runtime/" not in row]
    wheels.detach(record).write_text("".join(rows))  # As on a platform that has no donor.
    bare.repair(bare.diagnose().only("runtime-missing"))


def test_a_copied_folder_on_the_search_path(plain, tmp_path):
    copy = tmp_path / "my libs" / "onnxruntime"
    shutil.copytree(plain.site / "onnxruntime", copy, ignore=shutil.ignore_patterns("lib*"))
    (copy.parent / "onnxruntime_old").mkdir()
    plain.env["PYTHONPATH"] = copy.parent

    report = plain.diagnose()
    assert report["runtime"]["path"] == str(copy)
    finding = report.only("runtime-shadowed")
    assert (finding["severity"], str(copy) in finding["problem"]) == ("error", True)
    assert plain.repair(finding)["runtime"]["path"] == str(plain.site / "onnxruntime")
    assert (copy.parent / "onnxruntime_old1" / "__init__.py").exists()


def test_a_script_in_the_working_folder_is_named_and_never_run(plain, tmp_path):
    (tmp_path / "onnxruntime.py").write_text("open('ran', 'w')")
    finding = plain.diagnose().only("runtime-shadowed")
    assert finding["severity"] == "warning"
    assert not (tmp_path / "ran").exists()
    plain.repair(finding)


def test_a_truncated_binding_kills_only_the_child(plain):
    binding = plain.file(BINDING)
    support.truncate(binding)
    assert plain.venv.run("-c", "import onnxruntime", check=False).returncode != 0

    finding = plain.diagnose().only("file-damaged")
    assert f"{binding} is truncated" in finding["problem"]
    plain.repair(finding)


@pytest.mark.slow
def test_a_crash_that_no_file_explains(plain):
    module = plain.file("onnxruntime/capi/_ld_preload.py")
    module.write_text("import os; os.abort()")
    finding = plain.diagnose().only("runtime-broken")
    assert "SIGABRT" in finding["problem"]
    plain.repair(finding)


@pytest.mark.slow
def test_another_binding_copied_over_the_installed_one(plain):
    with plain.file(BINDING).open("ab") as binding:
        binding.write(bytes(4096))
    plain.repair(plain.diagnose().only("file-replaced"))


@pytest.mark.slow
def test_numpy_that_will_not_import(plain):
    plain.file("numpy/_core/_multiarray_umath*.so").unlink()
    plain.repair(plain.diagnose().only("numpy-broken"))
