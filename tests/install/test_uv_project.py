"""In a project that uv manages, what `uort install` did survives `uv sync` and `uv run`."""

import json
import os
import re
import sys
import tomllib
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.packaging.test_install import clone  # noqa: F401
from tests.shipping.support import make_wheel
from tests.support import wheels
from uort._version import __version__

pytestmark = [pytest.mark.wheels, pytest.mark.skipif(sys.platform != "linux", reason="for Linux")]

slow = pytest.mark.slow
PURE = wheels.Target(python="{}.{}".format(*sys.version_info))  # It needs no compiler.
CHECK = """
import importlib.metadata, uort
print(importlib.metadata.version("onnxruntime-openvino"), uort.is_available("openvino"))
"""


def new_project(project):
    """Run `uv init`, and return a function that runs uv there."""
    env = {name: value for name, value in os.environ.items() if name != "VIRTUAL_ENV"}
    env["PATH"] = os.pathsep.join([str(Path(find_uv_bin()).parent), os.defpath])
    env |= {"UV_PYTHON": sys.executable, "SKBUILD_WHEEL_CMAKE": "false"}

    def uv(*arguments):
        return wheels.uv(*arguments, cwd=project, env=env)

    project.mkdir()
    uv("init", "--name=demo", "--vcs=none")
    return uv


@pytest.mark.parametrize(
    ("route", "oldest"),
    [
        ("wheel", "3.11"),
        pytest.param("wheel", "3.10", marks=slow),
        pytest.param("clone", "3.11", marks=slow),
        pytest.param("git", "3.10", marks=slow),
    ],
)
def test_a_default_project(request, tmp_path, route, oldest):
    project = tmp_path / "my project"
    uv = new_project(project)
    file = project / "pyproject.toml"
    python = "{}.{}".format(*sys.version_info)
    file.write_text(file.read_text().replace(f'">={python}"', f'">={oldest}"'))
    uv("add", make_wheel(tmp_path, "app", needs=["onnxruntime-openvino"]))
    if route == "wheel":
        (core,) = wheels.find_links("uort-pack-openvino").glob("uort_core-*")
    else:
        folder = request.getfixturevalue("clone")
        core = f"git+{folder.as_uri()}#subdirectory=" if route == "git" else f"{folder}/"
        core += "uort_core"
    uv("pip", "install", "--python=.venv", core)
    uv("run", "--no-sync", "uort", "install", "--yes")

    assert 'path = "uort-stand-ins/' in file.read_text()
    synced = uv("sync").stderr.replace(project.as_uri(), "")
    if route == "clone":  # uv's first sync reinstalls any folder that `uv pip` installed.
        synced = re.sub(r" ~ uort-.*", "", synced)
    assert "uort" not in synced
    assert uv("run", "python", "-Werror", "-c", CHECK).stdout.endswith("+uort True\n")
    assert not json.loads(uv("run", "uort", "install", "--dry-run", "--json").stdout)["uv_add"]
    wheels.call("rm", "-r", project / ".venv", project / "uv.lock")
    assert uv("run", "python", "-Werror", "-c", CHECK).stdout.endswith("+uort True\n")
    # Other Pythons and platforms get what they got before.
    assert "\nonnxruntime-openvino==1." in uv("export", "--no-hashes").stdout

    uv("run", "uort", "uninstall", "--yes")
    assert "uort" not in file.read_text()
    uv("sync")
    assert "+uort" not in uv("pip", "list", "--python=.venv").stdout
    assert uv("run", "python", "-c", "import onnxruntime as o; print(o.get_device())").stdout


@slow
def test_a_project_that_overrides_onnxruntime_away_is_given_back_as_it_was(tmp_path):
    project = tmp_path / "project"
    uv, file = new_project(project), project / "pyproject.toml"
    override = """\n[tool.uv]\noverride-dependencies = ["onnxruntime; sys_platform == 'never'"]\n"""
    file.write_text(file.read_text() + override)
    uv("add", "onnxruntime-openvino==1.23.*")
    file.write_text(file.read_text().replace("==1.23.*", ">=1.23"))
    uv("sync")
    before, installed = tomllib.loads(file.read_text()), uv("pip", "freeze", "-p.venv").stdout
    uv("pip", "install", "-p.venv", *wheels.find_links("uort-pack-openvino").glob("uort_core-*"))

    uv("run", "--no-sync", "uort", "install", "--yes")
    assert uv("run", "python", "-Werror", "-c", CHECK).stdout.endswith("+uort True\n")
    uv("run", "uort", "uninstall", "--yes")
    uv("sync")

    assert tomllib.loads(file.read_text())["project"] == before["project"]
    assert uv("pip", "freeze", "-p.venv").stdout == installed
    assert not (project / "uort-stand-ins").exists()


@slow
def test_a_project_that_lists_the_build_itself_changes_its_cuda_pack(tmp_path):
    links, project = tmp_path / "links", tmp_path / "project"
    for name in ("uort-pack-cuda", "uort-pack-cuda12"):
        make_wheel(links, name, __version__, needs=["uort-core"])
    uv = new_project(project)
    uv("add", "--no-sync", "onnxruntime-gpu>=1.20")
    uv("venv")
    uv("pip", "install", "--python=.venv", wheels.build("uort-core", PURE))
    for pack, version in [("cuda", "1.32.0"), ("cuda12", "1.26.0")]:
        uv("run", "--no-sync", "uort", "install", pack, "--yes", "--find-links", links)
        assert "uort" not in uv("sync").stderr.replace(project.as_uri(), "")
        listed = json.loads(uv("pip", "list", "--python=.venv", "--format=json").stdout)
        found = {each["name"]: each["version"] for each in listed}
        assert found["onnxruntime-gpu"] == f"{version}+uort"
        assert [name for name in found if "cuda" in name] == [f"uort-pack-{pack}"]
