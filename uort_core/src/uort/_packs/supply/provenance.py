"""Finds where installed packages came from, and so where more of UORT's packages may be."""

import json
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote

from packaging import tags, utils
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from uort._packs import catalog, distributions, stock
from uort._packs.catalog import CORE
from uort._packs.supply.settings import Sources, local_path

IN_REPOSITORY = (CORE, *filter(distributions.is_own, catalog.BY_DISTRIBUTION), *catalog.COLLECTIONS)
"""The distributions that are built from UORT's repository."""

_PACKAGE = Path(__file__).absolute().parents[1]


@dataclass(frozen=True)
class Location:
    """A folder, a wheel, an archive or a repository that a distribution is installed from."""

    path: Path | None = None
    """A project's folder or a wheel on this machine."""
    editable: bool = False
    url: str = ""
    """Anything else, written as installers take it."""
    commit: str = ""
    branch: str = ""
    subdirectory: str = ""

    def __str__(self) -> str:
        url = self.url + (self.commit and f"@{self.commit}")
        return str(self.path or url + (self.subdirectory and f"#subdirectory={self.subdirectory}"))

    @property
    def wheel(self) -> Path | None:
        """The wheel on this machine, if that is what it is."""
        return self.path if self.path and self.path.suffix == ".whl" else None

    def sibling(self, own: str, other: str) -> "Location | None":
        """Given that this is the project of `own`, locate `other` in the same repository."""
        own, other = own.replace("-", "_"), other.replace("-", "_")
        if self.path and self.path.name == own and _is_project(self.path.with_name(other)):
            return replace(self, path=self.path.with_name(other))
        if self.subdirectory.rstrip("/").endswith(own):
            return replace(self, subdirectory=self.subdirectory.rpartition(own)[0] + other)
        return None

    def project_version(self) -> str | None:
        """Return the release that the folder of one of UORT's projects holds now."""
        if self.path is None or not _is_project(self.path):
            return None
        return stock.assigned("__version__", self.path.parent / "uort_core/src/uort/_version.py")


def version(name: str) -> str | None:
    """Return the installed version of a distribution."""
    found = distributions.find(name)
    return found.version if found else None


def origin(name: str) -> Location | None:
    """Find where a package was installed from, if that still exists.

    An index or `--find-links` leaves no trace.
    """
    if name == CORE and _PACKAGE.parent.name == "src" and _is_project(_PACKAGE.parents[1]):
        return Location(path=_PACKAGE.parents[1], editable=True)
    try:
        found = distributions.find(name)
        record = json.loads(found.read("direct_url.json") if found else "")
        # pip records a repository's address with its spaces unescaped, and will not take it back.
        url = quote(record["url"], safe="%/:@?&=+[]${}")
        subdirectory = str(record.get("subdirectory", ""))
        if vcs := record.get("vcs_info"):
            revisions = {"commit": vcs["commit_id"], "branch": vcs.get("requested_revision", "")}
            return Location(url=f"{vcs['vcs']}+{url}", subdirectory=subdirectory, **revisions)
        path = local_path(url)
        if path is None or (subdirectory and "dir_info" not in record):
            return Location(url=url, subdirectory=subdirectory)
        editable = bool(record.get("dir_info", {}).get("editable"))
        return Location(path / subdirectory, editable) if (path / subdirectory).exists() else None
    except (ValueError, LookupError, TypeError, AttributeError, OSError):
        return None


def locate(wanted: Requirement, given: list[Path], others: list[Path]) -> Location | None:
    """Find where a requirement can be installed from.

    It tries the `given` folders, then where it or another of UORT's packages was installed from,
    and then the `others`.
    """
    if path := in_folders(wanted, given):
        return Location(path)
    if found := _by_origin(wanted):
        return found
    return Location(path) if (path := in_folders(wanted, others)) else None


def _by_origin(wanted: Requirement) -> Location | None:
    neighbours = IN_REPOSITORY if wanted.name in IN_REPOSITORY else ()
    for name in dict.fromkeys([wanted.name, *neighbours]):
        found = origin(name)
        if found and name != wanted.name:
            found = found.sibling(name, wanted.name)
        release = (found and neighbours and found.project_version()) or version(name)
        if found and wanted.specifier.contains(release or "0", prereleases=True):
            return found
    return None


def in_folders(wanted: Requirement, folders: list[Path]) -> Path | None:
    """Find a wheel that meets the requirement, preferring the version that is installed."""
    installed = SpecifierSet(f"=={version(wanted.name) or version(CORE) or 0}")
    for versions in [wanted.specifier] if wanted.specifier else [installed, SpecifierSet()]:
        for folder in folders:
            if path := wheel(folder, wanted.name, versions):
                return path
    return None


def wheel_folders(sources: Sources) -> list[Path]:
    """List the folders that were given, and other likely ones that hold a wheel of UORT's."""
    origins = filter(None, map(origin, IN_REPOSITORY))
    named = [found.wheel.parent for found in origins if found.wheel]
    others = [*named, *sources.with_settings().folders(), *_nearby()]
    with_ours = (folder for folder in others if any(folder.glob("uort_*.whl")))
    return list(dict.fromkeys([*sources.folders(), *with_ours]))


def wheel(folder: Path, name: str, versions: SpecifierSet) -> Path | None:
    """Return the folder's newest wheel of a distribution that suits this interpreter."""
    ranks = {tag: -rank for rank, tag in enumerate(tags.sys_tags())}
    suitable = []
    for path in folder.glob(f"{name.replace('-', '_')}-*.whl"):
        try:
            _, release, _, wheel_tags = utils.parse_wheel_filename(path.name)
        except ValueError:
            continue
        if versions.contains(release, prereleases=True):
            suitable += [(release, ranks[tag], path) for tag in wheel_tags if tag in ranks]
    return max(suitable)[2] if suitable else None


def wheelhouse(wanted: list[Requirement], folders: list[Path]) -> Path | None:
    """Find a wheelhouse that has all of these. A machine set up from one may be offline."""
    houses = (folder for folder in folders if (folder / distributions.MANIFEST).is_file())
    return next((f for f in houses if all(wheel(f, w.name, w.specifier) for w in wanted)), None)


def _nearby() -> Iterator[Path]:
    """Yield the usual folders for wheels, less any that another user could have filled."""
    for base in (Path(sys.prefix).parent, Path()):
        for name in ("wheelhouse", "dist", "."):
            try:
                status = (base / name).stat()
                if not hasattr(os, "geteuid") or (
                    status.st_uid in (os.geteuid(), 0) and not status.st_mode & 0o002
                ):
                    yield (base / name).absolute()
            except OSError:
                continue


def _is_project(folder: Path) -> bool:
    return (folder / "pyproject.toml").is_file()
