"""Fixtures and helpers for tests that create sessions, in this process or in a new one."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import uort

CPU, OPENVINO = "CPUExecutionProvider", "OpenVINOExecutionProvider"
PACKS = Path(__file__).parent / "packs"
ROOT = Path(__file__).parents[2]

needs_openvino = pytest.mark.skipif(
    importlib.util.find_spec("uort_pack_openvino") is None, reason="no OpenVINO pack is installed"
)


@pytest.fixture(scope="session")
def probe_records(tmp_path_factory):
    from tests.support import graphs

    folder = tmp_path_factory.mktemp("proved")
    env = uort.Environment(cache_dir=folder)
    env.create_session(graphs.relu(), prefer="openvino", quiet=True)
    return folder / "probes"


@pytest.fixture(autouse=True)
def proved(probe_records, cache_dir):
    """Start each test with OpenVINO's probe remembered, which saves it a child process."""
    if probe_records.exists():
        shutil.copytree(probe_records, cache_dir / "probes")


@pytest.fixture
def faulty(monkeypatch):
    """An environment whose OpenVINO misbehaves on request. See packs/faulty_pack.py."""
    monkeypatch.syspath_prepend(PACKS)
    return lambda **settings: uort.Environment(packs=["faulty_pack"], **settings)


def on_cpu(model, feed):
    """The CPU provider's outputs, from a session that UORT leaves untouched."""
    return onnxruntime.InferenceSession(model, providers=[CPU]).run(None, feed)


def assert_matches_cpu(session, model, feed, atol=1e-5):
    for got, want in zip(session.run(None, feed), on_cpu(model, feed), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=atol)


def outcomes(session):
    """What came of each provider that was available, by short name."""
    return {
        attempt.provider.removesuffix("ExecutionProvider").lower(): attempt.outcome
        for attempt in uort.explain(session).attempts
        if attempt.outcome != "unavailable"
    }


def reason(session, provider=OPENVINO):
    return next(a.reason for a in uort.explain(session).attempts if a.provider == provider)


def python(code, *arguments, check=True, env=None, **options):
    """Run code in a new Python that can import `tests.support` and the test packs."""
    path = os.pathsep.join(filter(None, [str(ROOT), str(PACKS), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    variables = {**os.environ, "PYTHONPATH": path, **(env or {})}
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=180, env=variables, **options
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def evaluate(code, *arguments, **options):
    """The value of `result` after code has run in a new Python."""
    code = f"{textwrap.dedent(code)}\nimport json; print(json.dumps(result))"
    return json.loads(python(code, *arguments, **options).stdout.splitlines()[-1])
