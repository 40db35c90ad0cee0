"""The build backend of UORT's distributions: a wheel is its own Python plus a donor wheel's files.

Each `pyproject.toml` pins the donor and says which files to take, under `[tool.uort-build]`.
The config settings `platform` and `python-version` build for another machine than this one.
The hooks here build the packs and `uort-all`. The core's are in `uort_build.core`.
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
