"""Where the installed distributions came from, as far as their installers recorded it."""

import configparser
import json
import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote, urlsplit

import importlib_metadata

CORE = "uort-core"
MANIFEST = "uort-manifest.json"

_PACKAGE = Path(__file__).absolute().parents[1]


@dataclass(frozen=True)
class Source:
    """A folder, a wheel, an archive or a repository that a distribution was installed from."""

    path: Path | None = None
    """A project's folder or a wheel on this machine."""
    editable: bool = False
    url: str = ""
    """Anything else, written as installers take it."""
    commit: str = ""
    branch: str = ""
    subdirectory: str = ""

    def sibling(self, own: str, other: str) -> "Source | None":
        """The project in folder `other` of the same repository, where this one is in `own`."""
        if self.path and self.path.name == own and _is_project(self.path.with_name(other)):
            return replace(self, path=self.path.with_name(other))
        if self.subdirectory.rstrip("/").endswith(own):
            return replace(self, subdirectory=self.subdirectory.rpartition(own)[0] + other)
        return None

    def project_version(self) -> str | None:
        """The release that a project's folder holds now."""
        import tomllib

        try:
            text = self.path and (self.path / "pyproject.toml").read_text(encoding="utf-8-sig")
            return str(tomllib.loads(text or "")["project"]["version"])
        except (OSError, ValueError, LookupError):
            return None


def version(name: str) -> str | None:
    """The installed version of a distribution."""
    return next((found.version for found in importlib_metadata.distributions(name=name)), None)


def satisfies(release: str | None, versions: str) -> bool:
    """Whether a release is in a range such as `>=1.2`. Anything is in an empty one."""
    from packaging.specifiers import SpecifierSet

    return not versions or SpecifierSet(versions).contains(release or "0", prereleases=True)


def installer() -> str:
    """The program that installed the core, such as `pip` or `uv`."""
    return _record(CORE, "INSTALLER").strip()


def source(name: str) -> Source | None:
    """The distribution's source, if it still exists. An index or `--find-links` leaves no trace."""
    if name == CORE and _PACKAGE.parent.name == "src" and _is_project(_PACKAGE.parents[1]):
        return Source(path=_PACKAGE.parents[1], editable=True)
    try:
        record = json.loads(_record(name, "direct_url.json"))
        # pip records a repository's address with its spaces unescaped, and will not take it back.
        url = quote(record["url"], safe="%/:@?&=+[]${}")
        subdirectory = str(record.get("subdirectory", ""))
        if vcs := record.get("vcs_info"):
            revisions = {"commit": vcs["commit_id"], "branch": vcs.get("requested_revision", "")}
            return Source(url=f"{vcs['vcs']}+{url}", subdirectory=subdirectory, **revisions)
        if not url.startswith("file:") or (subdirectory and "dir_info" not in record):
            return Source(url=url, subdirectory=subdirectory)
        path = _local(url) / subdirectory
        editable = bool(record.get("dir_info", {}).get("editable"))
        return Source(path=path, editable=editable) if path.exists() else None
    except (ValueError, LookupError, TypeError, AttributeError, OSError):
        return None


def bundle() -> Path | None:
    """The folder that `uort bundle` made, if this copy of UORT is inside one."""
    inside = (folder for folder in _PACKAGE.parents if folder.name == "onnxruntime")
    return next((folder for folder in inside if (folder / MANIFEST).is_file()), None)


def wheel_folders(names: Iterable[str]) -> list[Path]:
    """The folders with a wheel of one of these distributions, where they may have come from."""
    names = list(names)
    paths = (found.path for found in map(source, names) if found and found.path)
    named = [path.parent for path in paths if path.suffix == ".whl"]
    folders = dict.fromkeys([*named, *map(_local, _find_links()), *_nearby()])
    return [folder for folder in folders if any(_wheels(folder, name) for name in names)]


def wheel(folder: Path, name: str, versions: str = "") -> Path | None:
    """The folder's newest wheel of a distribution that suits this interpreter."""
    from packaging import tags, utils

    ranks = {tag: -rank for rank, tag in enumerate(tags.sys_tags())}
    suitable = []
    for path in _wheels(folder, name):
        try:
            _, release, _, wheel_tags = utils.parse_wheel_filename(path.name)
        except ValueError:
            continue
        if satisfies(str(release), versions):
            suitable += [(release, ranks[tag], path) for tag in wheel_tags if tag in ranks]
    return max(suitable)[2] if suitable else None


def _wheels(folder: Path, name: str) -> list[Path]:
    try:
        return list(folder.glob(f"{name.replace('-', '_')}-*.whl"))
    except OSError:
        return []


def _find_links() -> list[str]:
    """The local `--find-links` that pip and uv are set up with."""
    settings = configparser.RawConfigParser()
    for file in _pip_files():
        try:
            settings.read(file, encoding="utf-8-sig")
        except (configparser.Error, ValueError):
            continue
    listed = [os.environ.get("PIP_FIND_LINKS", "")]
    listed += [settings.get(part, "find-links", fallback="") for part in ("install", "global")]
    links = [*" ".join(listed).split(), *os.environ.get("UV_FIND_LINKS", "").split(",")]
    return [link for link in links if link and ("://" not in link or link.startswith("file:"))]


def _pip_files() -> Iterator[Path]:
    import platformdirs

    site = platformdirs.site_config_path("pip", appauthor=False)
    user = platformdirs.user_config_path("pip", appauthor=False, roaming=True)
    for folder in (Path("/etc"), site, user, Path(sys.prefix)):
        yield from (folder / "pip.conf", folder / "pip.ini")
    if chosen := os.environ.get("PIP_CONFIG_FILE"):
        yield Path(chosen)


def _nearby() -> Iterator[Path]:
    """The usual places for wheels, if they are this user's: nobody else's may be recommended."""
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


def _local(link: str) -> Path:
    if not link.startswith("file:"):
        return Path(os.path.abspath(os.path.expanduser(link)))
    from urllib.request import url2pathname

    parts = urlsplit(link)
    host = f"//{parts.netloc}" if parts.netloc not in ("", "localhost") else ""
    return Path(url2pathname(host + parts.path))


def _is_project(folder: Path) -> bool:
    return (folder / "pyproject.toml").is_file()


def _record(name: str, file: str) -> str:
    found = next(iter(importlib_metadata.distributions(name=name)), None)
    return (found and found.read_text(file)) or ""
