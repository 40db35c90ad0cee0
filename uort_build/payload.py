"""Decides which files a pack takes from the vendor's wheel, and where each goes."""

import fnmatch
import json
from dataclasses import dataclass
from pathlib import PurePosixPath
from zipfile import ZipFile

from uort_build import fatbin
from uort_build.errors import BuildError
from uort_build.project import Project


@dataclass(frozen=True)
class Payload:
    """The files that a donor adds to a pack, by their paths in `site-packages`."""

    copies: dict[str, str]
    """The donor's member that each path is a copy of."""
    licences: dict[str, bytes]
    """The pack's and the donor's licence files, by their paths in a `licenses` folder."""
    generated: dict[str, bytes]
    """`donor.json` and the package's `licenses` folder."""


def gather(project: Project, wheel: ZipFile, wheel_tags: str) -> Payload:
    """Pick a pack's files from its donor's wheel, which has these tags."""
    donor = project.donor
    facts: dict[str, object] = {
        "format": 1,
        "name": donor.name,
        "version": donor.version,
        "sha256": donor.sha256[wheel_tags],
    }
    if project.cuda_provider:
        (provider,) = fnmatch.filter(wheel.namelist(), project.cuda_provider)
        facts["cuda"] = fatbin.architectures(wheel.read(provider))
    licences = {name: file.read_bytes() for name, file in project.licences().items()}
    licences |= {project.donor_licence_name(m): wheel.read(m) for m in project.donor_licences}
    generated = {f"{project.package}/licenses/{name}": text for name, text in licences.items()}
    generated[f"{project.package}/donor.json"] = json.dumps(facts).encode() + b"\n"
    return Payload(copies(project, wheel), licences, generated)


def copies(project: Project, wheel: ZipFile) -> dict[str, str]:
    """Return the donor's members that the project takes, by their new paths."""
    members = [member for member in wheel.namelist() if not member.endswith("/")]
    found = {path: member for member in members if (path := _destination(member, project.copies))}
    if not found:
        raise BuildError(f"{wheel.filename} has none of the files that {project.name} takes.")
    return found


def _destination(member: str, rules: dict[str, str]) -> str | None:
    for pattern, folder in rules.items():
        if pattern.endswith("/") and member.startswith(pattern):
            return folder and f"{folder}/{member.removeprefix(pattern)}"
        if fnmatch.fnmatchcase(member, pattern):
            return folder and f"{folder}/{PurePosixPath(member).name}"
    return None
