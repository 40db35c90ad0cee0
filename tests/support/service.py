"""The example service under gunicorn, from a read-only prepared folder, as another user."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request

import numpy as np

from tests.support.sessions import ROOT

WORKERS = 2
_NOBODY = 65534
_KEEPING_ACCESS = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]


def as_another_user(*command):
    """Where this is root. It may still read everything, as Python itself may be in root's home."""
    if not (hasattr(os, "geteuid") and os.geteuid() == 0 and shutil.which("setpriv")):
        return list(command)
    user = [f"--reuid={_NOBODY}", f"--regid={_NOBODY}", "--clear-groups"]
    return ["setpriv", *user, *_KEEPING_ACCESS, *command]


def prepare(folder, model, feed):
    """Lay out the model, its sample and a prepared folder that has been moved and locked."""
    shutil.copy(model, folder / "model.onnx")
    np.savez(folder / "sample.npz", **feed)
    command = ["prepare", "model.onnx", "--input", "sample.npz", "--out", "made"]
    subprocess.run([sys.executable, "-m", "uort", *command], cwd=folder, check=True)
    (folder / "made").rename(folder / "prepared")
    subprocess.run(["chmod", "-R", "a-w", folder / "prepared"], check=True)


@contextlib.contextmanager
def running(folder):
    """Yields a function that makes a request, and the workers' log records, once all are up."""
    variables = {
        "MODEL": str(folder / "model.onnx"),
        "SAMPLE": str(folder / "sample.npz"),
        "UORT_CACHE_DIR": str(folder / "prepared"),
        "UORT_REQUIRE_PREPARED": "1",
    }
    log = folder / "log"
    with socket.create_server(("127.0.0.1", 0)) as listener, log.open("w") as stream:
        gunicorn = ["-m", "gunicorn", "--preload", f"--bind=fd://{listener.fileno()}", "app:app"]
        server = subprocess.Popen(
            as_another_user(sys.executable, *gunicorn, "--timeout=300"),
            cwd=ROOT / "examples/service",
            env=os.environ | variables,
            pass_fds=[listener.fileno()],
            stderr=stream,
        )
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def request(path, body=None):
            asked = urllib.request.Request(
                address + path, body, {"Content-Type": "application/json"}
            )
            with direct.open(asked, timeout=120) as response:
                return response.read().decode()

        try:
            deadline = time.monotonic() + 240
            while log.read_text().count("startup complete") < WORKERS:
                assert server.poll() is None, log.read_text()
                assert time.monotonic() < deadline, log.read_text()
                time.sleep(0.05)
            lines = log.read_text().splitlines()
            yield request, [json.loads(line) for line in lines if line.startswith("{")]
        finally:
            server.terminate()
            server.wait(60)
