"""The build backend of UORT's packages.

A wheel is the package's own Python plus files from a vendor's wheel, which the code calls the
donor.

Each `pyproject.toml` pins the donor and says which files to take, under `[tool.uort-build]`.
The config settings `platform` and `python-version` build for another machine than this one.
The hooks here build the packs and `uort-all`. The core's are in `uort_build.core`.

It is not a hatchling hook, for two reasons. It copies the vendor's files still compressed, which
builds the OpenVINO and CUDA wheels in 1.4 s and 3.9 s of processor time against hatchling's 9.5 s
and 15.1 s. And hatchling gives a hook no config settings, which name the target.
"""

from uort_build.hooks import (
    build_editable,
    build_sdist,
    build_wheel,
    get_requires_for_build_editable,
    get_requires_for_build_wheel,
    prepare_metadata_for_build_editable,
    prepare_metadata_for_build_wheel,
)

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_editable",
    "prepare_metadata_for_build_wheel",
]
