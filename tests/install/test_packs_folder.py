"""A folder of packs, for an application that ships with the core alone."""

import ast
import json
import sys

import pytest

from tests import emulator
from tests.doctor.support import Installation
from tests.install.support import install, report
from tests.packaging.test_install import clone  # noqa: F401
from tests.shipping import support as shipping
from tests.shipping.support import refused
from tests.shipping.test_frozen import freeze
from tests.support import wheels
from uort import ProviderError
from uort._shipping import frozen

needs_wheels = pytest.mark.wheels
slow = pytest.mark.slow

APP = f"""{shipping.PROGRAM}
before = uort.diagnose()
providers = ort.get_available_providers()
uort.create_session(sys.argv[1])
uort.enable(packs_dir=sys.argv[2])
after = uort.diagnose()
result = {{
    "faults": [f.problem for f in before.findings + after.findings if f.severity != "advice"],
    "fixes": [item.fix for item in before.findings + before.providers],
    "recommended": before.recommended,
    "states": [s.state for r in (before, after) for s in r.providers if s.short_name == "openvino"],
    "listed": ["OpenVINO" in str(names) for names in (providers, ort.get_available_providers())],
    "runs": [run("openvino"), run("openvino", isolate=True)],
}}
"""


def assert_the_app_worked(found):
    assert found["faults"] == []
    assert (found["states"], found["listed"]) == (["not installed", "working"], [False, True])
    for result in found["runs"]:
        shipping.assert_ran(result, shipping.OPENVINO)


@pytest.fixture
def model(tmp_path):
    (tmp_path / "model.onnx").write_bytes(shipping.convolution())
    return tmp_path / "model.onnx"


@needs_wheels
@pytest.mark.slow
def test_a_program_takes_up_a_folder_while_it_runs(bare, model, tmp_path):
    folder = tmp_path / "my packs"
    assert report(bare, "openvino", "--target", folder, "--yes")["changed"]
    assert not report(bare, "openvino", "--target", folder)["changed"]
    assert not list(folder.glob("uort_core*"))
    assert_the_app_worked(bare.venv.evaluate(APP, model, folder))
    assert shipping.report("verify", folder)["ok"]

    refused(install(bare, "dml", "--target", folder, "--platform=win_amd64"), "holds packs for")
    (folder / "mine.txt").touch()
    refused(install(bare, "webgpu", "--target", folder, "--yes"), "holds mine.txt")


@slow
@needs_wheels
def test_an_app_frozen_with_the_core_alone(model, tmp_path):
    builder = Installation(wheels.Venv(tmp_path / "venv"), "uort-pack-openvino", "uort-pack-cuda")
    builder.venv.install("uort-core", "pyinstaller")
    report(builder, "openvino", "--target", "packs", "--yes")
    report(builder, "cuda", "--target", "cuda", "--yes")
    early = "import sys, uort\nif sys.argv[3:]:\n    uort.enable(sys.argv[3])\n"
    late = "result['runtime'] = after.runtime.name, ort.__file__; print(json.dumps(result))"
    app = freeze(builder.venv, early + APP + late)
    env = emulator.variables(emulator.ADA, stub_cuda=True)

    found = json.loads(shipping.offline(builder.venv, app, model, "packs", env=env).stdout)
    assert_the_app_worked(found)
    assert found["recommended"] == ["cuda"]
    assert not [fix for fix in found["fixes"] if "uort " in fix]

    done = shipping.offline(builder.venv, app, model, "packs", "cuda", env=env)
    found = json.loads(done.stdout)
    assert_the_app_worked(found)
    assert found["runtime"][0] == "cuda"
    assert "cuda/uort_pack_cuda/runtime" in found["runtime"][1]
    assert "`uort " not in done.stderr


@slow
@needs_wheels
def test_a_folder_for_another_platform_from_a_clone(bare, clone, tmp_path):  # noqa: F811
    (info,) = bare.site.glob("uort_core-*.dist-info")
    origin = {"url": (clone / "uort_core").as_uri(), "dir_info": {}}
    (info / "direct_url.json").write_text(json.dumps(origin))
    target = "--target=packs", "--platform=win_amd64", "--python-version=3.12", "--yes"
    report(bare, "dml", *target)
    assert report(bare, "webgpu", *target)["packs"] == ["uort-pack-dml", "onnxruntime-ep-webgpu"]
    assert list(tmp_path.glob("packs/uort_pack_dml/runtime/onnxruntime/capi/DirectML.dll"))
    assert list(tmp_path.glob("packs/onnxruntime_ep_webgpu/*.dll"))
    assert "**Limited.**" in (tmp_path / "packs/LICENSES.md").read_text()
    error = bare.venv.run("-c", "import uort; uort.enable('packs')", check=False).stderr
    assert "are for Python 3.12 on win_amd64, and this is" in error


def test_a_frozen_apps_user_is_not_told_to_run_uort(monkeypatch):
    assert ProviderError("it failed", "run `uort doctor`").fix == "run `uort doctor`"
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    assert "uort" not in str(ProviderError("it failed", "run `uort doctor`"))
    assert ProviderError("it failed", "restart").fix == "restart"


def test_a_frozen_core_has_every_standard_module_that_the_packs_import():
    def imported(pattern):
        files = (file for file in wheels.ROOT.glob(pattern) if "runtime" not in file.parts[-5:])
        nodes = [node for file in files for node in ast.walk(ast.parse(file.read_bytes()))]
        names = {a.name for n in nodes if isinstance(n, ast.Import) for a in n.names}
        names |= {n.module for n in nodes if isinstance(n, ast.ImportFrom) and not n.level}
        return {name for name in names if name.partition(".")[0] in sys.stdlib_module_names}

    core = imported("uort_core/src/uort/_[hipw]*/**/*.py")
    assert imported("uort_pack_*/src/**/*.py") - core <= set(frozen.FOR_LATER_PACKS)
