"""The doctor in Windows Python, under Wine. Its fixes run in `cmd`."""

import os
import shutil
import sys

import pytest

from tests.doctor import support
from tests.support import wheels, wine

pytestmark = [pytest.mark.wine, pytest.mark.slow]


@pytest.fixture
def installation(windows, tmp_path):
    venv = support.copy_of(windows.venv, tmp_path / "my venv")
    installation = support.Installation(venv, "uort-pack-openvino", "uort-pack-dml")
    installation.env["PIP_CONSTRAINT"] = ""  # pip would split its path at the space.
    return installation


@pytest.fixture
def no_cpp_runtime(installation, tmp_path):
    """Give it a Python and a Windows with no C++ runtime. Gives their library folders."""
    installation.venv.uninstall("uort-pack-openvino")
    shared, home, prefix = wine.interpreter().parent, tmp_path / "python", tmp_path / "prefix"
    options = {"symlinks": True, "ignore": shutil.ignore_patterns("conda-meta", "msvcp140*.dll")}
    shutil.copytree(shared, home, copy_function=os.link, **options)
    shutil.copytree(shared.with_name("prefix"), prefix, copy_function=os.link, **options)
    for hive in prefix.glob("*.reg"):
        wheels.detach(hive)
    settings = wheels.detach(installation.venv.path / "pyvenv.cfg")
    settings.write_text(f"home = {wine.windows_path(home)}\n", encoding="utf-8")
    installation.env |= {
        "WINEPATH": home / "Library" / "bin",
        "WINEPREFIX": str(prefix),
        # Wine must not stand in for the library with one of its own.
        "WINEDLLOVERRIDES": "msvcp140,msvcp140_1=n;mscoree,mshtml,winedbg.exe,winemenubuilder.exe=",
    }
    return home, prefix / "drive_c" / "windows" / "system32"


def install_cpp_runtime(source, folder):
    """What Microsoft's installer does. It needs `winget`, which Wine cannot run."""
    for library in source.glob("msvcp140*.dll"):
        shutil.copy(library, folder)


def test_on_a_legacy_code_page(windows):
    legacy = {"PYTHONUTF8": "0", "PYTHONIOENCODING": "cp437", "UORT_NOTE": "模型"}
    done = windows.doctor(env=legacy)
    assert (done.returncode, done.stderr, done.stdout.isascii()) == (0, "", True)
    assert r"UORT_NOTE=\u6a21\u578b" in done.stdout
    assert "Working: openvino, cpu." in done.stdout


def test_overwritten_by_directml(installation, tmp_path):
    installation.venv.uninstall("uort-pack-openvino")
    installation.venv.install("onnxruntime").install("--no-deps", "onnxruntime-directml")
    report = installation.diagnose()
    (finding,) = (found for found in report.faults if found["code"] == "runtime-overwritten")
    assert finding["problem"].startswith("onnxruntime-directml has overwritten")

    # pip gets the wheel from a folder, so that it needs no network under Wine.
    target = "--platform=win_amd64", f"--python-version={wheels.WINDOWS.python}"
    download = (
        "download",
        "--no-deps",
        *target,
        "-d",
        tmp_path / "index",
        f"onnxruntime=={report['packages']['onnxruntime']}",
    )
    wheels.call(sys.executable, "-m", "pip", *download)
    shutil.copy(wheels.build("uort-pack-dml", wheels.WINDOWS), tmp_path / "index")
    installation.env |= {"PIP_FIND_LINKS": tmp_path / "index", "PIP_NO_INDEX": "1"}
    installation.venv.uninstall("uort-pack-dml")
    assert installation.repair(finding)["stand_ins"] == {"onnxruntime-directml": "1.30.0+uort"}
    installation.venv.pip("check")


def test_error_126_is_traced_to_a_file(installation):
    installation.file("uort_pack_openvino/lib/tbb12.dll").unlink()
    report = installation.diagnose()
    finding = report.only("library-missing")
    assert finding["problem"] == (
        "openvino.dll will not load: it needs tbb12.dll, which is missing. "
        "It comes with the wheel uort-pack-openvino."
    )
    assert installation.repair(finding).provider("openvino")["state"] == "working"


def test_a_copied_folder(installation, tmp_path):
    copy = tmp_path / "my libs" / "onnxruntime"
    shutil.copytree(installation.site / "uort_runtime/onnxruntime", copy, copy_function=os.link)
    installation.env["PYTHONPATH"] = copy.parent
    installation.repair(installation.diagnose().only("runtime-shadowed"))


def test_a_missing_cpp_runtime(installation, no_cpp_runtime):
    report = installation.diagnose()
    assert "DLL load failed" in report["runtime"]["reason"]
    finding = report.only("library-missing")
    assert "needs msvcp140" in finding["problem"].lower()
    assert finding["fix"] == "winget install Microsoft.VCRedist.2015+.x64"

    install_cpp_runtime(wine.interpreter().parent, no_cpp_runtime[1])
    assert installation.diagnose().faults == []


def test_an_old_cpp_runtime_beside_python(installation, no_cpp_runtime, tmp_path):
    home, system32 = no_cpp_runtime
    old = tmp_path / "old"
    variables = os.environ | {"CONDA_OVERRIDE_WIN": "10"}
    wheels.conda(old, "--platform=win-64", "--no-deps", "vc14_runtime=14.29", env=variables)
    install_cpp_runtime(old, home)
    install_cpp_runtime(wine.interpreter().parent, system32)

    finding = installation.diagnose().only("msvc-old")
    assert "msvcp140.dll is version 14.29" in finding["problem"]
    installation.repair(finding)
