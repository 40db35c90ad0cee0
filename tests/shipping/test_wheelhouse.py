"""`uort wheelhouse`, against a small package index that the tests serve on loopback."""

import functools
import hashlib
import http.server
import os
import signal
import subprocess
import sys
import threading
import time

import pytest
from uv import find_uv_bin

from tests.shipping import support
from tests.shipping.support import make_wheel, refused
from tests.support import wheels


class Index(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.server.stalled and self.server.stalled in self.path and "pip" in self.agent():
            self.server.released.wait(60)
            return None
        return super().do_GET()

    def agent(self):
        return self.headers.get("User-Agent", "").partition("/")[0]

    def log_message(self, *arguments):
        pass


@pytest.fixture
def index(tmp_path):
    """A server, with `publish` to add a wheel to it."""
    root = tmp_path / "index"
    handler = functools.partial(Index, directory=root)
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
    server.requests, server.stalled, server.released = [], None, threading.Event()
    server.url = f"http://127.0.0.1:{server.server_port}/"

    def publish(name, *arguments, **options):
        wheel = make_wheel(root / name, name, *arguments, **options)
        link = f"{wheel.name}#sha256={hashlib.sha256(wheel.read_bytes()).hexdigest()}"
        with (wheel.parent / "index.html").open("a") as page:
            page.write(f'<a href="{link}">{wheel.name}</a>\n')
        return wheel

    server.publish = publish
    publish("everywhere")
    publish("windows-only", tag="py3-none-win_amd64")
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.released.set()
    server.shutdown()
    server.server_close()


@pytest.fixture
def arguments(tmp_path, index, monkeypatch):
    """The arguments that fill `tmp_path/house` from the index and from made-up UORT wheels."""
    built = tmp_path / "built"
    make_wheel(built, "uort-core", needs=["everywhere", "windows-only; os_name == 'nt'"])
    make_wheel(built, "uort-pack-dml", needs=["uort-core"], tag="py3-none-win_amd64")
    make_wheel(built, "uort-all", needs=["uort-core", "uort-pack-dml; os_name == 'nt'"])
    monkeypatch.setenv("UV_NO_CACHE", "1")
    monkeypatch.setenv("PIP_NO_CACHE_DIR", "1")
    sources = ["--find-links", built, "--index-url", index.url]
    return ["wheelhouse", tmp_path / "house", *sources, "--platform", "linux_x86_64"]


def held(tmp_path):
    return sorted(wheel.name.split("-")[0] for wheel in (tmp_path / "house").glob("*.whl"))


def test_markers_are_evaluated_for_the_target(arguments, tmp_path):
    support.report(*arguments, "--platform", "win_amd64", "--python-version", "3.12")
    assert held(tmp_path) == [
        "everywhere",
        "uort_all",
        "uort_core",
        "uort_pack_dml",
        "windows_only",
    ]
    refused(support.uort(*arguments), "holds wheels for Python 3.12 on win_amd64")


def test_a_second_run_adds_only_what_is_missing(arguments, index, tmp_path):
    support.report(*arguments)
    assert held(tmp_path) == ["everywhere", "uort_all", "uort_core"]
    before = support.contents(tmp_path / "house")
    index.publish("everywhere", "2.0")
    index.requests.clear()
    assert support.report(*arguments)["added"] == []
    assert (index.requests, support.contents(tmp_path / "house")) == ([], before)

    (wheel,) = (tmp_path / "house").glob("everywhere-*")
    support.flip_byte(wheel)
    assert support.report(*arguments)["added"] == ["everywhere-1.0-py3-none-any.whl"]
    assert support.contents(tmp_path / "house") == before

    upgraded = support.report(*arguments, "--upgrade")
    assert upgraded["added"] == ["everywhere-2.0-py3-none-any.whl"]
    assert support.report("verify", tmp_path / "house")["ok"]


@pytest.mark.skipif(os.name == "nt", reason="sends a signal")
def test_an_interrupted_run_keeps_its_finished_wheels(arguments, index, tmp_path):
    index.publish("slow")
    index.stalled = "slow-1.0"
    command = [sys.executable, "-m", "uort", *map(str, arguments), "uort-core", "slow"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while "everywhere" not in held(tmp_path) and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode != 0
    assert held(tmp_path) == ["everywhere", "uort_core"]
    index.stalled = None
    assert support.report(*arguments, "uort-core", "slow")["added"] == ["slow-1.0-py3-none-any.whl"]


def test_own_names_come_from_an_index_only_on_request(arguments, index, tmp_path):
    index.publish("uort-core", "99")
    index.publish("uort-pack-other")
    refused(support.uort(*arguments, "uort-pack-other"), "uort-pack-other", "--uort-from-index")
    assert list(support.report(*arguments, "uort-core")["added"])[1].startswith("uort_core-1.0")
    assert not [path for path in index.requests if "uort" in path]
    support.report(*arguments, "uort-pack-other", "--uort-from-index")
    assert "uort_pack_other" in held(tmp_path)


def test_own_names_are_not_reached_through_another_distribution(arguments, index, tmp_path):
    make_wheel(tmp_path / "built", "uort-pack-openvino")  # Or the installed one is packed up.
    index.publish("app", needs=["uort-pack-other"])
    index.publish("uort-pack-other")
    refused(support.uort(*arguments, "app"), "uort-pack-other", "--uort-from-index")
    assert not (tmp_path / "house").exists()


@pytest.mark.parametrize("name", ["absent", "windows-only"])
def test_a_dependency_that_cannot_be_had_is_named(arguments, name, tmp_path):
    make_wheel(tmp_path / "built", "uort-pack-needy", needs=[name])
    done = support.uort(*arguments, "uort-pack-needy")
    refused(done, f"no wheel of {name} can be had", "--extra-index-url")


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (["--platform", "amiga"], "no wheels for the platform 'amiga'"),
        (["--python-version", "3.8"], "does not run on Python '3.8'"),
        (["--find-links", "nowhere"], "nowhere, which does not exist"),
        (["not a name"], "is not a requirement"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(arguments, mistake, words, tmp_path):
    refused(support.uort(*arguments, *mistake), words)
    assert not (tmp_path / "house").exists()


def test_someone_elses_requirements_file_is_kept(arguments, tmp_path):
    (tmp_path / "house").mkdir()
    (tmp_path / "house/requirements.txt").write_text("flask\n")
    refused(support.uort(*arguments), "is not UORT's to overwrite")
    assert (tmp_path / "house/requirements.txt").read_text() == "flask\n"


@pytest.mark.wheels
@pytest.mark.parametrize("installer", ["uv", pytest.param("pip", marks=pytest.mark.slow)])
def test_a_real_wheelhouse_installs_and_runs_with_no_network(
    wheelhouse, model, tmp_path, installer
):
    venv = wheels.Venv(tmp_path / "venv")
    install = {
        "pip": [sys.executable, "-m", "pip", "--python", venv.python, "install", "--no-compile"],
        "uv": [find_uv_bin(), "pip", "install", "--python", venv.python],
    }[installer]
    wanted = ["--require-hashes", "-r", wheelhouse / "requirements.txt"]
    support.offline(venv, *install, "--no-index", "--find-links", wheelhouse, *wanted)
    support.assert_ran(support.run_offline(venv, model, "run('openvino')"), support.OPENVINO)

    assert support.report("verify", python=venv.python)["ok"]
    library = next(venv.site_packages.glob("uort_pack_openvino/lib/*tbb*"))
    support.flip_byte(library)
    for done in (support.uort("verify", python=venv.python), support.uort("verify", venv.path)):
        assert done.returncode == 1
        assert f"changed  uort_pack_openvino/lib/{library.name}" in done.stdout


@pytest.mark.wheels
@pytest.mark.slow
@pytest.mark.parametrize("tool", ["pip", "uv"])
def test_an_installation_with_either_tool_packs_itself_up(tmp_path, tool):
    venv = wheels.Venv(tmp_path / "venv").install("uort-pack-openvino", tool)
    venv.run("-m", "uort", "wheelhouse", "house", env={"PATH": os.defpath})
    other = wheels.Venv(tmp_path / "other")
    install = [find_uv_bin(), "pip", "install", "--python", other.python, "--no-index"]
    support.offline(other, *install, "--find-links", "house", "uort-pack-openvino")
    assert other.evaluate("import uort; result = uort.is_available('openvino')")

    other.uninstall("pluggy")
    assert "missing  pluggy (uort-core needs" in support.uort("verify", other.path).stdout


@pytest.mark.parametrize(("pack", "version"), [([], "1.32.0"), (["uort-pack-cuda12"], "1.26.0")])
def test_a_package_that_requires_a_build_gets_a_stand_in(arguments, index, tmp_path, pack, version):
    make_wheel(tmp_path / "built", "uort-pack-openvino")  # Or the installed one is packed up.
    index.publish("app", needs=["onnxruntime-gpu[cuda,cudnn]>=1.17"])
    index.publish("onnxruntime-gpu", "1.99")
    refused(support.uort(*arguments, "app"), "no wheel of uort-pack-cuda")
    for name in ("uort-pack-cuda", "uort-pack-cuda12"):
        make_wheel(tmp_path / "built", name, needs=["uort-core"])
    added = support.report(*arguments, "app", *pack)["added"]
    assert f"onnxruntime_gpu-{version}+uort-py3-none-any.whl" in added
    assert len(held(tmp_path)) == 5
    assert support.report(*arguments, "app")["added"] == []
    assert support.report("verify", tmp_path / "house")["ok"]
    venv = wheels.Venv(tmp_path / "venv")
    venv.install("--no-index", "--require-hashes", "-f", "house", "-r", "house/requirements.txt")
