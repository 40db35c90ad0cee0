"""What the shipping tests share: a model, hand-made wheels, and commands with no network."""

import base64
import functools
import hashlib
import json
import os
import shutil
import sys
import zipfile

import numpy as np
import pytest
from filelock import FileLock
from onnx import TensorProto, helper, numpy_helper

from tests.support import wheels

OPENVINO = "OpenVINOExecutionProvider"

PROGRAM = """
import json, sys
import numpy as np
import onnxruntime as ort
from onnxruntime.uort import create_session
import uort

def run(provider, **options):
    session = create_session(sys.argv[1], prefer=[provider], strict=True, **options)
    x = np.linspace(-1, 1, 2 * 8 * 16 * 16, dtype="f").reshape(2, 8, 16, 16)
    y = session.run(None, {"x": x})[0]
    return {"provider": uort.explain(session).provider, "y": y.ravel()[::61].tolist()}
"""
"""The start of a program that runs the model in `sys.argv[1]` as an application would."""

_AS_INTEL = """
    check(ort->GetEpDevices(env, &devices, &count));
    ((uint32_t *)ort->EpDevice_Device(devices[0]))[1] = 0x8086;
"""
"""C that makes the processor pass for Intel's, as the OpenVINO plugin accepts no other."""


def convolution():
    """A model's bytes: `x`, N x 8 x 16 x 16, through a convolution to `y`."""
    weights = np.random.default_rng(0).normal(size=(4, 8, 3, 3)).astype("f")
    graph = helper.make_graph(
        [helper.make_node("Conv", ["x", "w"], ["y"])],
        "convolution",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["N", 8, 16, 16])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["N", 4, 14, 14])],
        [numpy_helper.from_array(weights, "w")],
    )
    return serialised(graph)


def serialised(graph):
    opsets = [helper.make_opsetid("", 17)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()


def on_cpu(x):
    """What the CPU provider makes of `x`."""
    import onnxruntime

    session = onnxruntime.InferenceSession(convolution(), providers=["CPUExecutionProvider"])
    return session.run(None, {"x": x})[0]


def assert_ran(result, provider):
    """Check what PROGRAM's `run` returned against the CPU provider."""
    x = np.linspace(-1, 1, 2 * 8 * 16 * 16, dtype="f").reshape(2, 8, 16, 16)
    assert result["provider"] == provider
    np.testing.assert_allclose(result["y"], on_cpu(x).ravel()[::61], atol=1e-4)


@functools.cache
def unshare(*kinds):
    """The start of a command that runs in new namespaces. Skips the test if there can be none."""
    command = ["unshare", *kinds, *["--map-root-user"] * (os.name == "posix" and os.getuid() != 0)]
    if not shutil.which("unshare") or wheels.call(*command, "true", check=False).returncode:
        pytest.skip("this test needs Linux namespaces")
    return command


def offline(venv, *command, **options):
    """Run a command for the environment with no network, and no settings for pip or uv."""
    blind = {"PIP_CONFIG_FILE": os.devnull, "PIP_FIND_LINKS": "", "UV_NO_CACHE": "1"}
    return venv.command(*unshare("--net"), *command, env=blind | options.pop("env", {}), **options)


def uort(*arguments, python=sys.executable, **options):
    """Run the command line, and allow it to fail."""
    return wheels.call(python, "-m", "uort", *arguments, **{"check": False} | options)


def report(*arguments, **options):
    """The JSON report of a command that must succeed."""
    return json.loads(uort(*arguments, "--json", check=True, **options).stdout)


def refused(done, *words):
    """Check that a command failed with one line that has these words."""
    assert done.returncode in (1, 2), done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    for word in words:
        assert str(word) in done.stderr.splitlines()[-1]


def contents(folder):
    """The SHA-256 of every file under a folder."""
    files = (file for file in folder.rglob("*") if file.is_file())
    return {
        f.relative_to(folder).as_posix(): hashlib.sha256(f.read_bytes()).digest() for f in files
    }


def flip_byte(file):
    with wheels.detach(file).open("r+b") as opened:
        opened.seek(file.stat().st_size // 2)
        byte = opened.read(1)[0]
        opened.seek(-1, os.SEEK_CUR)
        opened.write(bytes([byte ^ 1]))


def make_wheel(folder, name, version="1.0", *, needs=(), files=(), tag="py3-none-any", fields=()):
    """Write a small valid wheel. `{info}` in a file's name stands for its `.dist-info` folder."""
    stem = f"{name.replace('-', '_')}-{version}"
    info = f"{stem}.dist-info"
    lines = ["Metadata-Version: 2.4", f"Name: {name}", f"Version: {version}", *fields]
    members = {path.format(info=info): text for path, text in dict(files).items()} | {
        f"{info}/METADATA": "\n".join([*lines, *(f"Requires-Dist: {n}" for n in needs), ""]),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    record = []
    for path, text in members.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode()
        record.append(f"{path},sha256={digest.rstrip('=')},{len(text.encode())}\n")
    members[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"])
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / f"{stem}-{tag}.whl", "w") as wheel:
        for path, text in members.items():
            wheel.writestr(zipfile.ZipInfo(path), text)
    return folder / f"{stem}-{tag}.whl"


def run_offline(venv, model, expression, *, before="", **options):
    """Run PROGRAM with no network, and return the expression's value."""
    code = f"{before}\n{PROGRAM}\nprint(json.dumps({expression}))"
    return json.loads(offline(venv, venv.python, "-c", code, model, **options).stdout)


def compile_documented_c(compiler, program, *options):
    """Build examples/c_api/run.c, with conda-forge's ONNX Runtime headers."""
    for tool in (compiler, "micromamba"):
        if not shutil.which(tool):
            pytest.skip(f"the C program needs {tool}, which is not on PATH")
    headers = wheels.CACHE / "onnxruntime-headers"
    with FileLock(f"{headers}.lock"):
        if not list(headers.glob("include/**/onnxruntime_c_api.h")):
            wheels.conda(headers, "--no-deps", "onnxruntime-cpp[version='>=1.23', build=*cpu]")
    include = next(headers.glob("include/**/onnxruntime_c_api.h")).parent
    code = (wheels.ROOT / "examples/c_api/run.c").read_text(encoding="utf-8")
    source = program.with_suffix(".c")
    register = "check(ort->RegisterExecutionProviderLibrary"
    source.write_text(code.replace(register, _AS_INTEL + register))
    wheels.call(compiler, "-Wall", "-Werror", "-isystem", include, source, "-o", program, *options)
    return program


def assert_c_output(text):
    """Check what that program printed. It feeds the model ones."""
    provider, value = text.split()[-2:]
    assert provider == OPENVINO
    assert float(value) == pytest.approx(on_cpu(np.ones((1, 8, 16, 16), "f")).flat[0], abs=1e-4)
