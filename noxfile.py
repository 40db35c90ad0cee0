"""Every check and build. Plain `nox` runs what CI runs; `nox -l` lists the rest.

Arguments after `--` go to the session's tool, as in `nox -s tests -- tests/cache -x`.
"""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

import nox

nox.needs_version = ">=2025.2.9"
nox.options.default_venv_backend = "uv"
nox.options.reuse_venv = "yes"

PYPROJECT = nox.project.load_toml("pyproject.toml")
OLDEST_RUNTIME = "onnxruntime==1.26.*"

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Container images often set this. Each of the many child processes would compile numpy again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def group(*names: str) -> tuple[str, ...]:
    """The requirements in these dependency groups of pyproject.toml."""
    return nox.project.dependency_groups(PYPROJECT, *names)


def install_uort(session: nox.Session, *requirements: str) -> None:
    """Install the tests' tools, these requirements, and the core and OpenVINO from wheels."""
    session.install(*group("test"), *requirements)
    built = session.run("python", "-m", "tests.support.wheels", silent=True)
    session.install(*str(built).splitlines(), *requirements)


def pytest(session: nox.Session, markers: str, *default: str) -> None:
    """Run the tests that have these markers. Paths given to the session replace `default`."""
    chosen = any(Path(argument.partition("::")[0]).exists() for argument in session.posargs)
    # One more than the processors, since many tests wait for a download or a time limit.
    parallel = (f"--numprocesses={min(4, (os.cpu_count() or 1) + 1)}", "--dist=loadfile")
    session.run("pytest", *parallel, "-m", markers, *(() if chosen else default), *session.posargs)


@nox.session(default=False)
def quick(session: nox.Session) -> None:
    """Run Ruff and a sample of the tests, in about a minute. With a path, all its fast tests."""
    session.install(*group("lint", "test"))
    # uv always rebuilds a folder on its command line. One in a file waits until it is stale.
    editables = Path(session.create_tmp(), "editables.txt")
    with editables.open("w") as file:
        session.run("python", "-m", "tests.support.wheels", "--editable", stdout=file, stderr=None)
    session.install("-r", str(editables))
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    pytest(session, "not (slow or wine or ray or wheels or gpu)", "--one-in=10")


@nox.session
def lint(session: nox.Session) -> None:
    """Check the style, the layers and the GitHub workflows."""
    session.install(*group("lint"))
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    sources = os.pathsep.join(map(str, sorted(Path().glob("uort_*/src"))))
    session.run("lint-imports", "--no-cache", env={"PYTHONPATH": sources})
    if shutil.which("actionlint"):
        session.run("actionlint", external=True)
    else:
        session.warn("The workflows were not checked, because actionlint is not on PATH.")


@nox.session
def types(session: nox.Session) -> None:
    """Check all source with strict mypy, as Linux and as Windows see it."""
    core = nox.project.load_toml("uort_core/pyproject.toml")
    session.install(*group("types"), *core["project"]["dependencies"])
    for system in ("linux", "win32"):
        cache = f"--cache-dir=.mypy_cache/{system}"
        session.run("mypy", f"--platform={system}", cache, *session.posargs)


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests on the newest onnxruntime."""
    install_uort(session)
    pytest(session, "not (slow or wine or ray)")


@nox.session
def oldest(session: nox.Session) -> None:
    """Run the tests that lean on onnxruntime's own behaviour, on its oldest supported release."""
    install_uort(session, OLDEST_RUNTIME)
    markers = "not (slow or wine or ray or wheels or gpu)"
    names = ("checking", "choosing", "coming_up", "compile_cache")
    pytest(session, markers, "tests/dropin", *(f"tests/sessions/test_{name}.py" for name in names))


@nox.session
def wine(session: nox.Session) -> None:
    """Run the Windows wheels in Windows Python. Needs wine and micromamba."""
    install_uort(session)
    pytest(session, "wine and not slow")


@nox.session(default=False)
def directml(session: nox.Session) -> None:
    """Run DirectML for real, under Wine 10 on lavapipe. The session `wine` has a short part."""
    install_uort(session)
    session.run("pytest", "tests/directml", *session.posargs)


@nox.session
def ray(session: nox.Session) -> None:
    """Run a Ray Data job on a local Ray, in a network namespace that has only loopback."""
    if not (shutil.which("unshare") and shutil.which("ip")):
        session.skip("The network namespace needs Linux's unshare and ip.")
    install_uort(session, *group("ray"))
    loopback = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    isolated = ["unshare", "--net", "--map-root-user", *loopback]
    command = ["pytest", "-m", "ray", "tests/shipping", *session.posargs]
    session.run(*isolated, *command, env={"RAY_USAGE_STATS_ENABLED": "0"}, external=True)


@nox.session(default=False)
def asan(session: nox.Session) -> None:
    """Run the worker's tests on a C++ module built with sanitizers."""
    core = nox.project.load_toml("uort_core/pyproject.toml")
    install_uort(session, *core["build-system"]["requires"])
    session.run("python", "tests/worker/asan.py", *session.posargs)


@nox.session(default=False)
def conformance(session: nox.Session) -> None:
    """Run ONNX's node test cases through create_session. `-- --sample 150` runs a part."""
    install_uort(session)
    session.run("python", "-m", "benchmarks.conformance", *session.posargs)


@nox.session(default=False)
def slow(session: nox.Session) -> None:
    """Run the tests that are too long for CI."""
    install_uort(session)
    pytest(session, "slow and not ray", "--ignore=tests/apps")


@nox.session(default=False)
def apps(session: nox.Session) -> None:
    """Run unmodified applications on UORT."""
    install_uort(session, *group("apps"))
    pytest(session, "slow", "tests/apps")


@nox.session(default=False)
def bench(session: nox.Session) -> None:
    """Run one of benchmarks/, by name. The default is speed."""
    name, *options = session.posargs or ["speed"]
    if name.startswith("-"):
        name, options = "speed", session.posargs
    install_uort(session, *group("bench"))
    session.run("python", "-m", f"benchmarks.{name}", *options)


@nox.session(default=False)
def build(session: nox.Session) -> None:
    """Build into dist/. Takes distributions, --platform and --python-version."""
    session.install(*group("build"))
    session.run("python", "-m", "uort_build", *session.posargs)
    if built := sorted(Path("dist").glob("uort_*")):
        session.run("twine", "check", "--strict", *built)


@nox.session(default=False)
def wheelhouse(session: nox.Session) -> None:
    """Build the wheels, then run `uort wheelhouse`. Its defaults: wheelhouse/ and uort-all."""
    parser = wheels_parser(session)
    parser.add_argument("folder", nargs="?", default="wheelhouse")
    parser.add_argument("distributions", nargs="*", default=["uort-all"])
    arguments, flags = parser.parse_known_intermixed_args(session.posargs)
    gather(session, arguments, arguments.folder, *flags)


@nox.session(default=False)
def gpu_kit(session: nox.Session) -> None:
    """Write a kit that proves UORT on a GPU machine with no network. `-- --help` says more."""
    parser = wheels_parser(session)
    parser.add_argument("distributions", nargs="*", default=["uort-pack-cuda"])
    parser.add_argument("--output", default="gpu-kit", help="the kit's folder")
    parser.add_argument("--piece-size", default="1GB", help="such as 55MB")
    what = "packages that the target's Python has, such as 'nvidia-*'"
    parser.add_argument("--without", action="append", default=[], metavar="PATTERN", help=what)
    arguments = parser.parse_intermixed_args(session.posargs)
    arguments.distributions += group("kit")
    options = [f"--piece-size={arguments.piece_size}"]
    options += [f"--without={pattern}" for pattern in arguments.without]

    with tempfile.TemporaryDirectory(dir=session.create_tmp()) as house:
        gather(session, arguments, house)
        session.install(*group("kit"))
        session.run("python", "-m", "tests.kit.build", arguments.output, house, *options)


def wheels_parser(session: nox.Session) -> argparse.ArgumentParser:
    """A parser with the options of the sessions that gather wheels."""
    parser = argparse.ArgumentParser(prog=f"nox -s {session.name} --", allow_abbrev=False)
    parser.add_argument("--platform")
    parser.add_argument("--python-version")
    for option in ("--find-links", "-f", "--index-url", "--extra-index-url"):
        parser.add_argument(option, dest="sources", action="append", type=f"{option}={{}}".format)
    return parser


def gather(session: nox.Session, arguments: argparse.Namespace, folder: str, *flags: str) -> None:
    """Build UORT's wheels for the target, and put them in a folder with all that they need."""
    target = []
    if arguments.platform or arguments.python_version:
        python = arguments.python_version or "{}.{}".format(*sys.version_info)
        target = [f"--python-version={python}"]
        target += [f"--platform={arguments.platform}"] * bool(arguments.platform)

    session.install(*group("build"), "-Cwheel.cmake=false", "./uort_core")
    built = Path(session.create_tmp(), "dist")
    shutil.rmtree(built, ignore_errors=True)
    ours = [name for name in arguments.distributions if name.lower().startswith("uort")]
    session.run("python", "-m", "uort_build", f"--outdir={built}", *target, "uort-core", *ours)
    options = [f"--find-links={built}", *target, *(arguments.sources or ()), *flags]
    session.run("uort", "wheelhouse", folder, *arguments.distributions, *options)
