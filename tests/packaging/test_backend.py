"""The build backend, on a small pack whose donor is made here."""

import hashlib
import json
import os
import shutil
import struct
import sys
import tarfile
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.shipping.test_wheelhouse import index  # noqa: F401
from tests.support import wheels
from uort_build import fatbin, from_core
from uort_build.donor import Target
from uort_build.errors import BuildError

PYPROJECT = """
[project]
name = "uort-pack-toy"
dynamic = ["version", "dependencies"]
readme = "README.md"

[tool.uort-build]
dependencies = ["uort-core>={{version}}"]

[tool.uort-build.copy]
"*.py" = ""
"vendor/" = "uort_pack_toy/lib"

[tool.uort-build.donor]
name = "uort-toy-donor"
version = "2"
platforms = "Windows x64"
licences = ["vendor/LICENSE"]
sha256.py3-none-win_amd64 = "{sha256}"
"""
LIBRARY = bytes(range(256)) * 5000


class Toy:
    """A pack's source folder, and a folder that serves its donor in place of an index."""

    def __init__(self, folder):
        self.source, self.out, self.cache = folder / "pack", folder / "out", folder / "cache"
        self.donor = folder / "links é" / "uort_toy_donor-2-py3-none-win_amd64.whl"
        for made in (self.source / "src/uort_pack_toy", self.out, self.donor.parent):
            made.mkdir(parents=True)
        self.write_donor(LIBRARY)
        sha256 = hashlib.sha256(self.donor.read_bytes()).hexdigest()
        (self.source / "pyproject.toml").write_text(PYPROJECT.format(sha256=sha256))
        (self.source / "README.md").write_text("A toy.")
        (self.source / "src/uort_pack_toy/__init__.py").touch()
        shutil.copy(wheels.ROOT / "uort_pack_dml/backend.py", self.source)
        (self.source / "uort_build").mkdir()
        for module in (wheels.ROOT / "uort_build").glob("*.py"):
            shutil.copy(module, self.source / "uort_build")
        for file in from_core.FILES:
            copy = self.source / file.relative_to(wheels.ROOT)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(file.read_text().replace(f'"{from_core.VERSION}"', '"1"'))

    def write_donor(self, library):
        info = "uort_toy_donor-2.dist-info"
        with ZipFile(self.donor, "w", ZIP_DEFLATED) as wheel:
            wheel.writestr("vendor/__init__.py", "")
            wheel.writestr("vendor/deep/toy.dll", library)
            wheel.writestr("vendor/LICENSE", "Terms.")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-win_amd64\n")
            metadata = "Metadata-Version: 2.1\nName: uort-toy-donor\nVersion: 2\n"
            wheel.writestr(f"{info}/METADATA", metadata)

    def hook(self, name, platform="win_amd64", **variables):
        """Call a hook in a new process, as an installer does."""
        settings = {"platform": platform}
        code = f"import backend; backend.uort_build.{name}({str(self.out)!r}, {settings})"
        variables = variables or {"PIP_FIND_LINKS": self.donor.parent.as_uri()}
        variables = {"PIP_NO_INDEX": "1", "UORT_BUILD_CACHE_DIR": str(self.cache)} | variables
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("UV")}
        command = [sys.executable, "-c", code]
        return wheels.call(*command, cwd=self.source, env=inherited | variables, check=False)

    def build(self, name="build_wheel", **variables):
        """The file that a hook makes."""
        for old in self.out.iterdir():
            old.unlink()
        done = self.hook(name, **variables)
        assert done.returncode == 0, done.stderr
        (built,) = self.out.iterdir()
        return built


@pytest.fixture
def toy(tmp_path):
    return Toy(tmp_path)


def test_a_wheel_holds_the_donors_files_under_the_packs_name(toy):
    built = toy.build()

    assert built.name == "uort_pack_toy-1-py3-none-win_amd64.whl"
    with ZipFile(built) as wheel:
        assert wheel.read("uort_pack_toy/lib/deep/toy.dll") == LIBRARY
        assert wheel.read("uort_pack_toy-1.dist-info/licenses/uort-toy-donor/LICENSE") == b"Terms."
        assert json.loads(wheel.read("uort_pack_toy/donor.json"))["version"] == "2"
        assert b"Requires-Dist: uort-core>=1\n" in wheel.read("uort_pack_toy-1.dist-info/METADATA")
        assert "uort_pack_toy/lib/__init__.py" not in wheel.namelist()


def test_a_second_build_needs_no_index_and_gives_the_same_bytes(toy):
    first = toy.build().read_bytes()
    toy.donor.unlink()
    os.utime(toy.source / "src/uort_pack_toy/__init__.py", (10**9, 10**9))

    assert toy.build().read_bytes() == first


def test_a_damaged_copy_in_the_cache_is_replaced(toy):
    cached = toy.cache / "donors" / toy.donor.name
    cached.parent.mkdir(parents=True)
    cached.write_bytes(toy.donor.read_bytes()[:100])

    toy.build()

    assert cached.read_bytes() == toy.donor.read_bytes()


def test_a_donor_that_is_not_the_pinned_one_is_refused(toy):
    toy.write_donor(b"something else")

    done = toy.hook("build_wheel")

    assert done.returncode == 1
    assert "is not the file that UORT pins" in done.stderr
    assert not [*toy.out.iterdir(), *toy.cache.rglob("*.whl")]


def test_a_donor_that_cannot_be_had_is_named_with_the_way_round(toy):
    toy.donor.unlink()

    last_line = toy.hook("build_wheel").stderr.splitlines()[-1]

    assert last_line.startswith("Could not download uort-toy-donor==2")
    assert "PIP_FIND_LINKS" in last_line


@pytest.mark.parametrize("where", ["variable", "uv.toml", "pyproject.toml"])
def test_the_donor_comes_from_uvs_sources_when_uv_installs(toy, tmp_path, where):
    variables = {"UV": "uv", "PWD": str(tmp_path)}
    if where == "variable":
        variables["UV_FIND_LINKS"] = toy.donor.parent.name
    else:
        table = "[tool.uv]\n" if where == "pyproject.toml" else ""
        setting = f'{table}find-links = ["{toy.donor.parent.name}"]'
        (tmp_path / where).write_text(setting, encoding="utf-8")

    assert toy.build(**variables).suffix == ".whl"


def test_an_indexs_password_reaches_pip_by_a_variable(toy, index, tmp_path):  # noqa: F811
    index.password = "made-up-password"
    (tmp_path / "index/uort-toy-donor").mkdir()
    shutil.copy(toy.donor, tmp_path / "index/uort-toy-donor")
    url = index.url.replace("//", f"//user:{index.password}@")

    toy.build(UV="uv", UV_DEFAULT_INDEX=url, PIP_NO_INDEX="0")

    assert "download" in index.command_lines
    assert [word for word in index.command_lines if index.password in word] == []


def test_the_sdist_alone_builds_the_same_wheel(toy, tmp_path):
    expected = toy.build().read_bytes()
    with tarfile.open(toy.build("build_sdist")) as sdist:
        sdist.extraction_filter = lambda member, _: member  # Python 3.11.2 has no `filter=`.
        sdist.extractall(tmp_path / "unpacked")
    shutil.rmtree(toy.source)
    (toy.source,) = (tmp_path / "unpacked").iterdir()

    assert toy.build().read_bytes() == expected


def test_an_editable_install_completes_the_source_folder(toy):
    with ZipFile(toy.build("build_editable")) as wheel:
        assert wheel.read("uort_pack_toy.pth").decode().strip() == str(toy.source / "src")

    assert (toy.source / "src/uort_pack_toy/lib/deep/toy.dll").read_bytes() == LIBRARY


@pytest.mark.parametrize(
    ("platform", "sentence"),
    [
        ("linux_x86_64", "uort-pack-toy is only for Windows x64, so it cannot be built for Python"),
        ("windows", "platform must be a wheel tag such as win_amd64"),
    ],
)
def test_a_platform_with_no_donor_gets_one_sentence(toy, platform, sentence):
    (line,) = toy.hook("build_wheel", platform).stderr.splitlines()

    assert line.startswith(sentence)


@pytest.mark.parametrize(
    ("target", "tags", "accepted"),
    [
        (Target("win_amd64", "3.12"), "cp312-cp312-win_amd64", True),
        (Target("win_amd64", "3.12"), "cp311-cp311-win_amd64", False),
        (Target("win_amd64", "3.14t"), "cp314-cp314-win_amd64", False),
        (Target("win_arm64", "3.12"), "py3-none-win_amd64", False),
        (Target("linux_aarch64", "3.13"), "cp313-cp313-manylinux_2_34_aarch64", True),
        (Target("manylinux_2_28_aarch64", "3.13"), "cp313-cp313-manylinux_2_34_aarch64", False),
        (Target("manylinux_2_35_x86_64"), "py3-none-manylinux_2_28_x86_64", True),
        (Target("linux_aarch64"), "py3-none-manylinux_2_28_x86_64", False),
    ],
)
def test_a_target_accepts_what_an_installer_there_would(target, tags, accepted):
    assert target.accepts(tags) is accepted


def fat_binary(sass, ptx):
    kinds = [*((2, sm) for sm in sass), *((1, sm) for sm in ptx)]
    body = b"".join(struct.pack("<H2xIQ12xI32x8x", kind, 64, 8, sm) for kind, sm in kinds)
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body


@given(st.sets(st.integers(50, 130), min_size=2), st.sets(st.integers(50, 130)), st.binary())
def test_kernels_for_one_generation_do_not_count_as_support(sass, ptx, padding):
    special = fat_binary([200], [])
    library = special * 3 + padding + fat_binary(sass, ptx) + padding

    assert fatbin.architectures(library) == {"sass": sorted(sass), "ptx": sorted(ptx)}


def test_a_library_with_no_gpu_code_fails_the_build():
    with pytest.raises(BuildError, match="no GPU code"):
        fatbin.architectures(LIBRARY)
