"""The core's wheels: with the C++ module, without a compiler, editable, and on Windows."""

import os
import shutil
import sys
import zipfile

import pytest

from tests.support import wheels, wine
from uort_build import repository

pytestmark = pytest.mark.wheels

CORE = wheels.ROOT / "uort_core"
ROUND_TRIP = """
import sys, numpy
from uort._worker import channel, process
echoed = process.Worker("builtins:dict").call("get", "absent", numpy.arange(3))
result = [channel.NATIVE, echoed.tolist(), "_uort_hook" in sys.modules]
"""
NO_COMPILER = os.environ | {"CXX": "no-such-compiler", "CMAKE_GENERATOR": "Unix Makefiles"}


@pytest.fixture
def sources(tmp_path):
    """The core as a clone has it."""
    built = shutil.ignore_patterns("*.so", "*.pyd", "__pycache__", "build")
    shutil.copytree(wheels.ROOT / "uort_build", tmp_path / "clone/uort_build", ignore=built)
    return shutil.copytree(CORE, tmp_path / "clone/uort_core", ignore=built)


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_with_a_compiler_the_wheel_has_the_cpp_channel(tmp_path):
    venv = wheels.Venv(tmp_path / "venv").install("uort-core")
    assert venv.evaluate(ROUND_TRIP) == [True, [0, 1, 2], True]


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_a_compile_error_fails_our_own_builds(sources, tmp_path):
    (sources / "cpp/module.cpp").write_text("#error a mistake\n")
    ours = [f"-C{setting}" for setting in repository.settings("uort-core", wheels.HOST)]
    build = ("build", "--wheel", sources, "-o", tmp_path, "-p", sys.executable)
    done = wheels.uv(*build, *ours, check=False)
    assert (done.returncode != 0, list(tmp_path.glob("*.whl"))) == (True, [])
    assert "a mistake" in done.stderr


def test_our_own_builds_do_without_a_compiler_too(monkeypatch):
    monkeypatch.setenv("CXX", NO_COMPILER["CXX"])
    assert repository.settings("uort-core", wheels.HOST) == ["cpp.required=False"]


def test_without_a_compiler_the_wheel_is_pure_and_works(sources, tmp_path):
    (sources / "src/uort/_worker/_native.left-by-a-developer.so").touch()
    wheels.uv("build", sources, "-o", tmp_path, "-p", sys.executable, env=NO_COMPILER)
    (wheel,) = tmp_path.glob("uort_core-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert not [
            name for name in archive.namelist() if name.startswith("uort/") and name.endswith(".so")
        ]
    assert wheels.Venv(tmp_path / "venv").install(wheel).evaluate(ROUND_TRIP) == [
        False,
        [0, 1, 2],
        True,
    ]


def test_an_editable_install_has_the_hook_and_follows_the_source(sources, tmp_path):
    venv = wheels.Venv(tmp_path / "venv")
    wheels.uv("pip", "install", "-p", venv.python, "-e", sources, env=NO_COMPILER)
    (sources / "src/uort/_version.py").write_text("__version__ = '99'")
    assert venv.evaluate(ROUND_TRIP) == [False, [0, 1, 2], True]
    assert venv.evaluate("import uort; result = uort.__version__") == "99"


@pytest.mark.wine
@pytest.mark.slow
def test_the_worker_tests_pass_on_windows(tmp_path):
    venv = wine.Venv(tmp_path / "venv").install("uort-core", "pytest", "hypothesis", "psutil")
    here = wheels.ROOT / "tests" / "worker"
    files = [here / f"test_{name}.py" for name in ("calls", "lifetime", "starting")]
    options = ["-kpython", "-m", "not slow", "-p", "no:cacheprovider", "--tb=short"]
    done = venv.run("-m", "pytest", *files, *options, "--confcutdir", here)
    assert " passed" in done.stdout.splitlines()[-1]
