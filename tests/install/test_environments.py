"""`uort install` in real environments, with pip and with uv."""

import os
import re
import shutil
import signal
import subprocess
import sys

import pytest

from tests import emulator
from tests.doctor.support import Installation, donor
from tests.install.support import (
    INIT,
    assert_consistent,
    install,
    report,
    snapshot,
    state,
    uninstall,
)
from tests.shipping import support as shipping
from tests.shipping.support import make_wheel, refused
from tests.shipping.test_wheelhouse import index  # noqa: F401
from tests.support import wheels
from uort._version import __version__

pytestmark = [pytest.mark.wheels, pytest.mark.skipif(sys.platform != "linux", reason="for Linux")]

slow = pytest.mark.slow
RUNTIME = "import onnxruntime; result = onnxruntime.__file__"


def project_with(tool, folder, *requirements, packs):
    """A project's environment, to which the core is then added; and how to install it again."""
    venv = wheels.Venv(folder / "my venv").install(*["pip"] * (tool == "pip"), "numpy")
    installation = Installation(venv, *packs)
    program = [venv.python, "-m", "pip", "install", "--no-compile"]
    if tool == "uv":
        program = ["uv", "pip", "install", "--python", venv.python]
    installation.env["PIP_FIND_LINKS"] = ""

    def add(*what):
        return venv.command(*program, *what, env=installation.env)

    add(*requirements)
    add(*installation.links.glob("uort_core-*.whl"))
    return installation, add


@slow
@pytest.mark.parametrize("tool", ["uv", "pip"])
def test_a_project_on_onnxruntime_gpu(tool, tmp_path):
    packs = "uort-pack-cuda", "uort-pack-cuda12"
    installation, add = project_with(tool, tmp_path, "fastembed-gpu", packs=packs)
    venv = installation.venv
    installation.env |= emulator.variables(emulator.ADA, stub_cuda=True)
    done = install(installation, "cuda", "--yes", check=True)
    assert "cuda is installed, but cannot run here" in done.stdout  # The stub computes nothing.

    before = state(venv)
    assert "onnxruntime_gpu-1.32.0+uort.dist-info" in before
    again = add("fastembed-gpu", "onnxruntime-gpu[cuda,cudnn]")
    assert "extra" not in again.stdout + again.stderr
    assert not report(installation, "cuda")["changed"]
    assert state(venv) == before
    assert_consistent(venv)
    if tool == "pip":
        venv.pip("check")
    assert "uort_pack_cuda/" in venv.evaluate(f"import fastembed; {RUNTIME}", env=installation.env)
    assert installation.diagnose().faults == []
    venv.run("-m", "uort", "verify")

    installation.env |= emulator.variables(emulator.PASCAL)
    install(installation, "--yes", check=True)
    assert "onnxruntime_gpu-1.26.0+uort.dist-info" in state(venv)
    assert "uort_pack_cuda12/" in venv.evaluate(RUNTIME, env=installation.env)
    assert_consistent(venv)
    venv.run("-m", "uort", "verify")


@pytest.mark.parametrize("tool", ["uv", pytest.param("pip", marks=slow)])
def test_a_project_on_onnxruntime_openvino(tool, tmp_path):
    app = make_wheel(tmp_path, "app", needs=["onnxruntime-openvino>=1.20"])
    installation, add = project_with(tool, tmp_path, app, packs=["uort-pack-openvino"])
    venv, log = installation.venv, tmp_path / "pip.log"
    venv.run("-W", "error", "-c", "import onnxruntime")

    before, at_first = state(venv), snapshot(venv)
    refused(install(installation, input="n\n"), "nothing was changed", "--yes")
    assert state(venv) == before
    done = install(installation, input="y\n", env={"PIP_LOG": log}, check=True)
    assert (
        "uort-pack-openvino==0.2.0 (50 MB): it does the job of onnxruntime-openvino" in done.stdout
    )
    assert "openvino ran a model" in done.stdout
    assert log.exists() == (tool == "pip")
    assert tool == "uv" or "/simple/uort-" not in log.read_text()

    before = state(venv)
    add("app", "--find-links", tmp_path)
    assert report(installation, "--dry-run")["steps"] == []
    assert state(venv) == before
    assert_consistent(venv)
    found = installation.diagnose()
    assert found.faults == []
    assert found["stand_ins"] == {"onnxruntime-openvino": found["runtime"]["version"] + "+uort"}
    assert not list(venv.site_packages.glob("onnxruntime/capi/*openvino*"))
    venv.run("-m", "uort", "verify")
    (tmp_path / "model.onnx").write_bytes(shipping.convolution())
    result = venv.evaluate(f"{shipping.PROGRAM}\nresult = run('openvino')", "model.onnx")
    shipping.assert_ran(result, shipping.OPENVINO)

    uninstall(installation, "openvino", "--yes")
    assert snapshot(venv) == at_first


@pytest.fixture
def mixed(bare, tmp_path):
    """A made-up build has overwritten a file, and a made-up pack needs a wheel from the index."""
    official = donor("uort-core")
    bare.venv.install(f"onnxruntime=={official.name.split('-')[1]}")
    init = (bare.site / INIT).read_text()
    bare.venv.install(make_wheel(tmp_path, "onnxruntime-openvino", files={INIT: init + "#"}))
    make_wheel(tmp_path / "links", "uort-pack-openvino", __version__, needs=["slow"])
    shutil.copy(official, tmp_path / "links")  # The repair needs it, and the index lacks it.
    return bare


def test_a_failed_download_changes_nothing(mixed, index, tmp_path):  # noqa: F811
    index.publish("slow").unlink()
    before = state(mixed.venv)
    done = install(mixed, "-y", "-f", tmp_path / "links", "--index-url", index.url)
    refused(done, "nothing was changed")
    assert state(mixed.venv) == before
    assert [path for path in index.requests if "slow-1.0" in path]
    assert not [path for path in index.requests if "uort" in path]


@slow
def test_ctrl_c_during_a_download_changes_nothing(mixed, index, tmp_path):  # noqa: F811
    index.publish("slow")
    index.stalled = "slow-1.0"
    before = state(mixed.venv.install("pip"))
    options = ["-y", "-f", tmp_path / "links", "--index-url", index.url]
    command = [mixed.venv.python, "-m", "uort", "install", *options]
    env = os.environ | {"PATH": os.defpath}
    with subprocess.Popen(command, env=env, start_new_session=True) as process:
        while not any(index.stalled in path for path in index.requests):
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.1)
        os.killpg(process.pid, signal.SIGINT)
    assert process.returncode == 130
    assert state(mixed.venv) == before
    assert not (mixed.site / ".uort-partial").exists()


def test_another_packages_pin_on_a_library_is_heeded(bare, index, tmp_path):  # noqa: F811
    index.publish("library", "2.0")
    holder = make_wheel(tmp_path, "torch", needs=["library==1.0"])
    bare.venv.install(holder, index.publish("library", "1.0"))
    make_wheel(tmp_path / "links", "uort-pack-openvino", __version__, needs=["library>=2"])
    done = install(bare, "openvino", "-y", "-f", tmp_path / "links", "--index-url", index.url)
    refused(done, "nothing was changed", "torch 1.0 requires library==1.0")


def test_a_plugin_does_not_bring_onnxruntime_over_another_build(bare, index, tmp_path):  # noqa: F811
    build = {INIT: "VITIS = True"}
    bare.venv.install(make_wheel(tmp_path, "onnxruntime-vitisai", "1.32.0", files=build))
    index.publish("onnxruntime", "1.32.0", files={INIT: ""})
    index.publish("onnxruntime-ep-webgpu", needs=["onnxruntime"])
    install(bare, "webgpu", "--yes", "--index-url", index.url)
    assert "onnxruntime_ep_webgpu-1.0.dist-info" in state(bare.venv)
    assert (bare.site / INIT).read_text() == build[INIT]


def test_a_kept_build_is_never_overwritten(plain, tmp_path):
    init = (plain.site / INIT).read_text() + "VITIS = True\n"
    version = plain.venv.evaluate("import onnxruntime; result = onnxruntime.__version__")
    plain.venv.install(make_wheel(tmp_path, "onnxruntime-vitisai", version, files={INIT: init}))
    # As in the real wheel, every file of the package is in its record.
    stock, kept = (next(plain.site.glob(f"{n}-*/RECORD")) for n in ("onnxruntime", "*_vitisai"))
    rows = [r for r in stock.read_text().splitlines(True) if r.startswith("onnxruntime/")]
    rows = [row for row in rows if not row.startswith(INIT)]
    wheels.detach(kept).write_text(kept.read_text() + "".join(rows))

    assert [step["action"] for step in report(plain, "--yes")["steps"]] == ["stand in"]
    plain.venv.install("onnxruntime", make_wheel(tmp_path, "app", needs=["onnxruntime>=1.20"]))
    assert plain.venv.evaluate("import onnxruntime; result = onnxruntime.VITIS")
    assert_consistent(plain.venv)


@pytest.mark.parametrize("gone", [INIT, "onnxruntime"])
def test_a_hollow_folder_gives_the_cores_build_and_names_the_command(plain, gone):
    wheels.call("rm", "-r", plain.site / gone)
    done = plain.venv.run("-c", "import onnxruntime; print(onnxruntime.__file__)")
    assert "uort_runtime" in done.stdout
    assert re.search("the files of onnxruntime .* are gone.* -m uort install", done.stderr)


@pytest.mark.parametrize(
    ("options", "variables"),
    [
        pytest.param(["--break-system-packages"], {}, marks=slow),
        ([], {"PIP_BREAK_SYSTEM_PACKAGES": "1"}),
        pytest.param([], {"UV_BREAK_SYSTEM_PACKAGES": "true"}, marks=slow),
    ],
)
def test_an_externally_managed_python_changes_only_as_pip_would(bare, tmp_path, options, variables):
    (tmp_path / "EXTERNALLY-MANAGED").touch()
    code = f"""
import sys, sysconfig
from uort._cli.main import main
sys.base_prefix, real = sys.prefix, sysconfig.get_path
sysconfig.get_path = lambda of, *more: {str(tmp_path)!r} if of == "stdlib" else real(of, *more)
sys.exit(main(["install", "openvino", "--yes", *sys.argv[1:]]))
"""
    before = state(bare.venv)
    refused(bare.venv.run("-c", code, env=bare.env, check=False), "externally managed")
    assert state(bare.venv) == before
    bare.venv.run("-c", code, *options, env=bare.env | variables)
    assert bare.venv.evaluate("import uort; result = uort.is_available('openvino')")


@pytest.mark.parametrize(
    ("machine", "pack"),
    [
        ("NO_DRIVER", None),
        ("NO_GPU", None),
        ("KEPLER", None),
        ("PASCAL", "uort-pack-cuda12"),
        ("TURING", "uort-pack-cuda"),
        ("ADA", "uort-pack-cuda"),
        ("HOPPER", "uort-pack-cuda"),
        ("BLACKWELL", "uort-pack-cuda"),
        ("BLACKWELL_SERVER", "uort-pack-cuda12"),
        ("OLD_DRIVER", "uort-pack-cuda12"),
        ("ANCIENT_DRIVER", None),
        ("DRIVER_UPDATED", None),
        ("TWO_GPUS", "uort-pack-cuda12"),
    ],
)
@pytest.mark.slow
def test_a_dry_run_picks_for_each_machine(healthy, tmp_path, machine, pack):
    for name in ("uort-pack-cuda", "uort-pack-cuda12"):
        make_wheel(tmp_path, name, __version__)
    driver = emulator.variables(getattr(emulator, machine))
    found = report(healthy, "--dry-run", "-f", tmp_path, env=driver)
    picked = [step["name"] for step in found["steps"] if "cuda" in step["name"]]
    assert (picked, found["changed"]) == ([pack] if pack else [], False)
