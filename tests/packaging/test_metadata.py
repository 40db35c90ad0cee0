"""Versions and dependencies: what each machine is asked to install, and beside what."""

import sys
import sysconfig

import pytest

import uort
from tests.packaging.targets import LINUX, TARGETS
from tests.support import wheels
from uort._packs import catalog
from uort_build import repository
from uort_build.donor import Target
from uort_build.project import Project

slow = pytest.mark.slow

MACHINES = {
    "linux_x86_64": ("linux", "x86_64"),
    "linux_aarch64": ("linux", "aarch64"),
    "win_amd64": ("win32", "AMD64"),
    "win_arm64": ("win32", "ARM64"),
    "macosx_14_0_arm64": ("darwin", "arm64"),
    "macosx_14_0_x86_64": ("darwin", "x86_64"),
}


def project(name):
    return Project(repository.folder(name)).metadata


def resolve(*requirements, platform="x86_64-manylinux_2_28", target=LINUX):
    """The versions that uv picks."""
    pinned = wheels.uv(
        *("pip", "compile", "-", "--no-annotate", "--no-header", "--python", sys.executable),
        f"--python-platform={platform}",
        f"--python-version={target.python or sysconfig.get_python_version()}",
        *("--find-links", wheels.find_links(*requirements, target=target)),
        input="\n".join(requirements),
    )
    return dict(line.split("==") for line in pinned.stdout.split())


@pytest.mark.parametrize("name", wheels.DISTRIBUTIONS)
def test_every_distribution_is_of_one_release_and_licence(name):
    ours = [needed for needed in project(name).dependencies if needed.name.startswith("uort-")]

    assert str(project(name).version) == uort.__version__
    assert uort.__version__ not in (repository.folder(name) / "pyproject.toml").read_text()
    assert all(uort.__version__ in requirement.specifier for requirement in ours)
    licence = (repository.folder(name) / "LICENSE").read_text()
    assert licence == (wheels.ROOT / "LICENSE").read_text()


def test_the_packs_share_one_backend():
    assert len({(repository.folder(name) / "backend.py").read_text() for name in wheels.PACKS}) == 1


@pytest.mark.parametrize("pair", [("cuda", "tensorrt"), ("cuda12", "tensorrt-cuda12")])
def test_tensorrts_library_comes_from_the_very_wheel_that_cudas_runtime_does(pair):
    cuda, tensorrt = (Project(repository.folder(f"uort-pack-{name}")) for name in pair)

    assert tensorrt.donor.sha256.items() <= cuda.donor.sha256.items()
    assert f"{cuda.name}=={uort.__version__}" in map(str, tensorrt.metadata.dependencies)


@pytest.mark.parametrize("platform", MACHINES)
@pytest.mark.parametrize(
    ("name", "left_out"),
    [
        ("uort-all", {"uort-pack-cuda12", "uort-pack-tensorrt-cuda12"}),
        ("uort-all-cuda12", {"uort-pack-cuda", "uort-pack-tensorrt"}),
    ],
)
def test_all_asks_for_exactly_the_packs_that_the_machine_has(name, left_out, platform):
    for python in ("3.11", "3.12", "3.13", "3.14", "3.15"):
        system, machine = MACHINES[platform]
        markers = {"sys_platform": system, "platform_machine": machine, "python_version": python}
        requirements = project(name).dependencies

        asked = {r.name for r in requirements if not r.marker or r.marker.evaluate(markers)}

        built = {pack for pack in wheels.PACKS if wheels.supports(pack, Target(platform, python))}
        assert asked == {"uort-core", *built} - left_out


def test_the_catalog_knows_the_runtime_that_the_core_carries():
    assert Project(repository.folder("uort-core")).donor.version == catalog.CORE_RUNTIME


@pytest.mark.wheels
def test_the_core_brings_few_packages_into_an_application():
    others = resolve("uort-core").keys() - {"uort-core"}

    assert len(others) <= 14, others
    assert not [name for name in others if name.startswith("onnxruntime")]


@pytest.mark.wheels
@pytest.mark.parametrize(
    ("platform", "target", "packs"),
    [
        ("aarch64-apple-darwin", Target("macosx_14_0_arm64", "3.13"), ""),
        pytest.param("aarch64-manylinux_2_34", TARGETS["linux_aarch64"], "cuda", marks=slow),
        pytest.param("aarch64-pc-windows-msvc", TARGETS["win_arm64"], "dml", marks=slow),
        ("x86_64-pc-windows-msvc", wheels.WINDOWS, "cuda dml openvino tensorrt"),
    ],
)
def test_all_resolves_on_other_machines(platform, target, packs, monkeypatch):
    monkeypatch.setenv("MACOSX_DEPLOYMENT_TARGET", "14.0")

    picked = resolve("uort-all", platform=platform, target=target)

    assert [name[10:] for name in picked if name.startswith("uort-pack-")] == packs.split()


@pytest.mark.wheels
@pytest.mark.parametrize(
    ("name", "torch", "cudnn"),
    [
        ("uort-all", "torch<=2.16.0", "nvidia-cudnn-cu13"),
        ("uort-all", "torch==2.11.*", "nvidia-cudnn-cu13"),
        ("uort-all-cuda12", "torch==2.10.*", "nvidia-cudnn-cu12"),
        ("uort-all-cuda12", "torch==2.7.*", "nvidia-cudnn-cu12"),
        ("uort-all-cuda12", "torch==2.6.*", "nvidia-cudnn-cu12"),
    ],
)
def test_pytorch_keeps_its_version_and_shares_one_cudnn(name, torch, cudnn):
    together = resolve(name, torch)

    assert together["torch"] == resolve(torch)["torch"]
    assert [picked for picked in together if picked.startswith("nvidia-cudnn")] == [cudnn]
