"""Editable installs: the donor's files are unpacked beside the sources, where git ignores them."""

import shutil
from pathlib import Path
from zipfile import ZipFile

from uort_build.payload import Payload
from uort_build.project import Project


def unpack(project: Project, payload: Payload, donor: ZipFile) -> None:
    """Complete the package in `src`. A file for another pack goes to that pack's `src`."""
    src = project.root / "src"
    for name, data in payload.generated.items():
        _vacate(src / name).write_bytes(data)
    for name, member in payload.copies.items():
        owner = name.partition("/")[0]
        folder = src if owner == project.package else project.root.parent / owner / "src"
        if folder.is_dir():
            with donor.open(member) as source, _vacate(folder / name).open("wb") as copy:
                shutil.copyfileobj(source, copy)
    if project.source != src / project.package:
        for name, file in project.modules().items():
            _link(_vacate(src / project.package / name), file)


def _vacate(path: Path) -> Path:
    """Make way for a new file. Writing into the old one would crash a process that mapped it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    return path


def _link(link: Path, file: Path) -> None:
    try:
        link.symlink_to(file)
    except OSError:  # Windows lets few users make symbolic links.
        link.hardlink_to(file)
