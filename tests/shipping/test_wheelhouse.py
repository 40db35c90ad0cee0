"""`uort wheelhouse`, against a small package index that the tests serve on loopback."""

import base64
import contextlib
import functools
import hashlib
import http.server
import os
import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest
from uv import find_uv_bin

from tests.shipping import support
from tests.shipping.support import make_wheel, refused
from tests.support import wheels
from uort._shipping import own_wheels


def command_lines():
    """The arguments of every process that the tests have started."""
    found = []
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            found += child.cmdline()
    return found


class Index(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.server.password:
            self.server.command_lines += command_lines()
            token = base64.b64encode(f"user:{self.server.password}".encode()).decode()
            if self.headers.get("Authorization") != f"Basic {token}":
                return self.send_error(401)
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
    server.password, server.command_lines = None, []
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


def slow(*values):
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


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


@pytest.mark.parametrize("where", ["PIP_CONSTRAINT", "UV_CONSTRAINT", *slow("pip.conf", "uv.toml")])
def test_either_installers_constraints_hold(arguments, index, tmp_path, monkeypatch, where):
    index.publish("everywhere", "2.0")
    (tmp_path / "pins.txt").write_text("\ufeffeverywhere<2\r\n", encoding="utf-8")
    if where == "pip.conf":
        (tmp_path / where).write_text("[install]\nconstraint = pins.txt")
        monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / where))
    elif where == "uv.toml":
        (tmp_path / where).write_text('constraint-dependencies = ["everywhere<2"]')
    else:
        monkeypatch.setenv(where, "pins.txt")
    assert "everywhere-1.0-py3-none-any.whl" in support.report(*arguments, cwd=tmp_path)["added"]


def test_pips_extra_index_supplies_what_it_has_and_hides_nothing(arguments, tmp_path, monkeypatch):
    for name, tag in [("private", "py3-none-any"), ("everywhere", "py3-none-win_arm64")]:
        wheel = make_wheel(tmp_path / "extra" / name, name, tag=tag)
        own_wheels.write_page(wheel.with_name("index.html"), [wheel])
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", (tmp_path / "extra").as_uri())
    support.report(*arguments, "uort-core", "private")
    assert held(tmp_path) == ["everywhere", "private", "uort_core"]


@pytest.mark.parametrize(
    "variable", ["PIP_FIND_LINKS", *slow("PIP_EXTRA_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_INDEX")]
)
def test_a_password_is_used_and_never_shown(arguments, index, tmp_path, monkeypatch, variable):
    index.password = "made-up-password"
    url = index.url.replace("//", f"//user:{index.password}@")
    if variable == "UV_INDEX":
        url = f"private={index.url}"
        monkeypatch.setenv("UV_INDEX_PRIVATE_USERNAME", "user")
        monkeypatch.setenv("UV_INDEX_PRIVATE_PASSWORD", index.password)
    monkeypatch.setenv(variable, url + "everywhere/" * variable.endswith("LINKS"))
    (tmp_path / "empty").mkdir()
    arguments += ["--index-url", (tmp_path / "empty").as_uri()]

    done = support.uort(*arguments, "--json", check=True)
    failed = support.uort(*arguments, "absent")

    assert "everywhere" in held(tmp_path)
    written = [file.read_text() for file in tmp_path.glob("house/*") if file.suffix != ".whl"]
    shown = [done.stdout, done.stderr, failed.stderr, *written, *index.command_lines]
    assert [text for text in shown if index.password in text] == []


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
    refused(support.uort(*arguments), "UORT did not write it")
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
