"""The printed install commands work for each way that UORT can be installed."""

import json
import os
import shutil
import sys

import pytest

from tests.packaging.test_install import clone  # noqa: F401
from tests.shipping.support import make_wheel, offline, refused
from tests.support import wheels

pytestmark = [pytest.mark.wheels, pytest.mark.skipif(os.name == "nt", reason="they use sh")]

PACK = "uort-pack-openvino"
slow = pytest.mark.slow


def command(installation, *names, before="", **options):
    code = f"{before}\nfrom uort.packs import install_command\n"
    code += f"result = install_command(*{names!r}, **{options!r})"
    return installation.venv.evaluate(code, env=installation.env)


def works(installation):
    return installation.venv.evaluate("import uort; result = uort.is_available('openvino')")


def came_from(installation, **record):
    """Write what an installer records of the core's origin."""
    (info,) = installation.site.glob("uort_core-*.dist-info")
    (info / "direct_url.json").write_text(json.dumps(record))


@pytest.fixture
def lost(bare):
    """The core, with nothing that tells where its wheel came from."""
    bare.env |= {"PIP_FIND_LINKS": "", "SKBUILD_WHEEL_CMAKE": "false"}
    return bare


@slow
@pytest.mark.parametrize(
    ("route", "installer"),
    [
        ("clone", "uv"),
        ("git", "uv"),
        ("editable", "uv"),
        ("clone", "pip"),
        ("git", "pip"),
        ("wheel", "pip"),
    ],
)
def test_adding_and_repairing_a_pack(lost, clone, tmp_path, route, installer):  # noqa: F811
    source = {
        "clone": [clone / "uort_core"],
        "editable": ["-e", clone / "uort_core"],
        "git": [f"git+{clone.as_uri()}#subdirectory=uort_core"],
        "wheel": list(lost.links.glob("uort_core-*.whl")),
    }[route]
    lost.venv.uninstall("uort-core").install("pip")
    lost.env |= {"PIP_LOG": tmp_path / "pip.log", "VIRTUAL_ENV": lost.venv.path}
    program = [lost.venv.python, "-m", "pip"] if installer == "pip" else ["uv", "pip"]
    lost.venv.command(*program, "install", *source, env=lost.env)

    line = command(lost, "uort-core", PACK)
    assert line.startswith("uv pip install") == (installer == "uv")
    assert ("-e " in line) == (route == "editable")
    assert command(lost, PACK).endswith(" -m uort install openvino")
    lost.shell(line if route == "editable" else command(lost, PACK))
    assert works(lost)
    if installer == "pip":
        assert "/simple/uort-" not in (tmp_path / "pip.log").read_text()
    if route != "editable":
        lost.file("uort_pack_openvino/lib/libtbb.so.12").unlink()
        lost.shell(command(lost, PACK, reinstall=True))
        assert (lost.site / "uort_pack_openvino/lib/libtbb.so.12").exists()


def test_a_wheelhouse_beside_the_environment_needs_no_index(lost, tmp_path):
    house = shutil.copytree(lost.links, tmp_path / "wheelhouse", copy_function=os.link)
    (house / "uort-manifest.json").touch()
    (house / "uort_pack_openvino-0.2.0-py3-none-win_arm64.whl").touch()
    (house / "uort_pack_openvino-broken.whl").touch()
    assert f"--no-index --find-links {house} " in command(lost, "uort-core", PACK)
    offline(lost.venv, "sh", "-c", command(lost, PACK), env=lost.env, input="y")
    assert works(lost)
    absent = command(lost, "uort-core", "uort-pack-cuda")
    assert absent.startswith("add uort-pack-cuda, with what it needs, to")


def test_a_folder_that_anyone_can_write_to_is_not_recommended(lost, tmp_path):
    shutil.copytree(lost.links, tmp_path / "dist", copy_function=os.link).chmod(0o777)
    line = command(lost, "uort-core", PACK)
    assert "--no-index --find-links WHEELHOUSE uort-core uort-pack-openvino`" in line
    refused(lost.shell(command(lost, PACK), check=False), PACK, "--find-links")


@pytest.mark.parametrize("start", ["", "\ufeff"])
def test_pips_configuration_is_read(lost, start):
    settings = (
        f"{start}[global]\r\nfind-links =\r\n  https://wheels.test/\r\n  {lost.links.as_uri()}"
    )
    (lost.venv.path / "pip.conf").write_bytes(settings.encode())
    assert f"{lost.links}/uort_pack_openvino-" in command(lost, "uort-core", PACK)


@slow
def test_with_neither_pip_nor_uv(bare):
    bare.env["PATH"] = os.defpath
    line = command(bare, PACK)
    assert "-m ensurepip && " in line
    bare.shell(line)
    assert works(bare)


def test_a_pack_brings_the_parts_that_it_requires(lost):
    vcs = {"vcs": "git", "commit_id": "abc123", "requested_revision": "main"}
    came_from(lost, url="https://git.test/u.git", vcs_info=vcs, subdirectory="lib/uort_core")
    at = "@ git+https://git.test/u.git@{}#subdirectory=lib/uort_".format
    assert command(lost, "uort-pack-tensorrt[full]>=0.1").endswith(
        f"'uort-core {at('abc123')}core' 'uort-pack-cuda {at('abc123')}pack_cuda' "
        f"'uort-pack-tensorrt[full] {at('abc123')}pack_tensorrt'"
    )
    assert command(lost, "uort-core>=99").endswith(f"'uort-core {at('main')}core'")


def test_a_clone_that_is_too_old_must_be_updated(lost, clone):  # noqa: F811
    came_from(lost, url=(clone / "uort_core").as_uri(), dir_info={})
    assert command(lost, "uort-core>=99").startswith("update the clone to have uort-core>=99")


@pytest.mark.parametrize(
    "record", [{}, {"url": 3}, {"url": "file:///gone/uort_core", "dir_info": 1}]
)
def test_an_unusable_record_never_leads_to_an_index(lost, record):
    came_from(lost, **record)
    assert "--no-index" in command(lost, "uort-core", PACK)
    refused(lost.shell(command(lost, PACK), check=False), PACK, "--find-links")


def test_another_makers_wheel_is_repaired_from_where_it_came(lost, tmp_path):
    wheel = make_wheel(tmp_path / "made", "toy", files={"toy.py": ""})
    lost.venv.install(wheel)
    assert command(lost, "toy", reinstall=True).endswith(f"--no-deps {wheel}")
    version = lost.venv.evaluate("import numpy; result = numpy.__version__")
    assert command(lost, "numpy", reinstall=True).endswith(f"--no-deps numpy=={version}")


def test_a_frozen_app(healthy):
    said = command(healthy, PACK, before="import sys; sys.frozen = True")
    assert said == f"install {PACK} where this application is built, and build it again"


def test_a_bundle(lost, tmp_path):
    lost.venv.run("-m", "uort", "bundle", tmp_path / "app")
    lost.venv.uninstall("uort-core")
    lost.env["PYTHONPATH"] = tmp_path / "app"
    assert "run `uort bundle` again" in command(lost, PACK, before="import onnxruntime")


def test_it_is_light_to_import():
    code = "import sys, uort._packs.supply.commands; print(*sys.modules)"
    loaded = wheels.call(sys.executable, "-c", code).stdout.split()
    assert {"importlib_metadata", "packaging", "configparser"}.isdisjoint(loaded)
