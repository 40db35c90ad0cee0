"""The emulated CUDA runtime, cuBLAS and cuDNN, laid out as NVIDIA's wheels install them."""

import base64
import hashlib
import os
import re
import shutil
import sys
import tomllib
import zipfile
from typing import NamedTuple

from tests.emulator import building, drivers, machines
from tests.emulator.building import SOURCES
from tests.support import wheels

PACKS = {13: "uort-pack-cuda", 12: "uort-pack-cuda12"}

_HEADERS = {
    13: ("nvidia-cuda-runtime==13.0.*", "nvidia-cuda-crt==13.0.*"),
    12: ("nvidia-cuda-runtime-cu12==12.8.*", "nvidia-cuda-nvcc-cu12==12.8.*"),
}
_CUDNN_PARTS = (
    *("graph", "ops", "adv", "cnn", "heuristic"),
    *("engines_precompiled", "engines_runtime_compiled", "engines_tensor_ir"),
)


class Library(NamedTuple):
    """One shared library."""

    name: str
    sources: str | None = None
    """The pattern of its C files."""
    functions: str | None = None
    """The pattern of its functions' names. Those that the C files lack are generated."""
    refusal: int = 1
    """Its code for "not supported"."""


class Wheel(NamedTuple):
    """One of NVIDIA's wheels."""

    name: str
    version: str
    folder: str
    libraries: tuple[Library, ...]


def donor(cuda):
    """The requirement for the `onnxruntime-gpu` that the pack for this CUDA carries."""
    project = wheels.ROOT / PACKS[cuda].replace("-", "_") / "pyproject.toml"
    carried = tomllib.loads(project.read_text())["tool"]["uort-build"]["donor"]
    return f"{carried['name']}=={carried['version']}"


def install(venv, cuda=13):
    """Put the libraries in an environment, where installers then take them for NVIDIA's wheels."""
    building.require("gcc", "nm")
    name = f"cuda{cuda}-{building.digest(__file__, donor(cuda))}"
    built = building.once(name, lambda folder: _build(folder, cuda))
    shutil.copytree(built / "site", venv.site_packages, dirs_exist_ok=True)
    return venv


def _wheels(cuda):
    def wheel(name, version, *libraries):
        if cuda == 13 and name != "cudnn":
            return Wheel(f"nvidia-{name}", version, "nvidia/cu13/lib", libraries)
        folder = f"nvidia/{name.replace('-', '_')}/lib"
        return Wheel(f"nvidia-{name}-cu{cuda}", version, folder, libraries)

    release, fft, random, dnn = {
        13: ("13.0.0", "12.0.0", "10.4.0", "9.12.0"),
        12: ("12.8.0", "11.3.0", "10.3.7", "9.10.0"),
    }[cuda]
    runtime = Library(f"libcudart.so.{cuda}", "cudart_*.c", "(__)?cuda[A-Z]", 801)
    blas = Library(f"libcublas.so.{cuda}", "cublas.c", "cublas(?!Lt)", 15)
    light_blas = Library(f"libcublasLt.so.{cuda}", None, "cublasLt", 15)
    cudnn = Library("libcudnn.so.9", "cudnn_*.c", "cudnn", 3000)
    return [
        wheel("cuda-runtime", release, runtime),
        wheel("cublas", release, blas, light_blas),
        wheel("cudnn", dnn, cudnn, *(Library(f"libcudnn_{part}.so.9") for part in _CUDNN_PARTS)),
        wheel("cuda-nvrtc", release, Library(f"libnvrtc.so.{cuda}", None, "nvrtc")),
        wheel("curand", random, Library("libcurand.so.10", None, "curand")),
        wheel("cufft", fft, Library(f"libcufft.so.{cuda - 1}", None, "cufft")),
        wheel("nvjitlink", release, Library(f"libnvJitLink.so.{cuda}")),
    ]


def _build(folder, cuda):
    wanted = _functions_wanted(folder, cuda)
    headers = folder / "headers"
    wheels.uv(
        "pip", "install", "-p", sys.executable, "--no-deps", "--target", headers, *_HEADERS[cuda]
    )
    options = [f"-isystem{include}" for include in headers.glob("nvidia/*/include")]
    # The provider asks for each function under the library's name as its version.
    options += ["-Wl,--default-symver", drivers.folder(machines.ADA) / "libcuda.so.1", "-lm"]

    for wheel in _wheels(cuda):
        destination = folder / "site" / wheel.folder
        destination.mkdir(parents=True, exist_ok=True)
        for library in wheel.libraries:
            generated = folder / f"{library.name}.c"
            generated.write_text(_generated_functions(library, wanted))
            sources = sorted(SOURCES.glob(library.sources)) if library.sources else []
            building.linux_library(destination / library.name, generated, *sources, *options)
        _write_metadata(folder / "site", wheel)


def _functions_wanted(folder, cuda):
    """What the provider's library links to, and what it looks up in cuDNN by name."""
    with zipfile.ZipFile(wheels.build(PACKS[cuda])) as pack:
        (member,) = (name for name in pack.namelist() if name.endswith("providers_cuda.so"))
        provider = pack.extract(member, folder / "provider")
    linked = re.findall(r" U (\w+)", wheels.call("nm", "-D", provider).stdout)
    with open(provider, "rb") as file:
        looked_up = re.findall(rb"\0(cudnn[A-Z]\w+)(?=\0)", file.read())
    shutil.rmtree(folder / "provider")
    return sorted({*linked, *map(os.fsdecode, looked_up)})


def _generated_functions(library, wanted):
    """C for the functions that are not written out. They succeed if they only keep a setting."""
    lines = ["void gpu_log(const char *event, const char *text, long number);"]
    for name in wanted:
        if library.functions and re.match(library.functions, name):
            if re.search("Create|Destroy|Set", name):
                body = "return 0;"
            else:
                body = f'gpu_log("missing", "{name}", 0); return {library.refusal};'
            lines.append(f"__attribute__((weak)) int {name}() {{ {body} }}")
    return "\n".join(lines)


def _write_metadata(site, wheel):
    info = f"{wheel.name.replace('-', '_')}-{wheel.version}.dist-info"
    (site / info).mkdir()
    fields = {"Metadata-Version": "2.1", "Name": wheel.name, "Version": wheel.version}
    (site / info / "METADATA").write_text("".join(f"{key}: {fields[key]}\n" for key in fields))

    record = f"{info}/RECORD,,\n"
    for name in (f"{info}/METADATA", *(f"{wheel.folder}/{each.name}" for each in wheel.libraries)):
        content = (site / name).read_bytes()
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
        record += f"{name},sha256={digest},{len(content)}\n"
    (site / info / "RECORD").write_text(record)
