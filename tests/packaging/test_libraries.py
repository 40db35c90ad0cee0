"""Every library that a pack's binaries import is carried, declared, or comes with the machine."""

import fnmatch
import io
import sys
from pathlib import PurePosixPath
from zipfile import ZipFile

import pefile
import pytest
from elftools.elf.elffile import ELFFile

from tests.packaging.targets import each_pack_and_target
from tests.support import wheels
from uort_build import repository
from uort_build.project import Project

pytestmark = pytest.mark.wheels

GLIBC = "ld-linux-* libc.so.6 libdl.so.2 libm.so.6 libpthread.so.0 librt.so.1"
GCC = "libgcc_s.so.1 libstdc++.so.6"
WINDOWS = (
    "advapi32.dll api-ms-win-* cfgmgr32.dll d3d12.dll dbghelp.dll dxgi.dll kernel32.dll ntdll.dll "
    "ole32.dll python3*.dll setupapi.dll shell32.dll wintrust.dll ws2_32.dll"
)
MSVC = "msvcp140*.dll vcruntime140*.dll"
DRIVERS = "libcuda.so.1 libopencl.so.1 opencl.dll ze_loader.dll"
WITH_THE_MACHINE = f"{GLIBC} {GCC} {WINDOWS} {MSVC} {DRIVERS}".split()

IN_WHEELS = {
    "nvidia-cublas": "libcublas.so.13 libcublaslt.so.13 cublas64_13.dll cublaslt64_13.dll",
    "nvidia-cublas-cu12": "libcublas.so.12 libcublaslt.so.12 cublas64_12.dll cublaslt64_12.dll",
    "nvidia-cuda-runtime": "libcudart.so.13 cudart64_13.dll",
    "nvidia-cuda-runtime-cu12": "libcudart.so.12 cudart64_12.dll",
    "nvidia-cudnn-cu12": "libcudnn.so.9 cudnn64_9.dll",
    "nvidia-cudnn-cu13": "libcudnn.so.9 cudnn64_9.dll",
    "nvidia-cufft": "libcufft.so.12 cufft64_12.dll",
    "nvidia-cufft-cu12": "libcufft.so.11 cufft64_11.dll",
    "nvidia-curand": "libcurand.so.10 curand64_10.dll",
    "nvidia-curand-cu12": "libcurand.so.10 curand64_10.dll",
    **dict.fromkeys(
        ("tensorrt-cu12-libs", "tensorrt-cu13-libs"),
        "libnvinfer.so.10 libnvonnxparser.so.10 nvinfer_10.dll nvonnxparser_10.dll",
    ),
}
"""What NVIDIA's wheels hold. They are gigabytes, so only the slow test looks inside."""


def binaries(wheel):
    names = wheel.namelist()
    return [name for name in names if name.endswith((".dll", ".pyd", ".so")) or ".so." in name]


def imports(data):
    if data.startswith(b"MZ"):
        image = pefile.PE(data=data, fast_load=True)
        kinds = ("IMPORT", "DELAY_IMPORT")
        tables = [pefile.DIRECTORY_ENTRY[f"IMAGE_DIRECTORY_ENTRY_{kind}"] for kind in kinds]
        image.parse_data_directories(tables, import_dllnames_only=True)
        found = [getattr(image, f"DIRECTORY_ENTRY_{kind}", []) for kind in kinds]
        return {entry.dll.decode().lower() for entries in found for entry in entries}
    (dynamic,) = ELFFile(io.BytesIO(data)).iter_segments("PT_DYNAMIC")
    return {tag.needed.lower() for tag in dynamic.iter_tags("DT_NEEDED")}


def requirements(name):
    metadata = Project(repository.folder(name)).metadata
    extras = [extra for group in metadata.optional_dependencies.values() for extra in group]
    return [*metadata.dependencies, *extras]


@each_pack_and_target
def test_every_imported_library_is_accounted_for(name, target):
    provided = set(WITH_THE_MACHINE)
    for pack in filter(repository.is_pack, repository.needed([name], target)):
        with ZipFile(wheels.build(pack, target)) as wheel:
            provided |= {PurePosixPath(binary).name.lower() for binary in binaries(wheel)}
        provided.update(*(IN_WHEELS.get(r.name, "").split() for r in requirements(pack)))
    with ZipFile(wheels.build(name, target)) as wheel:
        imported = set().union(*(imports(wheel.read(binary)) for binary in binaries(wheel)))

    assert imported & {"libc.so.6", "kernel32.dll"}
    assert imported.difference(*(fnmatch.filter(imported, one) for one in provided)) == set()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["uort-pack-cuda", "uort-pack-cuda12"])
@pytest.mark.parametrize("resolution", ["lowest-direct", "highest"])
@pytest.mark.parametrize(("platform", "suffix"), [("linux", ".so"), ("windows", ".dll")])
def test_nvidias_wheels_hold_those_libraries(name, resolution, platform, suffix, tmp_path):
    declared = [r for r in requirements(name) if r.name in IN_WHEELS]
    wheels.uv(
        *("pip", "install", "--no-deps", "--python", sys.executable, "--target", tmp_path),
        *(f"--python-platform={platform}", f"--resolution={resolution}", *map(str, declared)),
    )

    expected = {lib for r in declared for lib in IN_WHEELS[r.name].split() if suffix in lib}
    assert expected - {file.name.lower() for file in tmp_path.rglob("*")} == set()
