"""Inference on Windows, with awkward paths for the installation, the model and the cache."""

import pytest

from tests.support import wheels, wine
from tests.windows.support import AWKWARD, CPU, OPENVINO

pytestmark = [pytest.mark.wheels, pytest.mark.wine]


def test_plain_onnxruntime_runs_on_openvino(app):
    providers = [(OPENVINO, {"device_type": "CPU"}), CPU]

    report = app.run(f"ort.InferenceSession(model, providers={providers})")

    assert (report["provider"], report["warnings"]) == (OPENVINO, [])
    assert report["available"][0] == OPENVINO


def test_a_second_process_takes_the_compiled_model_from_the_cache(app):
    expression = "uort.create_session(model, prefer='openvino', strict=True)"

    first, second = app.run(expression), app.run(expression)

    assert (first["provider"], first["from_cache"]) == (OPENVINO, False)
    assert (second["provider"], second["from_cache"]) == (OPENVINO, True)
    assert list(app.cache.rglob("*.onnx"))


def test_a_cache_that_others_can_write_to_is_not_used(app):
    """Wine shows Windows programs a file's mode as its access control list."""
    expression = "uort.create_session(model, prefer='openvino', strict=True)"
    app.run(expression)
    (app.cache / "compiled").chmod(0o777)

    assert app.run(expression)["from_cache"] is False


def test_an_isolated_session_runs_in_a_worker(app):
    report = app.run("uort.create_session(model, prefer='openvino', strict=True, isolate=True)")

    assert report["provider"] == OPENVINO
    assert report["worker_pid"]


@pytest.mark.slow
def test_pip_installs_directml_from_built_wheels_and_the_command_runs(home, tmp_path):
    # The dependencies are there already, so that pip needs no network under Wine.
    venv = wine.Venv(tmp_path / AWKWARD / "venv").install("uort-core").uninstall("uort-core")
    links = wheels.find_links("uort-pack-dml", target=wheels.WINDOWS)
    venv.pip("install", "--no-index", "uort-core", "uort-pack-dml", env={"PIP_FIND_LINKS": links})

    def uort(*arguments):
        return venv.command(venv.scripts / "uort.exe", *arguments, env={"PYTHONUTF8": "0"}).stdout

    assert CPU in uort("run", home / f"{AWKWARD}.onnx", "--shape", "x=1x3x48x160")
    assert "Windows reports no graphics adapter" in " ".join(uort("doctor").split())
