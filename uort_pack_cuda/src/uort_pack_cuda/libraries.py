"""Finds and loads NVIDIA's libraries, so that one process never holds two releases of one.

A library that is already loaded is used as it is. Otherwise PyTorch's own copy is preferred, where
it has one, so that a later `import torch` finds what it expects. NVIDIA's wheels come last.
"""

import contextlib
import functools
import importlib.util
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import uort
from uort.packs import ProviderError, find_library, install_command

from . import build


class Family(NamedTuple):
    """Libraries that are released together, and so must all come from one folder."""

    wheel: str
    linux: tuple[str, ...]
    windows: tuple[str, ...]
    """The first name stands for the family. The others, which may be patterns, load before it."""

    @property
    def names(self) -> tuple[str, ...]:
        """Its file names on this system."""
        return self.windows if build.FOR_WINDOWS else self.linux


_N = build.CUDA
_FFT = _N - 1
_CU = "-cu12" if _N == 12 else ""

FAMILIES = (
    Family(f"nvidia-cuda-runtime{_CU}", (f"libcudart.so.{_N}",), (f"cudart64_{_N}.dll",)),
    Family(
        f"nvidia-cuda-nvrtc{_CU}",
        (f"libnvrtc.so.{_N}", f"libnvrtc-builtins.so.{_N}*"),
        (f"nvrtc64_{_N}0_0.dll", f"nvrtc-builtins64_{_N}*.dll"),
    ),
    Family(
        f"nvidia-cublas{_CU}",
        (f"libcublas.so.{_N}", f"libcublasLt.so.{_N}"),
        (f"cublas64_{_N}.dll", f"cublasLt64_{_N}.dll"),
    ),
    Family(f"nvidia-curand{_CU}", ("libcurand.so.10",), ("curand64_10.dll",)),
    Family(f"nvidia-nvjitlink{_CU}", (f"libnvJitLink.so.{_N}",), (f"nvJitLink_{_N}0_0.dll",)),
    Family(f"nvidia-cufft{_CU}", (f"libcufft.so.{_FFT}",), (f"cufft64_{_FFT}.dll",)),
)

# cuDNN opens its parts by name, late, and would take another release's from the search path.
CUDNN = Family(
    f"nvidia-cudnn-cu{_N}",
    ("libcudnn.so.9", "libcudnn_graph.so.9", "libcudnn_ops.so.9", "libcudnn_*.so.9"),
    ("cudnn64_9.dll", "cudnn_graph64_9.dll", "cudnn_ops64_9.dll", "cudnn_*64_9.dll"),
)

PROVIDER = Family(
    build.DISTRIBUTION,
    ("libonnxruntime_providers_cuda.so", "libonnxruntime_providers_shared.so", "*pybind11*.so"),
    ("onnxruntime_providers_cuda.dll", "onnxruntime_providers_shared.dll", "*pybind11*.pyd"),
)


def check() -> None:
    """Raise ProviderError if a library is missing or damaged. Nothing is loaded."""
    files(PROVIDER, [Path(build.CAPI)])
    for family in (*FAMILIES, CUDNN):
        files(family, _folders())


def load(*, cuda: bool = True, cudnn: bool = True) -> None:
    """Load the libraries for the life of the process. That does not initialise CUDA."""
    for family in (*(FAMILIES if cuda else ()), *([CUDNN] if cudnn else [])):
        front, *parts = files(family, _folders())
        for part in (*_other_release_needs(family, front.parent), *parts):
            # Python binds every symbol at once, so a part that NVIDIA loads lazily, or only on a
            # newer driver, may refuse. If it is really needed, the provider will say so.
            with contextlib.suppress(ProviderError):
                uort.preload(part)
        uort.preload(front)


def runtime_library() -> Path:
    """Find the CUDA runtime library, for a provider that needs nothing else."""
    return files(FAMILIES[0], _folders())[0]


def files(family: Family, folders: list[Path], *, system: bool = False) -> list[Path]:
    """Find a family's files, its main library first. Raises ProviderError if one is missing."""
    repair = functools.partial(install_command, family.wheel, reinstall=True)
    try:
        in_use = [file.parent for file in map(find_library, family.names) if file is not None]
        front = find_library(family.names[0], [*in_use, *folders], system=system)
        if front is None:
            raise ProviderError(f"{family.names[0]} is missing: it comes with {family.wheel}")
        found = [front]
        for pattern in family.names[1:]:
            names = sorted(file.name for file in front.parent.glob(pattern))
            for name in names if "*" in pattern else [pattern]:
                if (part := find_library(name, [front.parent])) is None:
                    raise ProviderError(f"{name} is missing from {front.parent}")
                found.append(part)
    except ProviderError as error:
        raise ProviderError(error.reason, repair()) from None
    return list(dict.fromkeys(found))


def package_folders(name: str) -> list[Path]:
    """Find the folders that a package is installed in, without importing it."""
    try:
        spec = importlib.util.find_spec(name)
    except ValueError:  # A program put a dummy for it in sys.modules.
        return []
    return [Path(folder) for folder in (spec and spec.submodule_search_locations) or ()]


def _folders() -> list[Path]:
    # A frozen app or a bundle keeps NVIDIA's folder beside this pack, and maybe off the path.
    sites = [Path(build.FOLDER).parent, *(Path(e) for e in sys.path if isinstance(e, str))]
    roots = [site / "nvidia" for site in dict.fromkeys(sites) if _trusted(site)]
    layouts = ("cu13/bin/*", "*/bin") if build.FOR_WINDOWS else ("*/lib",)
    wheels = [path for root in roots for layout in layouts for path in sorted(root.glob(layout))]
    # Both CUDA releases name one file libcurand.so.10, and only 13's is in `cu13`.
    wheels.sort(key=lambda folder: ("cu13" in folder.parts[-3:]) != (_N == 13))
    return [*_pytorch_folders(), *(folder for folder in wheels if folder.is_dir())]


def _trusted(site: Path) -> bool:
    return site == Path(build.FOLDER).parent or (site.is_absolute() and not _is_here(site))


def _is_here(folder: Path) -> bool:
    try:
        return folder.samefile(".")
    except OSError:
        return False


def _pytorch_folders() -> list[Path]:
    return [folder / "lib" for folder in package_folders("torch") if _trusted(folder.parent)]


def _other_release_needs(family: Family, folder: Path) -> Iterator[Path]:
    """Yield what PyTorch's cuDNN opens by name, if PyTorch was built for the other CUDA release."""
    if family is CUDNN and build.FOR_WINDOWS and folder in _pytorch_folders():
        for pattern in (
            "zlibwapi.dll",
            "cublasLt64_*.dll",
            "nvrtc-builtins*.dll",
            "nvrtc64_*_0.dll",
        ):
            yield from sorted(folder.glob(pattern))
