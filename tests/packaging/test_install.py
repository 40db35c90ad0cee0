"""Each way to install, in a new environment outside the checkout, and each way to take it apart."""

import json
import os
import shutil
import sys
import sysconfig

import numpy as np
import pytest
from filelock import FileLock

from tests.packaging.targets import LINUX
from tests.support import models, wheels
from uort_build import repository
from uort_build.donor import Target

pytestmark = [
    pytest.mark.wheels,
    pytest.mark.skipif(not wheels.supports("uort-pack-openvino"), reason="needs the OpenVINO pack"),
]

OPENVINO, CPU = "OpenVINOExecutionProvider", "CPUExecutionProvider"

COMPARE = f"""
import sys, numpy as np, onnxruntime as ort
from onnxruntime.uort import create_session, explain
model, feed = sys.argv[1], dict(np.load(sys.argv[2]))
expected = ort.InferenceSession(model, providers=["{CPU}"]).run(None, feed)[0]
plain = ort.InferenceSession(model, providers=[("{OPENVINO}", dict(device_type="CPU")), "{CPU}"])
result = [
    (float(np.abs(session.run(None, feed)[0] - expected).max()), explain(session).provider)
    for session in (plain, create_session(model, prefer="openvino"))
]
"""
RUN_SAMPLE = """
import numpy as np, onnxruntime as ort, onnxruntime.datasets
providers = [name for name in ort.get_available_providers() if "Azure" not in name]
session = ort.InferenceSession(ort.datasets.get_example("sigmoid.onnx"), providers=providers)
assert (session.run(None, dict(x=np.zeros((3, 4, 5), "f")))[0] == 0.5).all()
result = providers
"""

each_source = pytest.mark.parametrize(
    "source", ["from_wheels", pytest.param("from_git", marks=pytest.mark.slow)]
)


def providers(venv):
    """The providers that plain onnxruntime lists there, once it has run a model on them."""
    return venv.evaluate(RUN_SAMPLE, env={"PYTHONWARNINGS": "error::UserWarning"})


def with_dependencies(folder):
    """An environment with all that the core needs but not the core, to spare pip the downloads."""
    return wheels.Venv(folder / "venv").install("uort-core").uninstall("uort-core")


@pytest.fixture(scope="module")
def from_wheels(tmp_path_factory):
    return wheels.Venv(tmp_path_factory.mktemp("wheels") / "venv").install("uort-pack-openvino")


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A git repository of the checkout's distributions, as they are now."""
    folder = tmp_path_factory.mktemp("my clone é")
    for file in {file for name in wheels.DISTRIBUTIONS for file in wheels.sources(name)}:
        copy = folder / file.relative_to(wheels.ROOT)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)
    author = (
        "-c",
        "user.name=UORT",
        "-c",
        "user.email=uort@localhost",
        "-c",
        "commit.gpgsign=false",
    )
    for command in (["init"], ["add", "."], [*author, "commit", "--message=Sources"]):
        wheels.call("git", *command, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def from_git(tmp_path_factory, clone):
    venv = with_dependencies(tmp_path_factory.mktemp("git"))
    folders = ("uort_core", "uort_pack_openvino")
    venv.pip("install", *(f"git+{clone.as_uri()}#subdirectory={folder}" for folder in folders))
    return venv


@each_source
@pytest.mark.parametrize(
    ("name", "feed"),
    [("minilm", models.tokens(1, 16)), ("ocr-recogniser", models.image(1, 3, 48, 160))],
)
def test_real_models_run_on_openvino_and_match_the_cpu(source, name, feed, request, tmp_path):
    np.savez(tmp_path / "feed.npz", **feed)

    runs = request.getfixturevalue(source).evaluate(
        COMPARE, models.model(name), tmp_path / "feed.npz"
    )

    assert [provider for _, provider in runs] == [OPENVINO, OPENVINO]
    assert max(error for error, _ in runs) < 1e-4


@each_source
def test_whispers_merged_decoder_falls_back_with_its_reason(source, request):
    code = """
import sys, uort
report = uort.explain(uort.create_session(sys.argv[1], prefer="openvino", quiet=True))
result = report.provider, report.attempts[0].provider, report.attempts[0].reason
"""
    venv = request.getfixturevalue(source)

    provider, tried, reason = venv.evaluate(code, models.model("whisper-decoder"))

    assert (provider, tried) == (CPU, OPENVINO)
    assert len(reason) > 20


def test_the_command_runs_the_sample(from_wheels):
    assert "OpenVINO" in from_wheels.command(from_wheels.scripts / "uort", "run").stdout


@pytest.mark.slow
def test_a_pack_installs_from_its_folder_and_from_its_sdist(clone, tmp_path):
    venv = wheels.Venv(tmp_path / "venv").install("uort-core")
    venv.pip("install", "./uort_pack_openvino", cwd=clone)
    assert providers(venv) == [OPENVINO, CPU]

    venv.uninstall("uort-pack-openvino")
    wheels.uv(
        "build", "--sdist", clone / "uort_pack_openvino", "-o", tmp_path, "-p", sys.executable
    )
    venv.pip("install", "--no-cache-dir", *tmp_path.glob("*.tar.gz"))
    assert providers(venv) == [OPENVINO, CPU]


@pytest.mark.skipif(wheels.supports("uort-pack-dml"), reason="this is Windows")
def test_directml_says_that_it_is_for_windows(from_wheels):
    done = from_wheels.pip("install", repository.folder("uort-pack-dml"), check=False)

    assert done.returncode
    assert "uort-pack-dml is only for CPython 3.11 to 3.14 on Windows" in done.stdout + done.stderr
    assert "Traceback" not in done.stdout + done.stderr


@pytest.mark.slow
def test_what_remains_works_after_each_removal(tmp_path):
    venv = wheels.Venv(tmp_path / "venv").install("uort-pack-openvino")

    venv.install("onnxruntime").uninstall("onnxruntime").install("onnxruntime")
    assert providers(venv) == [OPENVINO, CPU]

    venv.pip("uninstall", "--yes", "uort-pack-openvino")
    assert providers(venv) == [CPU]

    venv.install("uort-pack-openvino")
    assert providers(venv) == [OPENVINO, CPU]

    venv.pip("uninstall", "--yes", "uort-core")
    assert providers(venv) == [CPU]
    assert venv.run("-c", "import onnxruntime").stderr == ""
    assert {path.name[:18] for path in venv.site_packages.glob("*uort*")} == {"uort_pack_openvino"}


@pytest.mark.skipif(LINUX != wheels.HOST, reason="needs Linux x86-64")
@pytest.mark.parametrize("installer", ["uv", pytest.param("pip", marks=pytest.mark.slow)])
def test_uort_all_explains_each_gpu_provider_and_runs_on_the_rest(installer, tmp_path):
    venv = wheels.Venv(tmp_path / "venv")
    if installer == "pip":
        venv.pip("install", "uort-all", env={"PIP_FIND_LINKS": wheels.find_links("uort-all")})
    else:
        venv.install("uort-all")
    no_gpu = {"CUDA_VISIBLE_DEVICES": ""}

    report = venv.run("-m", "uort", "doctor", "--json", env=no_gpu).stdout
    states = {entry["short_name"]: entry for entry in json.loads(report)["providers"]}

    for name in ("tensorrt", "tensorrt-rtx", "cuda"):
        assert states[name]["state"] == "installed"
        assert states[name]["reason"]
        assert states[name]["fix"]
    assert states["openvino"]["state"] == "working"
    assert venv.evaluate(RUN_SAMPLE, env=no_gpu) == [OPENVINO, CPU]


def interpreter(version):
    """That release of Python, from this machine or else from conda-forge."""
    found = wheels.uv("python", "find", "--system", "--no-project", version, check=False)
    if not found.returncode:
        return found.stdout.strip()
    if not shutil.which("micromamba") or os.name == "nt":
        pytest.skip(f"Python {version} is not on PATH, and micromamba cannot fetch it")
    prefix = wheels.CACHE / f"python-{version}"
    with FileLock(f"{prefix}.lock"):
        if not (prefix / "bin/python").exists():
            wheels.conda(prefix, f"python={version}")
    return prefix / "bin/python"


@pytest.mark.parametrize(
    "version", [one for one in repository.PYTHONS if one != sysconfig.get_python_version()]
)
@pytest.mark.slow
def test_the_pure_core_runs_on_every_supported_python(version, tmp_path):
    core = wheels.build("uort-core", Target(python=version))
    venv = wheels.Venv(tmp_path / "venv", interpreter(version))
    venv.install(core, wheels.build("uort-pack-openvino"))

    assert providers(venv) == [OPENVINO, CPU]
    assert "OpenVINO" in venv.run("-W", "error", "-m", "uort", "run").stdout
    assert "Working: openvino, cpu" in venv.run("-W", "error", "-m", "uort", "doctor").stdout
