"""What the command prints, and its exit status."""

import os
import re
import sys

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper

from tests.doctor import support
from uort._cli.doctor_markdown import mask_home
from uort._packs import catalog

OPENVINO, CPU = "OpenVINOExecutionProvider", "CPUExecutionProvider"

HOSTILE_PACK = r"""
from uort.packs import *

uort_pack = hookimpl(lambda: Pack(name="toy", providers=()))

@hookimpl
def uort_diagnose():
    yield Finding(code="toy", problem="\x1b[2J[red] a|b <img> *c* \u6a21\u578b", fix="```\x07")
"""


def save(path, *nodes):
    weights = numpy_helper.from_array(np.ones((4, 4, 3, 3), "f"), "w")
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 4, 8, 8])
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "model", [x], [y], [weights])
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 2)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), path)
    return path


@pytest.mark.wheels
def test_a_healthy_installation(healthy):
    report = healthy.diagnose()
    assert list(report) == [
        *("format", "ok", "uort", "machine", "runtime", "packages", "variables", "providers"),
        *("findings", "model", "placements", "stand_ins", "recommended"),
    ]
    assert (report["format"], report["ok"], report.faults) == (1, True, [])
    assert report["runtime"]["name"] == "stock"
    assert report["runtime"]["version"] == catalog.CORE_RUNTIME
    assert report.provider("openvino")["state"] == report.provider("cpu")["state"] == "working"
    assert "CPU" in report.provider("openvino")["devices"]
    assert report.provider("cuda")["state"] == "not installed"


@pytest.mark.wheels
def test_a_model_is_placed(healthy, tmp_path):
    convolution = helper.make_node("Conv", ["x", "w"], ["c"])
    binarizer = helper.make_node("Binarizer", ["c"], ["y"], domain="ai.onnx.ml")
    report = healthy.diagnose(save(tmp_path / "two.onnx", convolution, binarizer))
    openvino, cpu = report["placements"]
    assert openvino["nodes"] == {OPENVINO: 1, CPU: 1}
    assert openvino["on_cpu"] == {"Binarizer": 1}
    assert (cpu["accepted"], list(cpu["nodes"])) == (True, [CPU])


@pytest.mark.wheels
def test_a_required_provider_must_take_the_model(healthy, tmp_path):
    binarizer = helper.make_node("Binarizer", ["x"], ["y"], domain="ai.onnx.ml")
    done = healthy.doctor(save(tmp_path / "one.onnx", binarizer), "--require", "openvino")
    assert done.returncode == 1
    assert re.search(r"openvino +refuses", done.stdout)
    assert "openvino is required, and refuses the model" in done.stderr


@pytest.mark.wheels
@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["--require", "OpenVINOExecutionProvider", "--require", "CPU"], 0, ""),
        (
            ["--require", "cpu,cuda"],
            1,
            "cuda is required, and does not work: uort-pack-cuda is not",
        ),
        (["--require", "cdua"], 2, "did you mean 'cuda'?"),
        (["--json", "--markdown"], 2, "cannot be used together"),
        (["absent.onnx"], 2, "absent.onnx does not exist"),
        (["venv/pyvenv.cfg"], 2, "pyvenv.cfg"),
    ],
)
def test_exit_status(healthy, arguments, status, said):
    done = healthy.doctor(*arguments)
    assert (done.returncode, said in done.stderr) == (status, True), done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.wheels
def test_text_stays_text_in_each_layout(bare, tmp_path):
    bare.venv.install(support.pack_wheel(tmp_path, "toy", HOSTILE_PACK))
    piped = bare.doctor(env={"PYTHONIOENCODING": "cp437"})
    assert r"\x1b[2J[red] a|b <img> *c* \u6a21\u578b" in piped.stdout
    assert (piped.returncode, piped.stderr, piped.stdout.isascii()) == (0, "", True)

    markdown = bare.doctor("--markdown", env={"HOME": tmp_path}).stdout
    assert r"\\x1b\[2J\[red\] a\|b \<img\> \*c\*" in markdown
    assert "````\n```\\x07\n````" in markdown
    assert "~/my venv/bin/python" in markdown
    assert str(tmp_path) not in markdown


@pytest.mark.wheels
@pytest.mark.skipif(sys.platform == "win32", reason="it needs a pseudo-terminal")
@pytest.mark.parametrize("no_color", ["", "1"])
def test_in_a_terminal(healthy, no_color):
    script = "import pty, sys; pty.spawn([sys.executable, '-m', 'uort', 'doctor'])"
    env = {"COLUMNS": "80", "TERM": "xterm", "NO_COLOR": no_color}
    shown = healthy.venv.run("-c", script, env=env).stdout
    assert ("\x1b[32mworking" in shown) == (not no_color)
    lines = re.sub(r"\x1b\[[\d;?]*\w", "", shown).splitlines()
    assert all(len(line) < 80 for line in lines if os.sep not in line)


@pytest.mark.parametrize(
    ("text", "home", "masked"),
    [
        ("/home/al/x and '/home/al'.", "/home/al", "~/x and '~'."),
        ("/home/alice /mnt/home/al /home/al.b", "/home/al", "/home/alice /mnt/home/al /home/al.b"),
        (r"c:\users\AL B\x C:\\Users\\Al B", r"C:\Users\Al B", r"~\x ~"),
        ("git+file:///C:/Users/Al%20B/x", r"C:\Users\Al B", "git+file:///~/x"),
        ("/usr/lib", "/", "/usr/lib"),
    ],
)
def test_the_home_folder_is_masked(text, home, masked):
    assert mask_home(text, home) == masked


@settings(max_examples=100, derandomize=True)
@given(st.text(st.characters(codec="utf-8", exclude_characters="/\\"), min_size=1))
def test_any_home_folder_is_masked(name):
    assert mask_home(f"at /home/{name}/venv", f"/home/{name}") == "at ~/venv"
