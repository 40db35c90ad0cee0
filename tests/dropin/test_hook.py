import os
import site
import subprocess
import sys
from pathlib import Path

import numpy
import onnxruntime
import pytest

import uort
from tests.support.sessions import CPU, OPENVINO, evaluate, needs_openvino, python

LISTED = "result = onnxruntime.get_available_providers()"


def test_a_program_that_never_imports_onnxruntime_loads_only_the_hook():
    code = "import sys; result = [m for m in sys.modules if 'uort' in m and 'editable' not in m]"
    assert evaluate(code) == ["_uort_hook"]


def test_the_import_and_a_cpu_session_load_nothing_heavy():
    code = """
        import sys, onnxruntime
        from onnxruntime.datasets import get_example
        onnxruntime.InferenceSession(get_example("sigmoid.onnx"), None, ["CPUExecutionProvider"])
        result = list(sys.modules)
    """
    heavy = {"pluggy", "importlib_metadata", "importlib.metadata", "rich", "typer", "filelock"}
    assert not heavy & set(evaluate(code))


def test_create_session_is_in_onnxruntime_too():
    from onnxruntime.uort import create_session

    assert create_session is uort.create_session is onnxruntime.uort.create_session


@pytest.mark.parametrize(("before", "after"), [("", "1"), ("0", "0")])
def test_telemetry_is_off_unless_the_user_said_otherwise(monkeypatch, before, after):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    code = "import os, onnxruntime; result = os.environ['ORT_DISABLE_TELEMETRY']"
    given = {"ORT_DISABLE_TELEMETRY": before} if before else {}
    assert evaluate(code, env={"CI": "true", **given}) == after  # CI keeps it off the network.


@needs_openvino
def test_the_hook_can_be_turned_off_and_create_session_still_works():
    code = f"""
        import onnxruntime, uort
        from tests.support import graphs
        {LISTED}
        result = [result, uort.create_session(graphs.dense()).get_providers()]
    """
    listed, used = evaluate(code, env={"UORT_DISABLE": "1"})
    assert (OPENVINO in listed, used) == (False, [OPENVINO, CPU])


@needs_openvino
@pytest.mark.parametrize("early", ["", "import onnxruntime"])
def test_enable_stands_in_for_the_pth_file(early):
    path = [*site.getsitepackages(), *(entry for entry in sys.path if entry.endswith("src"))]
    code = f"{early}\nimport uort; uort.enable(); uort.enable(); import onnxruntime\n{LISTED}"
    variables = {**os.environ, "PYTHONPATH": os.pathsep.join(path)}
    command = [sys.executable, "-S", "-c", f"{code}\nprint(result[0])"]
    assert subprocess.check_output(command, env=variables, text=True).strip() == OPENVINO


def test_a_release_that_the_hook_does_not_understand_warns_once_and_works(tmp_path):
    (tmp_path / "onnxruntime").mkdir()
    (tmp_path / "onnxruntime/__init__.py").write_text(
        "__version__ = '2.0.0'\n"
        "class InferenceSession: ...\n"
        "def get_available_providers(): return ['Future']\n"
    )
    code = f"import onnxruntime, uort; uort.enable(); {LISTED}; print(result)"
    done = python(code, env={"PYTHONPATH": str(tmp_path), "PYTHONWARNINGS": "always"})
    assert done.stdout == "['Future']\n"
    assert done.stderr.count("UORT's packs are not used with onnxruntime 2.0.0") == 1


@needs_openvino
def test_code_that_picks_devices_itself_sees_the_packs():
    code = """
        import onnxruntime as ort
        from tests.support import graphs
        options = ort.SessionOptions()
        devices = [d for d in ort.get_ep_devices() if d.ep_name == "OpenVINOExecutionProvider"]
        options.add_provider_for_devices(devices[:1], {})
        result = ort.InferenceSession(graphs.dense(), options).get_providers()
    """
    assert evaluate(code) == [OPENVINO, CPU]


def test_probe_tells_a_librarys_version_and_survives_a_bad_one(tmp_path):
    folder = Path(onnxruntime.__file__).parent / "capi"
    library = next(f for f in folder.glob("*onnxruntime.*") if f.suffix not in (".py", ".pyi"))
    assert uort.probe(library) == onnxruntime.__version__
    (tmp_path / library.name).write_bytes(library.read_bytes()[:100_000])
    for function in (uort.probe, uort.preload):
        with pytest.raises(uort.ProviderError, match="is missing"):
            function(tmp_path / "nothing.so")
    with pytest.raises(uort.ProviderError, match=r"truncated|no ONNX Runtime version"):
        uort.probe(tmp_path / library.name)
    with pytest.raises(uort.ProviderError, match="does not export OrtGetApiBase"):
        uort.probe(numpy.random.mtrand.__file__)
