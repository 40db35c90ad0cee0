"""Windows wheelhouses and bundles, made on Linux and run under Wine with no network."""

import shutil

import pytest

from tests.shipping import support
from tests.shipping.windows import Offline, gather
from tests.support import wheels, wine

pytestmark = [pytest.mark.wheels, pytest.mark.wine, pytest.mark.slow]


def embedded(folder, *names):
    """An embedded Python, which reads no `.pth` file, with numpy and a bundle beside it."""
    venv, home = Offline(folder / "venv"), wine.interpreter().parent
    app = shutil.copytree(home, folder / "app", ignore=shutil.ignore_patterns("site-packages"))
    (app / f"python{wheels.WINDOWS.python.replace('.', '')}._pth").write_text("Lib\nDLLs\n.\n")
    venv.python, venv.site_packages = app / "python.exe", app
    venv.install("numpy")
    house = gather(folder / "house", *names)
    support.report("bundle", app, "--wheelhouse", house, "--msvc-runtime", home)
    for library in app.glob("msvcp140*"):
        library.unlink()
    return venv


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return embedded(tmp_path_factory.mktemp("embedded"), "uort-pack-dml", "uort-pack-openvino")


def test_core_and_directml_install_and_run_with_no_network(model, tmp_path):
    venv = Offline(tmp_path / "venv").install("pip")
    house = gather(tmp_path / "house", "uort-core", "uort-pack-dml")
    names = " ".join(file.name for file in house.iterdir())
    assert not [word for word in ("cuda", "nvidia", "tensorrt", "openvino") if word in names]

    options = ["--no-compile", "--no-index", "--find-links", house]
    venv.pip("install", *options, "uort-core", "uort-pack-dml")
    code = f"{support.PROGRAM}\nresult = [run('cpu'), ort.__file__]"
    result, runtime = venv.evaluate(code, model, env={"UORT_RUNTIME": "dml"})
    support.assert_ran(result, "CPUExecutionProvider")
    assert "uort_pack_dml" in runtime
    code = "from uort._shipping.verify import verify; r = verify(); result = [r.files, r.problems]"
    files, problems = venv.evaluate(code)
    assert (files > 500, problems) == (True, [])


@pytest.mark.parametrize(("runtime", "home"), [("stock", "stock"), ("dml", "uort_pack_dml")])
def test_a_bundle_runs_beside_an_embedded_python(app, model, runtime, home):
    code = f"""{support.PROGRAM}
result = [run("openvino"), run("openvino", isolate=True), ort.__file__]
import ctypes
path = ctypes.create_unicode_buffer(1000)
kernel32 = ctypes.windll.kernel32
kernel32.GetModuleHandleW.restype = ctypes.c_void_p
if library := kernel32.GetModuleHandleW("msvcp140.dll"):
    kernel32.GetModuleFileNameW(ctypes.c_void_p(library), path, len(path))
result.append(path.value)
"""
    only_real_msvc = "mscoree,mshtml,winedbg.exe,winemenubuilder.exe=;msvcp140,msvcp140_1=n"
    variables = {"UORT_RUNTIME": runtime, "WINEDLLOVERRIDES": only_real_msvc}
    here, isolated, package, msvc = app.evaluate(code, model, env=variables)
    support.assert_ran(here, support.OPENVINO)
    support.assert_ran(isolated, support.OPENVINO)
    assert home in package.split("\\")
    if runtime == "stock":  # The DirectML build has the C++ runtime linked in.
        assert msvc.startswith(wine.windows_path(app.site_packages / "onnxruntime"))


def test_a_c_program_runs_a_provider_through_the_c_api(app, model, tmp_path):
    compiler = "x86_64-w64-mingw32-gcc"
    program = support.compile_documented_c(compiler, tmp_path / "run.exe", "-municode")
    bundle = app.site_packages / "onnxruntime"
    plugin = bundle / "_uort/uort_pack_openvino/lib/onnxruntime_providers_openvino_plugin.dll"
    done = app.command(program, bundle / "stock/capi/onnxruntime.dll", plugin, model)
    support.assert_c_output(done.stdout)
