"""A broken pack is set aside with its reason, and the others keep working."""

import pytest

from tests.doctor import support
from tests.shipping.support import convolution

pytestmark = pytest.mark.wheels

HEADER = """
from uort.packs import *

@hookimpl
def uort_pack():
    provider = Provider(name="{Name}ExecutionProvider", short_name="{name}", rank=1)
    return Pack(name="{name}", providers=(provider,), requires_core="{core}")
"""

BROKEN = {
    "lost": ("import no_such_module", "it failed to import: ModuleNotFoundError"),
    "quitter": ("raise SystemExit(3)", "it failed to import: SystemExit(3)"),
    "garbled": ("def (:", "it failed to import: SyntaxError"),
    "empty": ("del uort_pack", "uort_pack returned None"),
    "misspelt": ("uort_availabilty = hookimpl(lambda: None)", "unknown hook 'uort_availabilty'"),
    "greedy": ("uort_load = hookimpl(lambda provider, more: None)", "'more'"),
    "raising": ("uort_availability = hookimpl(lambda: 1 / 0)", "raised ZeroDivisionError"),
    "vague": ("uort_availability = hookimpl(lambda: True)", "uort_availability returned True"),
    "future": ("", "it needs uort-core 99.0 or newer"),
}


def wheel(folder, name, body):
    header = HEADER.format(name=name, Name=name.title(), core="99.0" if name == "future" else "0.1")
    return support.pack_wheel(folder, name, header + body)


@pytest.fixture(scope="module")
def crowded(healthy, tmp_path_factory):
    folder = tmp_path_factory.mktemp("crowded")
    venv = support.copy_of(healthy.venv, folder / "venv")
    venv.install(*(wheel(folder, name, body) for name, (body, _) in BROKEN.items()))
    return support.Installation(venv, "uort-pack-openvino")


@pytest.fixture(scope="module")
def report(crowded):
    return crowded.diagnose(env={"UORT_CACHE_DIR": crowded.venv.path.parent / "cache"})


@pytest.mark.parametrize("name", BROKEN)
def test_the_doctor_gives_its_reason_once(report, name):
    (finding,) = (f for f in report.faults if f["problem"].startswith(f"The pack {name} "))
    assert finding["code"] == "pack-set-aside"
    assert BROKEN[name][1] in finding["problem"]
    assert ("uort-core>=99.0" if name == "future" else f"{name}_pack-1.0") in finding["fix"]


def test_the_others_keep_working(crowded, tmp_path):
    (tmp_path / "model.onnx").write_bytes(convolution())
    program = """
import sys, numpy, onnxruntime, uort
listed = onnxruntime.get_available_providers()
session = uort.create_session(sys.argv[1])
chosen = uort.explain(session).provider
result = listed, chosen, session.run(None, {"x": numpy.ones((1, 8, 16, 16), "f")})[0].shape[0]
"""
    listed, chosen, batch = crowded.venv.evaluate(program, tmp_path / "model.onnx")
    assert [name for name in listed if "Azure" not in name] == [chosen, "CPUExecutionProvider"]
    assert (chosen, batch) == ("OpenVINOExecutionProvider", 1)


def test_the_contract_suite_fails_each(crowded):
    suite = "from uort.testing import PackContract\n" + "".join(
        f"class {name}(PackContract): pack = {name!r}\n" for name in BROKEN
    )
    (crowded.venv.path.parent / "suite.py").write_text(suite)
    tests = [f"suite.{name}.test_it_explains_itself" for name in BROKEN]
    said = crowded.venv.run("-m", "unittest", *tests, check=False).stderr
    assert f"FAILED (failures={len(BROKEN)})" in said


def test_a_pack_that_kills_the_process_is_named(bare, tmp_path):
    bare.venv.install(
        wheel(tmp_path, "fatal", "import os; os.abort()"), wheel(tmp_path, "fine", "")
    )
    finding = bare.diagnose().only("pack-crashes")
    assert "the pack fatal" in finding["problem"]
    bare.repair(finding)
