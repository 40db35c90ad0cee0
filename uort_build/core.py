"""The core's build hooks: scikit-build-core makes the wheel, and ONNX Runtime's CPU build is added.

With the config setting `platform` or `python-version`, the wheel has no C++ module.
"""

import contextlib
import importlib
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from uort_build import payload, sdists
from uort_build.donor import PIP, Settings, Target
from uort_build.from_core import wheel_writer
from uort_build.hooks import prepare_metadata_for_build_wheel
from uort_build.project import Project

prepare_metadata_for_build_editable = prepare_metadata_for_build_wheel


def get_requires_for_build_wheel(config_settings: Settings = None) -> list[str]:
    """Ask for CMake if it is needed, and for pip, which downloads the donor."""
    return [PIP, *_scikit_build("get_requires_for_build_wheel", settings=config_settings)]


get_requires_for_build_editable = get_requires_for_build_wheel


def build_wheel(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    """Build the wheel."""
    return _build_with_runtime("build_wheel", Path(wheel_directory), config_settings)


def build_editable(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    """Build a wheel that points at `src`. The runtime is installed as usual."""
    return _build_with_runtime("build_editable", Path(wheel_directory), config_settings)


def build_sdist(sdist_directory: str, config_settings: Settings = None) -> str:
    """Build scikit-build-core's sdist, with this backend added."""
    with tempfile.TemporaryDirectory() as scratch:
        name = _scikit_build("build_sdist", scratch, settings=config_settings)
        with tarfile.open(Path(scratch, name)) as sdist:
            files = {
                member.name.partition("/")[2]: stream.read()
                for member in sdist
                if (stream := sdist.extractfile(member))
            }
    return sdists.write(Path(sdist_directory), Project(Path.cwd()).stem, files).name


def _build_with_runtime(hook: str, folder: Path, settings: Settings) -> str:
    project, target = Project(Path.cwd()), Target.of(settings)
    donor_tags = project.donor.tags_for(target)
    donor_file = donor_tags and project.donor.fetch(donor_tags)
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as opened:
        name = _scikit_build(hook, scratch, settings=settings)
        built = opened.enter_context(ZipFile(Path(scratch, name)))
        files: dict[str, wheel_writer.Content] = {
            member: wheel_writer.ZipMember(built, member) for member in built.namelist()
        }
        files |= project.dist_info()  # As it was promised to the installer.
        tags = name.removeprefix(f"{project.stem}-").removesuffix(".whl")
        if donor_tags and donor_file:
            donor = opened.enter_context(ZipFile(donor_file))
            for path, member in payload.copies(project, donor).items():
                files[path] = wheel_writer.ZipMember(donor, member)
            tags = donor_tags if tags.endswith("-any") else tags
        else:
            reason = f"{project.name} carries ONNX Runtime only for {project.donor.platforms}"
            print(f"{reason}. For {target}, install onnxruntime yourself.", file=sys.stderr)
        return wheel_writer.write(folder, project.stem, tags, files).name


def _scikit_build(hook: str, *arguments: str, settings: Settings) -> Any:
    """Call a hook of scikit-build-core's, which only the core's build environment has."""
    passed = {key: value for key, value in (settings or {}).items() if key not in Target.SETTINGS}
    if Target.of(settings) != Target():
        passed["wheel.cmake"] = "false"
    return getattr(importlib.import_module("scikit_build_core.build"), hook)(*arguments, passed)
