"""The contract suite itself: it must catch what the core would tolerate, or find only later."""

import pytest

from tests.doctor import support

pytestmark = pytest.mark.wheels

SLOPPY = """
import onnxruntime
from pathlib import Path
from uort.packs import *
print("hello")

@hookimpl
def uort_pack():
    here = Provider(name="HereExecutionProvider", short_name="Here It Is", companions=("cuda",))
    away = Provider(name="AwayExecutionProvider", short_name="away", rank=2000)
    return Pack(name="other", providers=(here, away), library_dirs=(Path("lib"),))

@hookimpl
def uort_availability(provider):
    return Availability(provider.rank == 500, devices="GPU")

@hookimpl
def uort_configure(request):
    precision = "float16" if request.options else "float32"
    return Setup(options={"count": 1}, session={"threads": 1}, precision=precision)

@hookimpl
def uort_candidates():
    yield Candidate(label="same", options={"half": True})
    yield Candidate(label="same", options={"where": Path()})
"""

COMPLAINTS = [
    "loading it imports onnxruntime",
    "loading it prints 'hello\\n'",
    "its record is named 'other'",
    "the short name 'Here It Is'",
    "the companion 'cuda'",
    "AwayExecutionProvider must rank from 1 to 999",
    "lib is not the absolute path of a folder",
    "AwayExecutionProvider is unavailable without a reason and a fix",
    "the devices or versions of HereExecutionProvider are not strings",
    "the default set-up has 'count': 1",
    "sets 'threads', which SessionOptions does not have",
    "two candidates have one label",
    "lowers the precision",
    "cannot be stored as JSON",
    "it does not depend on uort-core",
    "it installs onnxruntime/extra.py",
    "uort-core has its file uort/py.typed too",
    "FAILED (failures=6)",
]


def test_every_breach_is_named(bare, tmp_path):
    files = {"onnxruntime/extra.py": "", "uort/py.typed": ""}
    bare.venv.install(support.pack_wheel(tmp_path, "sloppy", SLOPPY, needs=(), files=files))
    done = bare.venv.run("-m", "uort.testing", "sloppy", check=False)
    assert done.returncode == 1
    assert [complaint for complaint in COMPLAINTS if complaint not in done.stderr] == []


def test_a_pack_that_is_not_installed_fails(healthy):
    done = healthy.venv.run("-m", "uort.testing", "absent", check=False)
    assert done.returncode == 1
    assert "no installed pack is named 'absent'; installed: openvino" in done.stderr
