"""In real environments: a change that goes wrong is undone, and `uort uninstall` undoes any."""

import json
import sys

import pytest

from tests import emulator
from tests.doctor.support import Installation
from tests.emulator import libraries
from tests.install.support import assert_consistent, install, report, snapshot, uninstall
from tests.packaging.test_install import clone  # noqa: F401
from tests.shipping import support as shipping
from tests.shipping.support import OPENVINO, make_wheel, refused
from tests.support import wheels
from uort._version import __version__

pytestmark = [pytest.mark.wheels, pytest.mark.skipif(sys.platform != "linux", reason="for Linux")]

slow = pytest.mark.slow

RUNS_ON = """
import sys, numpy, onnxruntime as ort
if "CUDA" in sys.argv[2]:
    ort.preload_dlls()
session = ort.InferenceSession(sys.argv[1], providers=[sys.argv[2]])
session.run(None, {"x": numpy.ones((1, 8, 16, 16), "f")})
result = session.get_providers()[0]
"""


def runs_on(venv, provider, env=None):
    model = venv.path.parent / "model.onnx"
    model.write_bytes(shipping.convolution())
    return venv.evaluate(RUNS_ON, model, provider, env=env) == provider


def pack_that_starts_with(folder, code):
    """The options that install a made-up pack, with code that runs when any Python starts."""
    make_wheel(
        folder / "links", "uort-pack-openvino", __version__, files={"sitecustomize.py": code}
    )
    return "openvino", "--yes", "--find-links", folder / "links"


@slow
@pytest.mark.parametrize(
    ("build", "pack", "provider"),
    [
        ("onnxruntime-openvino", "uort-pack-openvino", OPENVINO),
        (libraries.donor(13), "uort-pack-cuda", "CUDAExecutionProvider"),
    ],
)
def test_a_build_is_untouched_by_the_core_and_comes_back_whole(tmp_path, build, pack, provider):
    venv = wheels.Venv(tmp_path / "venv")
    installation = Installation(venv, pack)
    if pack == "uort-pack-cuda":
        libraries.install(venv)
        installation.env |= emulator.variables(emulator.ADA)
    venv.pip("install", "--no-compile", build)
    files, frozen = snapshot(venv), venv.pip("freeze").stdout

    venv.pip("install", "--no-compile", *installation.links.glob("uort_core-*"))
    assert files.items() <= snapshot(venv).items()
    assert runs_on(venv, provider, installation.env)

    install(installation, "--yes", check=True)
    assert not (venv.site_packages / "onnxruntime").exists()
    assert runs_on(venv, provider, installation.env)

    uninstall(installation, "--yes")
    assert (snapshot(venv), venv.pip("freeze").stdout) == (files, frozen)
    assert runs_on(venv, provider, installation.env)


def test_a_change_that_breaks_what_worked_is_undone(bare, tmp_path):
    before = snapshot(bare.venv)
    options = pack_that_starts_with(tmp_path, "import sys; sys.modules['onnxruntime'] = None")
    refused(install(bare, *options), "the change was undone", "CPUExecutionProvider ran a model")
    assert snapshot(bare.venv) == before


def test_a_change_that_was_killed_is_found_and_undone(bare, tmp_path):
    before = snapshot(bare.venv)
    kills_in_the_trial = """
import os, sys
if "uort trial" in str(sys.orig_argv):
    os.kill(os.getppid(), 9)
"""
    assert install(bare, *pack_that_starts_with(tmp_path, kills_in_the_trial)).returncode == -9

    bare.shell(bare.diagnose().only("change-unfinished")["fix"])

    assert snapshot(bare.venv) == before


@slow
def test_a_full_disk_changes_nothing(bare, tmp_path):
    before, scratch = snapshot(bare.venv), bare.site / ".uort-partial"
    scratch.mkdir()
    small_disk = 'mount -t tmpfs -o size=20m tmpfs "$0" && exec "$@"'
    command = bare.venv.python, "-m", "uort", "install", "openvino", "--yes"
    inside = *shipping.unshare("--mount"), "sh", "-c", small_disk, scratch
    done = bare.venv.command(*inside, *command, env=bare.env, check=False)
    refused(done, "nothing was changed")
    assert "No space left on device" in done.stderr
    assert snapshot(bare.venv) == before


@slow
@pytest.mark.parametrize("lost", ["uort_pack_openvino-*", "uort_pack_openvino-*/RECORD"])
def test_a_pack_that_an_installer_left_half_written_is_found(installation, lost):
    wheels.call("rm", "-r", *installation.site.glob(lost))
    found = installation.repair(installation.diagnose().only("pack-incomplete"))
    assert found.provider("openvino")["state"] == "working"


def test_uninstalling_asks_and_leaves_the_cache_unless_told(installation, cache_dir):
    installation.venv.run("-m", "uort", "run", env=installation.env)
    (cache_dir / "mine.txt").touch()
    before = snapshot(installation.venv)
    planned = json.loads(uninstall(installation, "--dry-run", "--json", "--remove-cache").stdout)
    assert {step["name"] for step in planned["steps"]} == {"uort-core", "uort-pack-openvino"}
    assert planned["cache"]["size"] > 0
    assert (planned["changed"], planned["cache"]["removed"]) == (False, False)
    refused(uninstall(installation, input="n\n", check=False), "nothing was changed")
    assert snapshot(installation.venv) == before

    uninstall(installation, "openvino", "--yes")
    assert len(list(cache_dir.iterdir())) > 1
    done = uninstall(installation, input="y\ny\n")

    assert str(cache_dir) in done.stdout
    assert [path.name for path in cache_dir.iterdir()] == ["mine.txt"]
    assert not list(installation.venv.path.glob("**/*uort*"))


@slow
def test_a_build_that_cannot_be_had_again_stops_the_uninstall(bare, tmp_path):
    def build(folder, text):
        files = {"onnxruntime/__init__.py": f"__version__ = '1.20.0'  # {text}"}
        return make_wheel(tmp_path / folder, "onnxruntime-openvino", "1.20.0", files=files).parent

    bare.venv.install("--no-index", "-f", build("theirs", "private"), "onnxruntime-openvino")
    install(bare, "--yes", check=True)
    before = snapshot(bare.venv)

    options = "--yes", "--no-index", "-f"
    refused(uninstall(bare, *options, bare.links, check=False), "nothing was changed")
    done = uninstall(bare, *options, build("other", "public"), check=False)
    refused(done, "another build of onnxruntime-openvino==1.20.0")
    assert snapshot(bare.venv) == before


@slow
@pytest.mark.parametrize("route", ["by name", "clone"])
def test_a_frozen_requirements_file_gives_the_same_set_up(request, tmp_path, route):
    first = Installation(wheels.Venv(tmp_path / "first"), "uort-pack-openvino")
    first.env["SKBUILD_WHEEL_CMAKE"] = "false"
    core = ["uort-core", "--no-index", "--no-deps"]
    first.venv.install("uort-core").uninstall("uort-core")
    if route == "clone":
        core = [request.getfixturevalue("clone") / "uort_core"]
    first.venv.pip("install", *core, env=first.env)
    report(first, "onnxruntime-openvino", "--yes")
    frozen = first.venv.pip("freeze").stdout
    assert [line.split()[1] for line in frozen.splitlines() if "uort" in line] == ["@"] * 3

    (tmp_path / "requirements.txt").write_text(frozen)
    second = wheels.Venv(tmp_path / "second")
    second.pip("install", "-r", "requirements.txt", env={"SKBUILD_WHEEL_CMAKE": "false"})
    assert runs_on(second, OPENVINO)
    assert_consistent(second)


@slow
def test_the_base_pythons_build_is_left_whole_and_keeps_serving(bare, tmp_path):
    base = wheels.Venv(tmp_path / "base").install("onnxruntime-openvino")
    (bare.site / "with_base.pth").write_text(str(base.site_packages))
    before = snapshot(base)

    found = report(bare, "openvino", "--yes")

    assert [step["name"] for step in found["steps"]] == ["uort-pack-openvino"]
    assert snapshot(base) == before
    where = "import onnxruntime; result = onnxruntime.__file__"
    assert bare.venv.evaluate(where).startswith(str(base.site_packages))
    assert "uort_runtime" in bare.venv.evaluate(where, env={"UORT_RUNTIME": "core"})
    assert bare.venv.evaluate("import sys; result = sys.path[-1]").endswith("uort_runtime")
