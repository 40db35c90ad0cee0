"""Real applications, frozen by PyInstaller or cx_Freeze, and run where there is no UORT."""

import json
import os
import shutil

import pytest

from tests import emulator
from tests.emulator import libraries
from tests.shipping import support
from tests.support import wheels, wine

pytestmark = pytest.mark.wheels

APP = f"""{support.PROGRAM}
with open(sys.argv[2], "a") as log:
    log.write("started\\n")
print(json.dumps([run("openvino"), run("openvino", isolate=True)]))
"""


def freeze(venv, source, *options, **more):
    """Build the app, and delete the environment that it came from."""
    folder = venv.path.parent
    (folder / "app.py").write_text(source)
    venv.run("-m", "PyInstaller", "--log-level=WARN", *options, "app.py", **more)
    shutil.rmtree(venv.path)
    return next(file for file in (folder / "dist").glob("**/app*") if file.is_file())


@pytest.mark.parametrize("mode", ["--onedir", "--onefile"])
@pytest.mark.slow
def test_a_frozen_app_finds_its_pack_and_starts_workers(mode, model, tmp_path):
    venv = wheels.Venv(tmp_path / "venv").install("uort-pack-openvino", "pyinstaller")
    done = support.offline(venv, freeze(venv, APP, mode), model, tmp_path / "log")
    for result in json.loads(done.stdout):
        support.assert_ran(result, support.OPENVINO)
    assert (tmp_path / "log").read_text() == "started\n"  # No worker ran the app's script.


@pytest.mark.slow
def test_an_app_that_never_names_uort_gets_the_packs_that_its_spec_asks_for(tmp_path):
    venv = wheels.Venv(tmp_path / "venv").install("uort-pack-openvino", "pyinstaller")
    venv.install("--no-deps", "uort-pack-cuda")
    (tmp_path / "app.py").write_text("import onnxruntime as o; print(o.get_available_providers())")
    (tmp_path / "app.spec").write_text(
        "a = Analysis(['app.py'], hooksconfig={'uort': {'packs': ['openvino']}})\n"
        "exe = EXE(PYZ(a.pure), a.scripts, exclude_binaries=True, name='app')\n"
        "COLLECT(exe, a.binaries, a.datas, name='app')\n"
    )
    venv.run("-m", "PyInstaller", "app.spec")
    assert support.OPENVINO in venv.command(tmp_path / "dist/app/app").stdout
    assert not list(tmp_path.glob("dist/**/*cuda*"))


@pytest.mark.slow
def test_a_frozen_app_loads_a_carried_runtime(tmp_path):
    venv = wheels.Venv(tmp_path / "venv").install("uort-core", "pyinstaller")
    venv.install("--no-deps", "uort-pack-cuda")
    source = """
import json, onnxruntime
from onnxruntime.capi import build_and_package_info, onnxruntime_pybind11_state as binding
print(json.dumps([build_and_package_info.package_name, binding.get_available_providers()]))
"""
    app = freeze(venv, source)
    name, built_in = json.loads(venv.command(app, env={"UORT_RUNTIME": "cuda"}).stdout)
    assert (name, "CUDAExecutionProvider" in built_in) == ("onnxruntime-gpu", True)
    assert json.loads(venv.command(app, env={"UORT_RUNTIME": "stock"}).stdout)[0] == "onnxruntime"


@pytest.mark.slow
@pytest.mark.wine
def test_a_frozen_windows_app_runs_on_its_carried_runtime(model, tmp_path):
    venv = wine.Venv(tmp_path / "venv")
    venv.install("uort-pack-openvino", "uort-pack-dml", "pyinstaller")
    app = freeze(venv, f"{APP}print(ort.__file__)")
    done = venv.command(app, model, tmp_path / "log", env={"UORT_RUNTIME": "dml"})
    results, package = done.stdout.splitlines()[-2:]
    for result in json.loads(results):
        support.assert_ran(result, support.OPENVINO)
    assert "uort_pack_dml" in package


@pytest.mark.slow
def test_cx_freeze_keeps_the_packs_their_runtimes_and_the_workers(model, tmp_path):
    venv = libraries.install(wheels.Venv(tmp_path / "venv"))
    venv.install("uort-pack-openvino", "uort-pack-cuda", "cx_Freeze")
    (tmp_path / "app.py").write_text(f"{APP}print(json.dumps(run('cuda')))")
    path = {"PATH": f"{venv.scripts}{os.pathsep}{os.environ['PATH']}"}
    venv.run("-m", "cx_Freeze", "--script", "app.py", "--target-dir", "out", env=path)
    shutil.rmtree(venv.path)

    command = tmp_path / "out/app", model, tmp_path / "log"
    done = support.offline(venv, *command, env=emulator.variables(emulator.ADA))

    on_openvino, on_cuda = map(json.loads, done.stdout.splitlines())
    for result in on_openvino:
        support.assert_ran(result, support.OPENVINO)
    support.assert_ran(on_cuda, "CUDAExecutionProvider")
    assert (tmp_path / "log").read_text() == "started\n"
