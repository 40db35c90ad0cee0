"""UORT's wheels, and new virtual environments to install them in.

    @pytest.mark.wheels
    def test_something(tmp_path):
        venv = wheels.Venv(tmp_path / "venv").install("uort-pack-openvino")
        assert "OpenVINO" in venv.run("-m", "uort", "doctor").stdout
        assert venv.evaluate("import uort; result = uort.is_available('openvino')")

`build("uort-pack-dml", WINDOWS)` gives one wheel, and `find_links(...)` a folder of several. Each
is built once for each state of its sources and kept in the user's cache folder.

Installed files are hard links into uv's cache. Delete them freely, but call `detach(file)` before
you change one in place.
"""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

import platformdirs
import pytest
from filelock import FileLock
from uv import find_uv_bin

from uort_build import from_core, repository
from uort_build.donor import Target
from uort_build.project import Project

ROOT = repository.ROOT
CACHE = platformdirs.user_cache_path("uort-tests", appauthor=False)

DISTRIBUTIONS = tuple(repository.names())
PACKS = tuple(filter(repository.is_pack, DISTRIBUTIONS))

_LEAKS = ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "LD_LIBRARY_PATH")
_KEEP_SECONDS = 4 * 3600  # Longer than the slow suite, whose fixtures hold these folders.

HOST = Target()
WINDOWS = Target("win_amd64", "3.12")


def call(*command, check=True, input="", timeout=900, **options):
    """Run a command and capture its output as text. With `check`, a failure shows that output."""
    words = [os.fspath(part) for part in command]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(words, **pipes, **options) as process:
        try:
            streams = _output(process, input.encode(), timeout)
        finally:
            process.kill()
    texts = [(data or b"").decode(errors="replace").replace("\r\n", "\n") for data in streams]
    done = subprocess.CompletedProcess(words, process.returncode, *texts)
    if check and done.returncode:
        raise AssertionError(f"{command} exited with {done.returncode}\n{done.stdout}{done.stderr}")
    return done


def _output(process, given, timeout):
    """Wait for the process, not for its pipes: a service that Wine starts can keep those open."""
    deadline = time.monotonic() + timeout
    while True:
        exited = process.poll() is not None
        try:
            return process.communicate(given, timeout=1)
        except subprocess.TimeoutExpired as waiting:
            if exited:
                return waiting.stdout, waiting.stderr
            if time.monotonic() > deadline:
                raise
            given = None


def uv(*arguments, **options):
    """Run uv."""
    return call(find_uv_bin(), *arguments, **options)


def conda(prefix, *arguments, **options):
    """Install packages from conda-forge into a new folder."""
    create = ("micromamba", "create", "--yes", "--override-channels", "--channel=conda-forge")
    return call(*create, "--prefix", prefix, *arguments, **options)


def supports(name, target=HOST):
    """Whether the distribution has a wheel for the target."""
    return repository.supports(name, target)


def sources(name):
    """The files that a distribution is built from."""
    folders = [repository.folder(name), ROOT / "uort_build"]
    folders += [Project(folders[0]).source] if name.endswith("cuda12") and name in PACKS else []
    made = {"__pycache__", "build", "dist", "lib", "runtime", "licenses", "donor.json"}
    files = (file for folder in folders for file in folder.rglob("*") if file.is_file())
    files = {*files, *from_core.FILES}
    return sorted(file for file in files if made.isdisjoint(file.relative_to(ROOT).parts))


def build(name, target=HOST):
    """The distribution's wheel. For another machine, the core's is the pure one."""
    settings = repository.settings(name, target)
    state = hashlib.sha256(repr((settings, sys.version, sysconfig.get_platform())).encode())
    for file in sources(name):
        state.update(file.relative_to(ROOT).as_posix().encode() + file.read_bytes())

    def fill(folder):
        options = [f"--config-setting={setting}" for setting in settings]
        uv(
            "build",
            "--wheel",
            repository.folder(name),
            "-o",
            folder,
            "-p",
            sys.executable,
            *options,
        )

    (wheel,) = cached(f"{name}-{state.hexdigest()[:16]}", fill).glob("*.whl")
    return wheel


def needed(requirements, target=HOST):
    """The core's wheel, those of the UORT distributions named, and those that they need."""
    return [build(name, target) for name in sorted(repository.needed(requirements, target))]


def find_links(*requirements, target=HOST):
    """One folder with the wheels that are `needed`."""
    built = needed(requirements, target)

    def fill(folder):
        for wheel in built:
            (folder / wheel.name).hardlink_to(wheel)

    return cached("links-" + hashlib.sha256(repr(built).encode()).hexdigest()[:16], fill)


def released(commit):
    """A folder with the pure core and the OpenVINO pack of an earlier commit."""
    git = ("git", "-C", ROOT)
    if not shutil.which("git") or call(*git, "cat-file", "-e", commit, check=False).returncode:
        pytest.skip(f"commit {commit} is not here, as in a shallow clone or an sdist")
    if not supports("uort-pack-openvino"):
        pytest.skip("there is no OpenVINO pack for this machine")

    def fill(folder):
        with tempfile.TemporaryDirectory() as scratch:
            call(*git, "archive", "--output", Path(scratch, "all.zip"), commit)
            shutil.unpack_archive(Path(scratch, "all.zip"), scratch)
            build = ("build", "--wheel", "--out-dir", folder, "--python", sys.executable)
            uv(*build, Path(scratch, "uort_core"), "--config-setting=wheel.cmake=false")
            uv(*build, Path(scratch, "uort_pack_openvino"))

    return cached(f"released-{commit}", fill)


def cached(key, fill):
    """The cache's folder for `key`. One process fills it, and any others wait."""
    folder = CACHE / "wheels" / key
    (CACHE / "locks").mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / "locks" / key):
        if not folder.exists():
            folder.parent.mkdir(exist_ok=True)
            _evict(folder.parent)
            partial = Path(tempfile.mkdtemp(dir=folder.parent))
            fill(partial)
            partial.rename(folder)
        folder.touch()
    return folder


def _evict(parent):
    for folder in parent.iterdir():
        try:
            if time.time() - folder.stat().st_mtime > _KEEP_SECONDS:
                shutil.rmtree(folder)
        except FileNotFoundError:  # Another run was quicker.
            continue


def detach(file):
    """Give an installed file its own bytes, so that changing it leaves uv's cache sound."""
    copy = shutil.copy(file, file.with_name(file.name + ".copy"))
    return Path(copy).replace(file)


class Venv:
    """A new virtual environment. Its commands run in its parent folder, blind to the checkout."""

    target = HOST

    def __init__(self, path, python=sys.executable):
        self.path = Path(path)
        self.scripts = self.path / ("Scripts" if os.name == "nt" else "bin")
        self.python = self.scripts / ("python.exe" if os.name == "nt" else "python")
        uv("venv", "--no-project", "--python", python, self.path)
        (self.site_packages,) = self.path.glob("[Ll]ib/**/site-packages")

    def install(self, *requirements):
        """Install with uv, and return the environment. Options may stand among the requirements.

        UORT's own names, such as `uort-all`, get the wheels built from this checkout.
        """
        ours = [name for name in requirements if str(name).startswith("uort-")]
        # Each from its own folder, because uv unpacks a wheel again for every path that it has.
        built = needed(ours, self.target) if ours else []
        links = [f"--find-links={wheel.parent}" for wheel in built]
        uv("pip", "install", *self._destination(), *links, *requirements, cwd=self.path.parent)
        return self

    def uninstall(self, *names):
        """Remove distributions, and return the environment."""
        uv("pip", "uninstall", "--python", self.python, *names)
        return self

    def run(self, *arguments, env=None, **options):
        """Run its Python. `env` adds variables; `check=False` allows a failure."""
        return self.command(self.python, *arguments, env=env, **options)

    def command(self, *command, env=None, **options):
        """Run any program in the same way, such as `venv.scripts / "uort"`."""
        inherited = {name: value for name, value in os.environ.items() if name not in _LEAKS}
        options.setdefault("cwd", self.path.parent)
        added = {name: os.fspath(value) for name, value in (env or {}).items()}
        variables = inherited | {"PWD": os.fspath(options["cwd"]), "PYTHONUTF8": "1"} | added
        return call(*command, env=variables, **options)

    def evaluate(self, code, *arguments, **options):
        """Run code that sets `result`, and return that through JSON. Arguments go in `sys.argv`."""
        program = f"{code}\nimport json; print(); print(json.dumps(result))"
        return json.loads(self.run("-c", program, *arguments, **options).stdout.splitlines()[-1])

    def pip(self, *arguments, **options):
        """Run real pip in it, for tests of what pip itself does."""
        if not (self.site_packages / "pip").exists():
            self.install("pip")
        return self.run("-m", "pip", *arguments, **options)

    def _destination(self):
        return ["--python", self.python]


if __name__ == "__main__":  # For nox, whose sessions then share one build with the tests.
    for name in filter(supports, ("uort-core", "uort-pack-openvino")):
        print(f"-e ./{repository.folder(name).name}" if "--editable" in sys.argv else build(name))
