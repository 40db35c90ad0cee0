"""In a project that Poetry manages, what `uort install` did survives its installs and syncs."""

import os
import sys

import pytest

from tests.install.support import state
from tests.install.test_uv_project import CHECK
from tests.shipping.support import refused
from tests.support import wheels

pytestmark = [
    pytest.mark.wheels,
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="for Linux"),
]

PYPROJECT = """
[project]
name = "app"
version = "1.0"
requires-python = ">=3.11"
dependencies = ["onnxruntime-openvino"]

[tool.poetry]
package-mode = false
"""


@pytest.mark.parametrize("place", ["my app/.venv", "elsewhere"])
def test_the_change_survives_and_can_be_undone(tmp_path, place):
    tools = wheels.Venv(tmp_path / "tools").install("poetry")
    project = tmp_path / "my app"
    venv = wheels.Venv(tmp_path / place).install("pip")
    project.mkdir(exist_ok=True)
    (project / "pyproject.toml").write_text(PYPROJECT)
    path = os.pathsep.join(map(str, [venv.scripts, tools.scripts, os.defpath]))
    env = {"PATH": path, "VIRTUAL_ENV": venv.path, "POETRY_KEYRING_ENABLED": "false"}

    def run(*command, **options):
        return venv.command(*command, **{"env": env, "cwd": project} | options)

    run("poetry", "install")
    frozen = venv.pip("freeze").stdout
    venv.pip("install", *wheels.find_links("uort-pack-openvino").glob("uort_core-*"))
    if place.endswith(".venv"):
        refused(run(venv.scripts / "uort", "install", "-y", env={}, check=False), "Poetry manages")

    assert "`poetry sync` keep this" in run("poetry", "run", "uort", "install", "--yes").stdout

    ours = {name: changed for name, changed in state(venv).items() if "uort" in name}
    for command in ("install", "sync"):
        run("poetry", command)
        assert run("python", "-Werror", "-c", CHECK).stdout.endswith("+uort True\n")
    assert ours.items() <= state(venv).items()
    assert "nothing to change" in run("uort", "install", "--dry-run").stdout

    run("uort", "uninstall", "--yes")
    run("poetry", "sync")
    assert "uort" not in (project / "pyproject.toml").read_text()
    assert venv.pip("freeze").stdout == frozen
