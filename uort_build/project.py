"""Reads a distribution's source folder, in a checkout or an unpacked sdist."""

import tomllib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from pyproject_metadata import StandardMetadata

from uort_build.donor import Donor, Target
from uort_build.errors import BuildError
from uort_build.from_core import VERSION

_SOURCES = ("*.py", "*.json", "py.typed")
_UNPACKED = ("donor.json", "lib/", "licenses/", "runtime/")


@dataclass(frozen=True)
class Project:
    """One distribution's source: what its `pyproject.toml` says, and the files that it names."""

    root: Path

    @cached_property
    def _toml(self) -> dict[str, Any]:
        return tomllib.loads((self.root / "pyproject.toml").read_text(encoding="utf-8"))

    @property
    def _settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = self._toml["tool"]["uort-build"]
        return settings

    @cached_property
    def metadata(self) -> StandardMetadata:
        """The `[project]` table, with its dynamic fields filled in.

        Requirements that hold `{version}` stand under `[tool.uort-build]`.
        """
        table = dict(self._toml["project"])
        for field in table.pop("dynamic"):
            table[field] = VERSION if field == "version" else _with_version(self._settings[field])
        return StandardMetadata.from_pyproject(
            {"project": table},
            self.root,
            metadata_version="2.4",
            dynamic_metadata=["License-File"],  # Only wheels hold the donor's licence files.
        )

    @property
    def name(self) -> str:
        """The distribution's name."""
        return self.metadata.canonical_name

    @property
    def package(self) -> str:
        """The import name."""
        return self.name.replace("-", "_")

    @property
    def stem(self) -> str:
        """How the names of its archives and its `.dist-info` folder begin."""
        return f"{self.package}-{self.metadata.version}"

    @property
    def has_donor(self) -> bool:
        """Whether it carries files from another maker's wheel."""
        return "donor" in self._settings

    @cached_property
    def donor(self) -> Donor:
        """The wheel that its libraries come from."""
        table = self._settings["donor"]
        return Donor(table["name"], table["version"], table["platforms"], table["sha256"])

    def wheel_tags(self, target: Target) -> str:
        """Return the tags of its wheel for the target, which are its donor's."""
        if not self.has_donor:
            return "py3-none-any"
        if wheel_tags := self.donor.tags_for(target):
            return wheel_tags
        raise BuildError(
            f"{self.name} is only for {self.donor.platforms}, so it cannot be built for {target}."
        )

    @property
    def copies(self) -> dict[str, str]:
        """Patterns for the donor's files, each with its folder in `site-packages`; "" leaves out.

        The first match decides. A pattern that ends in `/` takes a whole tree.
        """
        return dict(self._settings["copy"])

    @property
    def donor_licences(self) -> list[str]:
        """The paths, in the donor, of its licence and notice files."""
        return list(self._settings.get("donor", {}).get("licences", ()))

    @property
    def cuda_provider(self) -> str | None:
        """A pattern for the donor's library whose GPU architectures go in `donor.json`."""
        pattern: str | None = self._settings["donor"].get("cuda-provider")
        return pattern

    @property
    def source(self) -> Path:
        """The folder with its Python. A pack may share another's; an sdist has its own copy."""
        shared: str | None = self._settings.get("shared-source")
        if shared and not (self.root / "PKG-INFO").exists():
            return (self.root / shared).resolve()
        return self.root / "src" / self.package

    def modules(self) -> dict[str, Path]:
        """Return its own files by path in the package, less what an editable install unpacked."""
        files = (file for pattern in _SOURCES for file in self.source.rglob(pattern))
        named = {file.relative_to(self.source).as_posix(): file for file in sorted(files)}
        return {name: file for name, file in named.items() if not name.startswith(_UNPACKED)}

    def licences(self) -> dict[str, Path]:
        """Return its own licence files, by name."""
        return {path.as_posix(): self.root / path for path in self.metadata.license_files or ()}

    def donor_licence_name(self, member: str) -> str:
        """Return where one of the donor's licence files goes, below a `licenses` folder."""
        return f"{self.donor.name}/{PurePosixPath(member).name}"

    def dist_info(self) -> dict[str, bytes]:
        """Return the metadata files that are known without the donor, by their paths."""
        message = self.metadata.as_rfc822()
        for member in self.donor_licences:
            message["License-File"] = self.donor_licence_name(member)
        groups = {"console_scripts": self.metadata.scripts, **self.metadata.entrypoints}
        entry_points = "".join(
            f"[{group}]\n" + "".join(f"{name} = {value}\n" for name, value in entries.items())
            for group, entries in groups.items()
            if entries
        )
        files = {"METADATA": bytes(message), "entry_points.txt": entry_points.encode()}
        files |= {f"licenses/{name}": file.read_bytes() for name, file in self.licences().items()}
        return {f"{self.stem}.dist-info/{name}": data for name, data in files.items() if data}


def _with_version(requirements: list[str] | dict[str, list[str]]) -> object:
    """Put the version into a list of requirements, or into each extra's list."""
    if isinstance(requirements, dict):
        return {extra: _with_version(listed) for extra, listed in requirements.items()}
    return [requirement.replace("{version}", VERSION) for requirement in requirements]
