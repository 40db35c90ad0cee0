"""The core's part in choosing a runtime, with packs that carry a copy of the stock build."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.runtimes.support import SIGMOID, STATE, evaluate, hollow_libraries
from uort._packs import stock

STOCK = Path(stock.folder())


def link(source, destination):
    try:
        os.link(source, destination)
    except OSError:
        shutil.copy2(source, destination)


def carry(site, name, rank=100, objection=None, rules=None):
    """Install a runtime pack, and return its build's folder."""
    package = site / f"uort_pack_{name}"
    build = package / "runtime" / "onnxruntime"
    unused = shutil.ignore_patterns("transformers", "tools", "quantization", "libonnxruntime.*")
    shutil.copytree(STOCK, build, copy_function=link, ignore=unused)
    (package / "__init__.py").touch()
    usual = f"RANK = {rank}\ndef objection():\n    return {objection!r}\n"
    (package / "carried.py").write_text(rules or usual)
    return build


def rewrite(file, change):
    content = file.read_bytes()
    file.unlink()  # It is a link to the stock one.
    if (changed := change(content)) is not None:
        file.write_bytes(changed)


def state(site, more="", **variables):
    return evaluate(STATE + more, env={"PYTHONPATH": site, **variables})


def test_the_best_runtime_without_an_objection_is_imported(tmp_path):
    carry(tmp_path, "first", 100, "it is too warm")
    build = carry(tmp_path, "second", 200)
    carry(tmp_path, "a_third", 300)
    more = f"""{SIGMOID}
result["sum"] = float(onnxruntime.InferenceSession(model).run(None, feed)[0].sum())
result["binding"] = onnxruntime.capi.onnxruntime_pybind11_state.__file__
result["spec"] = list(onnxruntime.__spec__.submodule_search_locations)
"""
    found = state(tmp_path, more)
    assert (found["name"], found["warnings"], found["sum"]) == ("second", [], 30)
    assert found["spec"] == [str(build)]
    assert Path(found["binding"]).parent == build / "capi"
    assert "not first, because it is too warm" in found["reason"]
    assert found["stock_version"] == found["version"]


def test_stock_is_imported_when_every_pack_objects(tmp_path):
    carry(tmp_path, "only", objection="there is no such device")
    found = state(tmp_path)
    assert (found["name"], found["warnings"]) == ("stock", [])
    assert Path(found["file"]).parent == STOCK
    assert "there is no such device" in found["reason"]


@pytest.mark.parametrize(
    ("asked", "name"), [("stock", "stock"), (" Worse ", "worse"), ("", "good")]
)
def test_the_variable_overrides_the_choice(tmp_path, asked, name):
    carry(tmp_path, "good")
    carry(tmp_path, "worse", 200, "no")
    assert state(tmp_path, UORT_RUNTIME=asked)["name"] == name


@pytest.mark.parametrize("asked", ["cdua", "../good", "\x1b[2J"])
def test_an_unknown_name_gives_stock_and_lists_the_known_ones(tmp_path, asked):
    carry(tmp_path, "good")
    found = state(tmp_path, UORT_RUNTIME=asked)
    (warning,) = found["warnings"]
    assert found["name"] == "stock"
    assert "not one of: stock" in warning
    assert "good" in warning
    assert "\x1b" not in warning


DAMAGE = {
    "binding truncated": ("capi/onnxruntime_pybind11_state*", lambda data: data[:100_000]),
    "binding missing": ("capi/onnxruntime_pybind11_state*", lambda data: None),
    "syntax error": ("__init__.py", lambda data: data + b"\ndef ("),
    "fails after its binding loaded": ("__init__.py", lambda data: data + b"\nstray = 1 / 0"),
    "module missing": ("capi/onnxruntime_inference_collection.py", lambda data: None),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_runtime_that_fails_to_import_gives_a_working_stock_and_a_warning(tmp_path, damage):
    pattern, change = DAMAGE[damage]
    build = carry(tmp_path, "broken")
    rewrite(next(build.glob("capi/onnxruntime_pybind11_state*")), bytes)  # A library of its own.
    (file,) = build.glob(pattern)
    rewrite(file, change)
    more = f"""{SIGMOID}
import sys
result["sum"] = float(onnxruntime.InferenceSession(model).run(None, feed)[0].sum())
result["homes"] = [m.__file__ for n, m in sys.modules.items() if n.startswith("onnxruntime.capi")]
"""
    found = state(tmp_path, more)
    (warning,) = found["warnings"]
    assert (found["name"], found["sum"]) == ("stock", 30)
    assert all(Path(home).is_relative_to(STOCK) for home in found["homes"])
    assert "the broken runtime failed to import" in warning
    assert "uort-pack-broken" in warning


@pytest.mark.parametrize("rules", ["import absent", "RANK = 1", "RANK = 1\nobjection = [].pop"])
def test_a_pack_whose_rules_fail_is_passed_over(tmp_path, rules):
    carry(tmp_path, "broken", rules=rules)
    carry(tmp_path, "sound", 200)
    found = state(tmp_path)
    (warning,) = found["warnings"]
    assert found["name"] == "sound"
    assert "the broken runtime's pack failed" in warning


@pytest.mark.parametrize("asked", ["", "cuda"])
def test_a_runtime_pack_of_uorts_that_is_too_old_is_set_aside(tmp_path, asked):
    for name in ("cuda", "outside"):
        carry(tmp_path, name)
        (tmp_path / f"uort_pack_{name}-0.1.0.dist-info").mkdir()
    found = state(tmp_path, UORT_RUNTIME=asked)
    (warning,) = found["warnings"]
    assert found["name"] == ("stock" if asked else "outside")
    assert re.search("uort-pack-cuda 0.1.0 is too old.*uort install cuda", warning)


def installed_build(site, name, version=None):
    """A copy of the stock build that says it is another, ahead of that one on the path."""
    build = carry(site, "moved").rename(site / "onnxruntime")
    facts = f"package_name = '{name}'\n__version__ = '1.32.0'\n".encode()
    rewrite(build / "capi/build_and_package_info.py", lambda _: facts)
    if version:
        assignment = f'__version__ = "{version}"'.encode()
        rewrite(
            build / "__init__.py", lambda text: re.sub(rb'__version__ = ".*"', assignment, text)
        )
    return build


@pytest.mark.parametrize(
    ("build", "runtime"),
    [("onnxruntime", "cuda"), ("onnxruntime-gpu", "cuda"), ("onnxruntime-vitisai", "stock")],
)
def test_a_pack_takes_the_place_only_of_a_build_whose_job_it_does(tmp_path, build, runtime):
    installed_build(tmp_path, build)
    carry(tmp_path, "cuda")
    found = state(tmp_path)
    assert (found["name"], found["warnings"]) == (runtime, [])


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's libraries")
def test_a_build_that_can_use_tensorrt_stays_until_a_pack_can_too(tmp_path):
    provider = "capi/libonnxruntime_providers_tensorrt.so"
    (installed_build(tmp_path, "onnxruntime-gpu") / provider).touch()
    carried = carry(tmp_path, "cuda")
    hollow_libraries(tmp_path / "tensorrt_libs", "libnvinfer.so.10")
    assert "uort-pack-tensorrt is not installed" in state(tmp_path)["reason"]
    (carried / provider).touch()
    assert state(tmp_path)["name"] == "cuda"


def test_a_build_that_is_too_old_serves_untouched_unless_a_runtime_is_named(tmp_path):
    build = installed_build(tmp_path, "onnxruntime", "1.24.1")
    carry(tmp_path, "good")
    code = "import onnxruntime as o; result = o.__path__[0], hasattr(o, 'uort')"
    strict = {"PYTHONPATH": tmp_path, "PYTHONWARNINGS": "error"}
    assert evaluate(code, env=strict) == [str(build), False]
    assert evaluate(code, env=strict | {"UORT_RUNTIME": "good"})[1]


def test_find_spec_names_the_runtime_and_only_its_folder_loads_libraries(tmp_path):
    loads = "import sys\ndef load_libraries():\n    sys.loaded = True\n"
    build = carry(tmp_path, "good", rules=f"RANK = 1\nobjection = lambda: None\n{loads}")
    code = """
import importlib.util, sys
if sys.argv[1:]:
    import onnxruntime
spec = importlib.util.find_spec("onnxruntime")
result = [spec.origin, hasattr(sys, "loaded")]
result += [*spec.submodule_search_locations, hasattr(sys, "loaded")]
"""
    for imported in ([], ["first"]):
        found = evaluate(code, *imported, env={"PYTHONPATH": tmp_path})
        assert found == [str(build / "__init__.py"), False, str(build), True]


def test_strict_raises_instead_of_leaving_a_runtime(tmp_path):
    variables = os.environ | {"UORT_RUNTIME": "absent", "UORT_STRICT": "1"}
    command = [sys.executable, "-c", "import onnxruntime"]
    done = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    assert "ImportError: UORT_RUNTIME is 'absent'" in done.stderr


def test_disabling_uort_leaves_the_stock_runtime(tmp_path):
    carry(tmp_path, "good")
    assert Path(state(tmp_path, UORT_DISABLE="1")["file"]).parent == STOCK


def test_a_pack_in_the_working_folder_is_not_run(tmp_path):
    carry(tmp_path, "planted")
    assert evaluate(STATE, env={"PYTHONPATH": tmp_path}, cwd=tmp_path)["name"] == "stock"


def test_files_left_by_an_uninstalled_pack_are_no_runtime(tmp_path):
    (tmp_path / "uort_pack_gone/runtime/onnxruntime/capi").mkdir(parents=True)
    found = state(tmp_path)
    assert (found["name"], found["warnings"]) == ("stock", [])


def test_choosing_imports_no_metadata_or_plugin_library(tmp_path):
    carry(tmp_path, "good")
    heavy = ["importlib.metadata", "importlib_metadata", "pluggy", "uort.packs"]
    code = f"import sys, onnxruntime; result = [name for name in {heavy} if name in sys.modules]"
    assert evaluate(code, env={"PYTHONPATH": tmp_path}) == []


def test_another_import_hook_may_ask_for_the_spec_itself(tmp_path):
    carry(tmp_path, "good")
    hook = """
import importlib.util, sys
class Tracer:
    busy = False
    def find_spec(self, name, path=None, target=None):
        if name == "onnxruntime" and not self.busy:
            self.busy = True
            return importlib.util.find_spec(name)
sys.meta_path.insert(1, Tracer())
"""
    more = "result = result['name'], runtimes._imported[1]"
    assert evaluate(hook + STATE + more, env={"PYTHONPATH": tmp_path}) == ["good", str(STOCK)]


def test_a_reload_stays_with_the_runtime_in_use(tmp_path):
    carry(tmp_path, "good")
    more = """
import importlib, os
os.environ["UORT_RUNTIME"] = "stock"
result["after"] = importlib.reload(onnxruntime).__file__, runtimes.loaded().name
"""
    found = state(tmp_path, more)
    assert found["after"] == [found["file"], "good"]


def test_threads_that_import_together_all_get_the_whole_runtime(tmp_path):
    build = carry(tmp_path, "good")
    code = """
from concurrent.futures import ThreadPoolExecutor
def use(_):
    import onnxruntime
    return onnxruntime.__file__, hasattr(onnxruntime, "preload_dlls")
result = list(set(ThreadPoolExecutor(8).map(use, range(8))))
"""
    assert evaluate(code, env={"PYTHONPATH": tmp_path}) == [[str(build / "__init__.py"), True]]
