"""What a pack takes from its donor, and where each file goes."""

import fnmatch
import json
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from zipfile import ZipFile

from uort_build import fatbin
from uort_build.errors import BuildError
from uort_build.project import Project


@dataclass(frozen=True)
class Payload:
    """The files that a donor adds to a pack, by their paths in `site-packages`."""

    donor: Path
    copies: dict[str, str]
    """The donor's member that each path is a copy of."""
    licences: dict[str, bytes]
    """The pack's and the donor's licence files, by their paths in a `licenses` folder."""
    generated: dict[str, bytes]
    """`donor.json` and the package's `licenses` folder."""


def gather(project: Project, wheel_tags: str) -> Payload:
    """Fetch the donor's wheel with these tags and pick from it."""
    donor = project.donor
    path = donor.fetch(wheel_tags)
    facts: dict[str, object] = {
        "format": 1,
        "name": donor.name,
        "version": donor.version,
        "sha256": donor.sha256[wheel_tags],
    }
    licences = {name: file.read_bytes() for name, file in project.licences().items()}
    with ZipFile(path) as wheel:
        members = [member for member in wheel.namelist() if not member.endswith("/")]
        licences |= {project.donor_licence_name(m): wheel.read(m) for m in project.donor_licences}
        if project.cuda_provider:
            (provider,) = fnmatch.filter(members, project.cuda_provider)
            facts["cuda"] = fatbin.architectures(wheel.read(provider))
    copies = {to: member for member in members if (to := _destination(member, project.copies))}
    if not copies:
        raise BuildError(f"{path.name} has none of the files that {project.name} takes from it.")
    generated = {f"{project.package}/licenses/{name}": text for name, text in licences.items()}
    generated[f"{project.package}/donor.json"] = json.dumps(facts).encode() + b"\n"
    return Payload(path, copies, licences, generated)


def _destination(member: str, rules: dict[str, str]) -> str | None:
    for pattern, folder in rules.items():
        if pattern.endswith("/") and member.startswith(pattern):
            return folder and f"{folder}/{member.removeprefix(pattern)}"
        if fnmatch.fnmatchcase(member, pattern):
            return folder and f"{folder}/{PurePosixPath(member).name}"
    return None
