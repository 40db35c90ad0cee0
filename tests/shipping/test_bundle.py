"""Real bundles, run with no network in a Python that has only numpy."""

import json
import os
import re
import shutil

import pytest

from tests.shipping import support
from tests.shipping.support import OPENVINO, assert_ran, run_offline
from tests.support import wheels

pytestmark = pytest.mark.wheels


@pytest.fixture(scope="module")
def bundle(wheelhouse, tmp_path_factory):
    """A bundle that has been moved since it was made."""
    made, moved = tmp_path_factory.mktemp("made"), tmp_path_factory.mktemp("moved") / "my äpp"
    support.report("bundle", made, "--wheelhouse", wheelhouse)
    assert not list(made.rglob("__pycache__"))
    return made.rename(moved) / "onnxruntime"


def test_it_runs_from_a_read_only_folder_with_its_workers(bundle, bare, model):
    read_only = 'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && exec "$@"'
    code = f"{support.PROGRAM}\nprint(json.dumps([run('openvino'), run('openvino', isolate=True)]))"
    done = bare.command(
        *(*support.unshare("--net", "--mount"), "sh", "-c", read_only, bundle),
        *(bare.python, "-W", "error", "-c", code, model),
        env={"PYTHONPATH": bundle.parent},
    )
    for result in json.loads(done.stdout):
        assert_ran(result, OPENVINO)


@pytest.mark.slow
def test_the_doctors_report_finds_no_fault_in_it(bundle, bare):
    code = """
import onnxruntime, uort
report = uort.diagnose()
faults = [finding.problem for finding in report.findings if finding.severity != "advice"]
result = faults, [status.short_name for status in report.providers if status.state == "working"]
"""
    assert bare.evaluate(code, env={"PYTHONPATH": bundle.parent}) == [[], ["openvino", "cpu"]]


def test_it_runs_from_the_working_folder_with_plain_onnxruntime_code(bundle, bare, model):
    plain = "ort.InferenceSession(sys.argv[1], providers=ort.get_available_providers()[:1])"
    assert run_offline(bare, model, f"{plain}.get_providers()", cwd=bundle.parent)[0] == OPENVINO
    assert support.report("verify", bundle)["ok"]


def test_the_host_keeps_its_own_copies_of_the_dependencies(bundle, bare, model, tmp_path):
    names = ["pluggy", "filelock", "platformdirs", "xxhash", "packaging"]
    for name in names:
        (tmp_path / f"{name}.py").write_text("OWNER = 'host'")
    early, late = names[::2], names[1::2]
    result, owners = run_offline(
        bare,
        model,
        f"[run('openvino'), [__import__(name).OWNER for name in {early + late}]]",
        before=f"import sys; sys.path += [{str(tmp_path)!r}, {str(bundle.parent)!r}]\n"
        f"import {', '.join(early)}",
    )
    assert_ran(result, OPENVINO)
    assert owners == ["host"] * len(names)


def test_it_has_every_public_name_and_no_command_line(bundle, bare):
    code = """
import importlib.metadata, importlib.util, onnxruntime, uort
for name in uort.__all__:
    getattr(uort, name)
result = {
    "found": [n for n in ("uort._cli", "typer", "rich", "pluggy") if importlib.util.find_spec(n)],
    "version": importlib.metadata.version("onnxruntime") == onnxruntime.__version__,
}
"""
    result = bare.evaluate(code, env={"PYTHONPATH": bundle.parent})
    assert result == {"found": [], "version": True}
    carried = {path.name for path in (bundle / "_uort/_uort_vendor").glob("[a-z]*")}
    assert carried == {"filelock", "packaging", "platformdirs", "pluggy", "xxhash"}


def test_it_has_every_components_licence(bundle):
    rows = re.findall(r"^\| ([a-z]\S*) \|", (bundle / "LICENSES.md").read_text(), re.MULTILINE)
    assert {"uort-core", "uort-pack-openvino", "pluggy"} < set(rows)
    assert sorted(rows) == sorted(folder.name for folder in (bundle / "licenses").iterdir())
    assert list(bundle.glob("licenses/uort-core/**/ThirdPartyNotices.txt"))
    assert list(bundle.glob("licenses/uort-pack-openvino/**/third-party-programs.txt"))


def test_uort_can_be_switched_off(bundle, bare):
    code = "import onnxruntime; result = onnxruntime.get_available_providers()"
    providers = bare.evaluate(code, env={"PYTHONPATH": bundle.parent, "UORT_DISABLE": "1"})
    assert "CPUExecutionProvider" in providers
    assert OPENVINO not in providers


def test_another_python_gets_a_message(bundle, bare):
    code = "import sys; sys.version_info = (3, 99, 0); import onnxruntime"
    done = bare.run("-c", code, env={"PYTHONPATH": bundle.parent}, check=False)
    assert re.search(r"ImportError: the bundle in .* and this is Python 3\.99", done.stderr)


def test_damage_is_caught_by_verify_and_before_loading(bundle, bare, model, tmp_path):
    copy = shutil.copytree(bundle, tmp_path / "onnxruntime", copy_function=os.link)
    library = next(copy.glob("_uort/uort_pack_openvino/lib/*openvino_plugin*"))
    support.flip_byte(library)
    done = support.uort("verify", tmp_path)
    assert (done.returncode, done.stdout.split()[:2]) == (
        1,
        ["changed", library.relative_to(copy).as_posix()],
    )
    os.truncate(library, library.stat().st_size // 2)
    code = f"{support.PROGRAM}\nrun('openvino')"
    done = bare.run("-c", code, model, env={"PYTHONPATH": tmp_path}, check=False)
    assert done.returncode == 1
    assert "is truncated" in done.stderr
    assert "run `uort bundle` again" in done.stderr


@pytest.mark.slow
def test_an_environment_gives_the_same_bundle_as_its_wheelhouse(bundle, wheelhouse, tmp_path):
    venv = wheels.Venv(tmp_path / "venv")
    venv.install("--no-index", "--find-links", wheelhouse, "-r", wheelhouse / "requirements.txt")
    support.report("bundle", tmp_path / "out", python=venv.python)
    manifest = (tmp_path / "out/onnxruntime/uort-manifest.json").read_text()
    assert manifest == (bundle / "uort-manifest.json").read_text()


def test_a_c_program_runs_a_provider_through_the_c_api(bundle, bare, model, tmp_path):
    program = support.compile_documented_c("cc", tmp_path / "run", "-ldl")
    (runtime,) = bundle.glob("stock/capi/libonnxruntime.so.*")
    plugin = bundle / "_uort/uort_pack_openvino/lib/libonnxruntime_providers_openvino_plugin.so"
    done = support.offline(bare, program, runtime, plugin, model)
    support.assert_c_output(done.stdout)


def test_it_works_where_the_core_is_installed_as_well(bundle, model, tmp_path):
    venv = wheels.Venv(tmp_path / "venv").install("uort-core")
    result = run_offline(venv, model, "run('openvino')", env={"PYTHONPATH": bundle.parent})
    assert_ran(result, OPENVINO)
