"""What is in the built wheels, for every platform."""

import fnmatch
import json
from collections import Counter
from importlib.metadata import PathDistribution
from pathlib import PurePosixPath
from zipfile import Path as ZipPath
from zipfile import ZipFile

import pytest
from packaging.tags import parse_tag
from packaging.utils import parse_wheel_filename

from tests.packaging.targets import LINUX, TARGETS, each_pack_and_target, each_target
from tests.support import wheels
from uort_build import repository
from uort_build.project import Project

pytestmark = pytest.mark.wheels


def members(name, target):
    with ZipFile(wheels.build(name, target)) as wheel:
        return wheel.namelist()


def distribution(name, target):
    (info,) = (p for p in ZipPath(wheels.build(name, target)).iterdir() if "dist-info" in p.name)
    return PathDistribution(info)


@each_target
def test_no_two_wheels_share_a_file_and_none_touches_onnxruntime(target):
    names = [name for name in wheels.DISTRIBUTIONS if wheels.supports(name, target)]
    owners = Counter(member.lower() for name in names for member in members(name, target))

    assert [member for member, count in owners.items() if count > 1] == []
    assert [member for member in owners if not member.lstrip("_").startswith("uort")] == []


@pytest.mark.parametrize("name", wheels.PACKS)
def test_a_pack_is_built_from_every_file_of_its_source(name):
    project = Project(repository.folder(name))
    sources = {file for file in wheels.sources(name) if project.source in file.parents}
    assert set(project.modules().values()) == sources


@each_pack_and_target
def test_a_pack_has_its_donors_tags_files_and_notices(name, target):
    project = Project(repository.folder(name))
    donor = project.donor.fetch(project.wheel_tags(target))
    built, installed = wheels.build(name, target), distribution(name, target)

    tags = [line[5:] for line in installed.read_text("WHEEL").splitlines() if line[:4] == "Tag:"]
    assert {tag for text in tags for tag in parse_tag(text)} == parse_wheel_filename(donor.name)[3]
    assert parse_wheel_filename(built.name)[3] == parse_wheel_filename(donor.name)[3]
    assert sorted(map(str, installed.files)) == sorted(members(name, target))
    licences = installed.metadata.get_all("License-File")
    assert any(licence.startswith(project.donor.name) for licence in licences)
    assert all(installed.read_text(f"licenses/{licence}") for licence in licences)
    assert [entry.group for entry in installed.entry_points] == ["uort.packs"]
    with ZipFile(donor) as source, ZipFile(built) as wheel:
        originals = {(PurePosixPath(i.filename).name, i.CRC) for i in source.infolist()}
        taken = [i for i in wheel.infolist() if {"lib", "runtime"} & set(i.filename.split("/"))]
    assert taken
    assert {(PurePosixPath(i.filename).name, i.CRC) for i in taken} <= originals


@pytest.mark.parametrize(
    ("name", "target", "pattern"),
    [
        ("uort-core", LINUX, "uort_runtime/onnxruntime/capi/libonnxruntime.so.1.*"),
        ("uort-core", wheels.WINDOWS, "uort_runtime/onnxruntime/capi/onnxruntime.dll"),
        ("uort-pack-cuda", LINUX, "*/capi/libonnxruntime.so.1.*"),
        ("uort-pack-cuda12", LINUX, "*/capi/libonnxruntime.so.1.*"),
        ("uort-pack-cuda", wheels.WINDOWS, "*/capi/onnxruntime.dll"),
        ("uort-pack-dml", wheels.WINDOWS, "*/capi/onnxruntime.dll"),
        ("uort-pack-dml", wheels.WINDOWS, "*/capi/DirectML.dll"),
        ("uort-pack-tensorrt", LINUX, "uort_pack_cuda/runtime/onnxruntime/capi/*_tensorrt.so"),
        *(
            ("uort-pack-openvino", target, f"uort_pack_openvino/lib/*{library}*")
            for target in (LINUX, wheels.WINDOWS)
            for library in ("openvino_plugin", "cpu_plugin", "gpu_plugin", "npu_plugin", "tbbbind")
        ),
    ],
)
def test_a_pack_carries_one_copy_of(name, target, pattern):
    assert len(fnmatch.filter(members(name, target), pattern)) == 1


@pytest.mark.parametrize(
    ("name", "platform", "sass", "ptx"),
    [
        ("uort-pack-cuda", "linux_x86_64", [75, 80, 86, 89, 90, 120], []),
        ("uort-pack-cuda", "win_amd64", [75, 80, 86, 89, 120], []),
        ("uort-pack-cuda12", "linux_x86_64", [60, 70, 75, 80, 86, 90], [90]),
        ("uort-pack-cuda12", "win_amd64", [52, 61, 75, 86, 89], [90]),
    ],
)
def test_the_gpu_architectures_are_read_from_the_donor(name, platform, sass, ptx):
    with ZipFile(wheels.build(name, TARGETS[platform])) as wheel:
        facts = json.loads(wheel.read(f"{name.replace('-', '_')}/donor.json"))

    assert facts["cuda"] == {"sass": sass, "ptx": ptx}


def test_directml_is_a_small_download_and_names_microsofts_terms():
    names = ("uort-core", "uort-pack-dml")

    assert sum(wheels.build(name, wheels.WINDOWS).stat().st_size for name in names) < 45e6
    notice = distribution("uort-pack-dml", wheels.WINDOWS).read_text("licenses/NOTICE")
    assert "DirectML.dll" in notice
    assert "https://www.nuget.org/packages/Microsoft.AI.DirectML" in notice
