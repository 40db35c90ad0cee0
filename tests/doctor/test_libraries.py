"""Libraries that will not load."""

import shutil
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.doctor import support
from tests.support import wheels
from uort._host import linker, system

pytestmark = pytest.mark.skipif(not system.LINUX, reason="these libraries are Linux's")

PLUGIN_PACK = """
from pathlib import Path
from uort.packs import Pack, Provider, hookimpl

@hookimpl
def uort_pack():
    provider = Provider(name="ToyExecutionProvider", short_name="toy", plugin=Path({plugin!r}))
    return Pack(name="toy", providers=(provider,))
"""


def compile_library(path, *needed):
    if not shutil.which("cc"):
        pytest.skip("making a library needs a C compiler")
    path.parent.mkdir(exist_ok=True)
    links = ["-Wl,--no-as-needed", *needed, f"-Wl,-soname,{path.name},-rpath,$ORIGIN/deps"]
    wheels.call("cc", "-shared", "-o", path, "-xc", "-", "-xnone", *links, input="int toy;")
    return path


@pytest.mark.wheels
def test_a_missing_import_is_named_with_its_wheel(installation):
    installation.file("uort_pack_openvino/lib/libtbb.so.12").unlink()
    report = installation.diagnose()
    finding = report.only("library-missing")
    assert "libopenvino.so" in finding["problem"]
    assert "needs libtbb.so.12" in finding["problem"]
    assert "the wheel uort-pack-openvino" in finding["problem"]
    assert report.provider("openvino")["fix"] == finding["fix"]
    assert installation.repair(finding).provider("openvino")["state"] == "working"


@pytest.mark.wheels
@pytest.mark.parametrize("fault", ["is truncated", "is built for aarch64"])
@pytest.mark.slow
def test_a_damaged_library(installation, fault):
    library = installation.file("uort_pack_openvino/lib/libopenvino.so.*")
    if "truncated" in fault:
        support.truncate(library)
    else:
        with library.open("r+b") as file:
            file.seek(18)
            file.write(struct.pack("<H", 183))
    report = installation.diagnose()
    finding = report.only("file-damaged")
    assert f"{library} {fault}" in finding["problem"]
    assert report.provider("cpu")["state"] == "working"
    assert installation.repair(finding).provider("openvino")["state"] == "working"


@pytest.mark.wheels
def test_imports_that_no_installed_wheel_has(bare, tmp_path):
    gone = [compile_library(tmp_path / "gone" / n) for n in ("libcufft.so.11", "libunheard.so.2")]
    middle = compile_library(tmp_path / "toy" / "libmiddle.so", *gone)
    (tmp_path / "toy" / "deps").mkdir()
    middle = middle.rename(tmp_path / "toy" / "deps" / middle.name)
    plugin = compile_library(tmp_path / "toy" / "libtoy.so", middle)
    bare.venv.install(support.pack_wheel(tmp_path, "toy", PLUGIN_PACK.format(plugin=str(plugin))))

    known, unknown = bare.diagnose().faults
    assert known["problem"].startswith("libmiddle.so will not load: it needs libcufft.so.11")
    assert known["fix"].endswith(" nvidia-cufft-cu12")
    assert unknown["fix"] == "install the system package that has libunheard.so.2"


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("library")
    return compile_library(folder / "libtoy.so", compile_library(folder / "libpart.so.1"))


def test_imports_and_run_path_are_read(library):
    found = linker.imports(library)
    assert "libpart.so.1" in found.names
    assert found.folders == (library.parent / "deps",)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 16000), st.integers(0, 600), st.binary(max_size=8))
def test_a_mangled_library_never_raises(library, length, offset, noise):
    content = bytearray(library.read_bytes())
    content[offset : offset + len(noise)] = noise
    mangled = library.with_name("mangled.so")
    mangled.write_bytes(content[:length])
    assert all(isinstance(name, str) for name in linker.imports(mangled).names)
